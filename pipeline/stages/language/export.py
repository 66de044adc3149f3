"""Writes the model, its partition table and its card in the firmware, unless it missed its gate."""

from pipeline.language.export import export_language_task, get_export_error
from pipeline.language.paths import LanguageTaskPaths
from pipeline.params.language import LanguageProjectParams
from pipeline.stages import raise_unless_experiment
from pipeline.stages.language import run_language_stage


def main(params: LanguageProjectParams, name: str) -> None:
    if error := get_export_error(params, name):
        raise_unless_experiment(error)
        LanguageTaskPaths.from_task(name).export_directory.mkdir(
            parents=True, exist_ok=True
        )  # DVC needs its outputs
    else:
        export_language_task(params, name)


if __name__ == "__main__":
    run_language_stage(main)
