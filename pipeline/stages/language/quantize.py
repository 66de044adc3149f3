"""Quantizes a task's weights, and packs them with its vocabulary into the file that the C runs."""

from pipeline.common.files import write_file
from pipeline.language.model_file import build_model_file
from pipeline.language.networks import compute_gram_matrices, load_network
from pipeline.language.paths import LanguageTaskPaths
from pipeline.language.weights import Weights
from pipeline.params.language import LanguageProjectParams
from pipeline.schemas.language import Passages, Vocabulary
from pipeline.stages.language import run_language_stage

CALIBRATION_TOKEN_COUNT = 32_000


def main(params: LanguageProjectParams, name: str) -> None:
    task, paths = params.get_task(name), LanguageTaskPaths.from_task(name)
    weights, vocabulary = Weights.load(paths.weights), Vocabulary.load(paths.vocabulary)
    gram_matrices = None
    if task.quantize.bits < 8:
        sample = Passages.load(paths.get_passages_path("train")).limit_tokens(
            CALIBRATION_TOKEN_COUNT
        )
        gram_matrices = compute_gram_matrices(
            load_network(weights), [passage.tokens for passage in sample.each]
        )
    write_file(
        paths.model,
        build_model_file(weights, vocabulary, task.sampling, task.quantize.bits, gram_matrices),
    )


if __name__ == "__main__":
    run_language_stage(main)
