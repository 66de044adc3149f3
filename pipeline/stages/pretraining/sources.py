"""Fetches any source that a backbone lacks, and writes the sources' digests."""

import json

from pipeline.common.files import write_file
from pipeline.datasets.download.sources import compute_source_digest
from pipeline.params.pretraining import PretrainingProjectParams
from pipeline.pretraining.paths import BackbonePaths
from pipeline.stages.download import fetch_source
from pipeline.stages.pretraining import run_pretraining_stage


def main(params: PretrainingProjectParams, name: str) -> None:
    digests = {}
    for source_name in params.blocks[name].data.sources:
        fetch_source(source_name, source := params.sources[source_name])
        digests[source_name] = compute_source_digest(source_name, source)
    write_file(BackbonePaths.from_task(name).source_digests, json.dumps(digests, indent=1) + "\n")


if __name__ == "__main__":
    run_pretraining_stage(main)
