"""Rejects a network that cannot fit the board, before any training."""

from pipeline.common.files import write_file
from pipeline.common.paths import TaskPaths
from pipeline.datasets.corpus import Corpus
from pipeline.evaluation.budget import require_within_budget
from pipeline.networks.classifier import limit_threads
from pipeline.params.task import ProjectParams
from pipeline.stages import run_stage


def main(params: ProjectParams, name: str) -> None:
    limit_threads()
    paths = TaskPaths.from_task(name)
    cost = require_within_budget(
        name, params.get_task(name), Corpus.open(paths.prepared_directory / "train").index
    )
    write_file(paths.budget, "fits\n")  # constant, so that a new cost does not rerun `train`
    print(
        f"about {cost.ram_bytes:,} bytes of RAM, {cost.flash_bytes:,} of flash, "
        f"{cost.instructions_per_second:,} instructions per second "
        f"and {cost.flash_read_bytes_per_second:,} bytes per second read from flash"
    )


if __name__ == "__main__":
    run_stage(main)
