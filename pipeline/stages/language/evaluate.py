"""Measures the model that ships, through the firmware's C."""

from pipeline.common.files import write_file
from pipeline.language.bindings import TextGenerator
from pipeline.language.evaluation import (
    compute_perplexity_metrics,
    estimate_device_cost,
    evaluate_ngram_baseline,
    generate_samples,
    measure_memorization,
)
from pipeline.language.model_file import compute_model_digest
from pipeline.language.networks import load_network
from pipeline.language.paths import LanguageTaskPaths
from pipeline.language.weights import Weights
from pipeline.params.language import LanguageProjectParams
from pipeline.schemas.language import LanguageMetrics, Passages
from pipeline.schemas.manifest import SPLITS
from pipeline.stages.language import run_language_stage

MAX_TOKEN_COUNT = 100_000  # of each held-out split
STORED_SAMPLE_COUNT = 3


def main(params: LanguageProjectParams, name: str) -> None:
    task, paths = params.get_task(name), LanguageTaskPaths.from_task(name)
    model, weights = paths.model.read_bytes(), Weights.load(paths.weights)
    generator, network = TextGenerator(model), load_network(weights)
    train, *held_out = (Passages.load(paths.get_passages_path(split)) for split in SPLITS)
    validation, test = (passages.limit_tokens(MAX_TOKEN_COUNT) for passages in held_out)
    samples = generate_samples(generator)
    metrics = LanguageMetrics(
        model=compute_model_digest(model),
        parameters=weights.parameter_count,
        validation=compute_perplexity_metrics(generator, network, validation),
        test=compute_perplexity_metrics(generator, network, test),
        ngram=evaluate_ngram_baseline(train, validation, test, generator.vocabulary_size)
        if task.train
        else None,
        copied=measure_memorization(samples, train, test) if task.train else None,
        device=estimate_device_cost(model, weights, task.quantize.bits),
        samples=samples[:STORED_SAMPLE_COUNT],
    )
    metrics.save(paths.metrics)
    write_file(paths.summary, metrics.format_summary(name))
    baseline = f", and {metrics.ngram.test_perplexity} with n-grams" if metrics.ngram else ""
    print(f"test perplexity: {metrics.test.perplexity}{baseline}")


if __name__ == "__main__":
    run_language_stage(main)
