"""Decodes each split into one packed file, and fixes its labelled windows."""

from pipeline.common.paths import RAW_DIRECTORY, TaskPaths
from pipeline.datasets.packing import pack_corpus
from pipeline.params.task import ProjectParams
from pipeline.schemas.manifest import SPLITS, Manifest
from pipeline.stages import run_stage


def main(params: ProjectParams, name: str) -> None:
    task, paths = params.get_task(name), TaskPaths.from_task(name)
    recordings = [
        r for r in Manifest.load(paths.split).recordings if r.is_usable_in_split(task.data)
    ]
    layouts = {source: params.sources[source].layout for source in task.data.sources}
    for split in SPLITS:
        selected = [recording for recording in recordings if recording.split == split]
        directory = paths.prepared_directory / split
        pack_corpus(selected, RAW_DIRECTORY, task.data, task.prepare, directory, layouts)


if __name__ == "__main__":
    run_stage(main)
