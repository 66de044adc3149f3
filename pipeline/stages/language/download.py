"""Fetches one source into data/raw, unless it is there."""

from pipeline.common.paths import RAW_DIRECTORY
from pipeline.datasets.download.sources import download_source
from pipeline.params.language import LanguageProjectParams
from pipeline.stages.language import run_language_stage


def main(params: LanguageProjectParams, source: str) -> None:
    download_source(source, params.sources[source].download, RAW_DIRECTORY / source)


if __name__ == "__main__":
    run_language_stage(main)
