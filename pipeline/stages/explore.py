"""Runs the shipped model over the data, for the report's threshold sweep, embedding and errors."""

from pipeline.common.paths import TaskPaths
from pipeline.datasets.corpus import Corpus
from pipeline.evaluation.error_analysis import analyze_errors
from pipeline.params.task import ProjectParams
from pipeline.runtime.bundle import Bundle
from pipeline.runtime.trace_cache import CachingRuntime
from pipeline.schemas.base import Record
from pipeline.schemas.manifest import SPLITS
from pipeline.stages import run_stage


def main(_: ProjectParams, name: str) -> None:
    paths, bundle = TaskPaths.from_task(name), Bundle.load(name)
    if bundle.interface.objective != "classification":  # details.json has all that it shows
        Record().save(paths.error_analysis)
        return
    train, validation, test = (Corpus.open(paths.prepared_directory / split) for split in SPLITS)
    analysis = analyze_errors(train, validation, test, bundle, CachingRuntime(bundle))
    analysis.save(paths.error_analysis)


if __name__ == "__main__":
    run_stage(main)
