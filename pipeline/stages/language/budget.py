"""Stops before training if the network could not fit the board."""

from pipeline.common.files import write_file
from pipeline.language.evaluation import estimate_device_cost
from pipeline.language.export import require_within_budget
from pipeline.language.model_file import build_model_file
from pipeline.language.networks import create_network
from pipeline.language.paths import LanguageTaskPaths
from pipeline.params.language import LanguageProjectParams
from pipeline.schemas.language import Vocabulary
from pipeline.stages.language import run_language_stage


def main(params: LanguageProjectParams, name: str) -> None:
    task, paths = params.get_task(name), LanguageTaskPaths.from_task(name)
    if task.model:
        vocabulary, bits = Vocabulary.load(paths.vocabulary), task.quantize.bits
        weights = create_network(task.model, vocabulary.size).get_weights()
        cost = estimate_device_cost(
            build_model_file(weights, vocabulary, task.sampling, bits), weights, bits
        )
        require_within_budget(cost, task.board)
        print(f"{cost.flash_bytes:,} bytes, {cost.tokens_per_second} tokens per second (modelled)")
    write_file(paths.budget, "fits\n")  # constant, so that a new limit does not rerun `train`


if __name__ == "__main__":
    run_language_stage(main)
