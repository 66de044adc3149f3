"""Fetches any source that a task lacks, and writes the inputs that DVC cannot track itself."""

import json

from pipeline.common.files import write_file
from pipeline.common.fingerprints import compute_network_fingerprint
from pipeline.common.paths import TaskPaths
from pipeline.datasets.download.sources import compute_source_digest
from pipeline.params.task import ProjectParams
from pipeline.stages import run_stage
from pipeline.stages.download import fetch_source


def main(params: ProjectParams, name: str) -> None:
    task, paths, digests = params.get_task(name), TaskPaths.from_task(name), {}
    for source_name in task.data.sources:
        fetch_source(source_name, source := params.sources[source_name])
        table_paths = [source.layout.table] if source.layout.table else []
        digests[source_name] = compute_source_digest(source_name, source, table_paths)
    write_file(paths.source_digests, json.dumps(digests, indent=1) + "\n")
    write_file(paths.network_fingerprint, compute_network_fingerprint(task.network_paths) + "\n")
    write_file(paths.version, task.version + "\n")


if __name__ == "__main__":
    run_stage(main)
