"""Splits a task's text by chapter or scene, and turns it into tokens."""

from pipeline.common.paths import RAW_DIRECTORY
from pipeline.language.paths import LanguageTaskPaths
from pipeline.language.tokenization import prepare_checkpoint, prepare_text
from pipeline.params.language import LanguageProjectParams, TextDataParams
from pipeline.stages.language import run_language_stage


def main(params: LanguageProjectParams, name: str) -> None:
    data, paths = params.get_task(name).data, LanguageTaskPaths.from_task(name)
    directory = RAW_DIRECTORY / params.languages[name]
    if isinstance(data, TextDataParams):
        summary = prepare_text(directory, data, paths)
    else:
        summary = prepare_checkpoint(directory, data, paths)
    summary.save(paths.data_summary)
    counts = ", ".join(f"{size.tokens:,} for {split}" for split, size in summary.splits.items())
    print(f"tokens: {counts}; held-out paragraphs dropped as repeats: {len(summary.dropped)}")


if __name__ == "__main__":
    run_language_stage(main)
