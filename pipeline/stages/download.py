"""Fetches one source into data/raw, unless it is there."""

from pipeline.common.paths import RAW_DIRECTORY
from pipeline.datasets.download.sources import download_source
from pipeline.params.sources import (
    ArchiveDownload,
    GeneratedSource,
    SourceParams,
    TableDownload,
    XenoCantoDownload,
)
from pipeline.params.task import ProjectParams
from pipeline.stages import run_stage


def fetch_source(name: str, source: SourceParams) -> None:
    match download := source.download:
        case XenoCantoDownload():
            from pipeline.datasets.download.xeno_canto import download_species

            download_species(download, RAW_DIRECTORY / name)
        case GeneratedSource(generate="noise"):
            from pipeline.datasets.synthetic.sources import generate_source

            generate_source("noise", RAW_DIRECTORY / name)
        case GeneratedSource(generate=list(phrases)):
            from pipeline.datasets.synthetic.keywords import synthesize_keywords

            synthesize_keywords(phrases, RAW_DIRECTORY / name)
        case ArchiveDownload() | TableDownload() | None:
            download_source(name, download, RAW_DIRECTORY / name)


def main(params: ProjectParams, name: str) -> None:
    fetch_source(name, params.sources[name])


if __name__ == "__main__":
    run_stage(main)
