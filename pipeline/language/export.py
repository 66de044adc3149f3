"""Writes a task's folder in the firmware. Needs only committed files."""

from pathlib import Path

from pipeline.board.replacing import replace_folder
from pipeline.errors import PipelineError
from pipeline.language.files import MODEL, LanguageFiles
from pipeline.language.metrics import Metrics, digest
from pipeline.language.params import Params
from pipeline.language.partitions import partition_table, require_fit
from pipeline.language.writer import Writer
from pipeline.report.templating import fill


def get_export_error(params: Params, name: str) -> str | None:
    """Why a task's current model must not be exported, if it must not."""
    files, most = LanguageFiles.of(name), params.task(name).quantize.max_perplexity_rise
    metrics = Metrics.load(files.metrics) if files.metrics.exists() else None
    if not (metrics and files.model.exists() and metrics.model == digest(files.model.read_bytes())):
        return f"{name} is not exported: its model has not been evaluated. Run `dvc repro`"
    if (rise := metrics.validation.quantization_rise) > most:
        return (
            f"{name} is not exported: quantization raises its perplexity by {rise:.1%}, "
            f"and quantize.max_perplexity_rise allows {most:.1%}"
        )
    return None


def export(params: Params, name: str) -> Path:
    if reason := get_export_error(params, name):
        raise PipelineError(reason)
    files, credit = LanguageFiles.of(name), params.sources[params.languages[name]].credit
    model, metrics, task = files.model.read_bytes(), Metrics.load(files.metrics), params.task(name)
    require_fit(metrics.device, task.board)
    Writer(model).prove()
    card = fill("card.md.jinja", "pipeline.language", name=name, metrics=metrics, credit=credit)
    table = partition_table(len(model))
    replace_folder(files.export, {MODEL: model, "partitions.csv": table, "MODEL_CARD.md": card})
    return files.export
