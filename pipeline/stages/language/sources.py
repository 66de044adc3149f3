"""Fetches a task's source if it is missing, and writes its digest."""

import json

from pipeline.common.files import write_file
from pipeline.common.paths import RAW_DIRECTORY
from pipeline.datasets.download.sources import compute_source_digest, download_source
from pipeline.language.paths import LanguageTaskPaths
from pipeline.params.language import LanguageProjectParams
from pipeline.stages.language import run_language_stage


def main(params: LanguageProjectParams, name: str) -> None:
    source_name = params.languages[name]
    source = params.sources[source_name]
    download_source(source_name, source.download, RAW_DIRECTORY / source_name)
    digests = {source_name: compute_source_digest(source_name, source)}
    write_file(
        LanguageTaskPaths.from_task(name).source_digests, json.dumps(digests, indent=1) + "\n"
    )


if __name__ == "__main__":
    run_language_stage(main)
