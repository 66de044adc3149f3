"""The commands that compare, export and compile models."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from pipeline.cli.options import JsonOption
from pipeline.common.paths import COMPARISON_PATH

if TYPE_CHECKING:
    from pipeline.schemas.conversion import QuantizationReport


def compare_runs(
    revisions: Annotated[
        list[str] | None,
        Argument(
            metavar="[REV]...",
            help="Experiments, commits or `workspace`. The first is the baseline, and one alone "
            "is compared with the workspace. Default: HEAD, its experiments and the workspace.",
        ),
    ] = None,
    task: Annotated[list[str] | None, Option(help="Show this task. May repeat.")] = None,
    show_all: Annotated[bool, Option("--all", help="Show tasks that do not differ.")] = False,
    by: Annotated[
        Literal["accuracy", "recall"], Option(help="The metric to rank by.")
    ] = "accuracy",
    page: Annotated[Path, Option(help="The HTML page to write.")] = COMPARISON_PATH,
    as_json: JsonOption = False,
) -> None:
    """Compare experiments, commits and the workspace, ranked on validation."""
    from pipeline.common.files import write_file
    from pipeline.experiments.comparison import compare_revisions
    from pipeline.experiments.formatting import format_comparison, render_comparison_page
    from pipeline.params.base import require_classifier_project

    require_classifier_project()
    comparison = compare_revisions(revisions or [], task or [], show_all, by)
    write_file(page, render_comparison_page(comparison))
    if as_json:
        print(json.dumps(comparison.model_dump(mode="json") | {"page": str(page)}))
    else:
        print(*format_comparison(comparison), f"The page, with plots: {page}", sep="\n")


def _print_quantization_report(report: QuantizationReport) -> None:
    print(f"Quantized to int8, and compared with float32, on {report.sample_count:,} samples:")
    for source in report.inputs:
        print(f"  input {source.name!r}: from {source.min:.4g} to {source.max:.4g}")
    for output in report.outputs:
        agreement = output.top1_agreement
        prefix = "" if agreement is None else f"top-1 agreement {agreement:.1%}, "
        print(
            f"  output {output.name!r}: {prefix}RMS error {output.rms_error:.3g} "
            f"on an RMS of {output.float_rms:.3g}, maximum error {output.max_error:.3g}"
        )
    if report.float_operators:
        print(f"  still in float32: {', '.join(report.float_operators)}")


def compile_to_c(
    model: Annotated[Path, Argument(help="A .tflite, .keras or .h5 file, or a SavedModel.")],
    output_directory: Annotated[Path, Option("--output", "-o", help="The directory to write to.")],
    name: Annotated[str, Option(help="The files' name, and the prefix of each C name.")],
    calibration_path: Annotated[
        Path | None,
        Option(
            "--calibration", help="Quantize to int8 on these inputs: a .npy, .npz or .csv file."
        ),
    ] = None,
    stream: Annotated[bool, Option("--stream", help="Take one column at a time.")] = False,
    profile: Annotated[bool, Option("--profile", help="Print each layer's costs.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Write a TFLite or Keras model as self-contained C99."""
    from pipeline.common.text import format_table
    from pipeline.compiler.standalone import compile_model

    cost = compile_model(
        model, output_directory, name, stream=stream, calibration_path=calibration_path
    )
    if as_json:
        layers = {"layers": [layer.model_dump() for layer in cost.layers]} if profile else {}
        print(json.dumps(cost.model_dump(exclude_none=True) | layers))
        return
    if profile:
        rows = [["layer", "kernel", "MACs", "RAM", "flash", "instructions"]]
        for name_text, kernel, *numbers in (dict(layer).values() for layer in cost.layers):
            label = ascii(name_text.split(";")[-1])[1:-1][-40:]
            rows.append([label, kernel, *(f"{number:,}" for number in numbers)])
        print(*format_table(rows, "<<>>>>"), "", sep="\n")
    if cost.quantization:
        _print_quantization_report(cost.quantization)
    elif cost.tflite_path:
        print("Converted in float32. For int8, which is smaller and faster, add --calibration.")
    converted = f", and {cost.tflite_path}" if cost.tflite_path else ""
    print(f"Wrote {output_directory / name}.c and its headers{converted}.")
    print(f"  {cost.ram_bytes:,} bytes of RAM, and {cost.flash_bytes:,} of weights and tables")
    work = f"{cost.macs:,} MACs, in about {cost.s3_instructions:,} ESP32-S3 instructions"
    print(f"  each {'step' if stream else 'call'}: {work} (modelled)")
    reads = f"{cost.flash_read_bytes:,} bytes of flash into an empty cache"
    print(f"  it reads about {reads}, and takes {cost.s3_milliseconds:,.2f} ms (modelled)")


def regenerate_headers(as_json: JsonOption = False) -> None:
    """Regenerate the firmware's files and the packages from the committed models alone."""
    from pipeline.params.base import detect_project_kind, require_classifier_project

    if detect_project_kind() == "language":
        from pipeline.language.export import export_language_task
        from pipeline.params.language import load_language_params

        params, packages = load_language_params(), list[str]()
        exported = [str(export_language_task(params, task)) for task in params.languages]
    else:
        from pipeline.export.exporter import export_task
        from pipeline.params.task import load_params

        require_classifier_project()
        project = load_params()
        directories = [export_task(task, project.get_task(task).version) for task in project.tasks]
        exported, packages = ([str(pair[index]) for pair in directories] for index in (0, 1))
    if as_json:
        print(json.dumps({"exported": exported, "packages": packages}))
    else:
        print(*exported, *packages, sep="\n")
