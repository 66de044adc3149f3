"""Compares the float classifier with the int8 model in the C runtime, on the same windows."""

from itertools import batched

import numpy as np
import torch
from torch.nn.functional import pad

from pipeline.common.accuracy import compute_balanced_accuracy, compute_r_squared
from pipeline.compiler.reference_interpreter import ReferenceInterpreter
from pipeline.datasets.corpus import Corpus
from pipeline.evaluation.parallel import map_in_threads
from pipeline.evaluation.streaming_inference import StreamingOutputs, build_stream
from pipeline.features.value_windows import ValueWindows
from pipeline.networks.classifier import Classifier
from pipeline.runtime.bindings import Runtime
from pipeline.runtime.bundle import Bundle
from pipeline.schemas.quantization import QuantizationMetrics

BATCH_RECORDING_COUNT = 32


def compute_float_logits(
    model: Classifier, outputs: StreamingOutputs, bundle: Bundle
) -> torch.Tensor:
    """Return [scored window, class] from the float front end and network, at the C's steps."""
    corpus = outputs.corpus
    length, stride = bundle.plan.window_length, bundle.plan.stride

    def extract_windows(entry_index: int) -> torch.Tensor:
        stream, _ = build_stream(corpus, corpus.index.entries[entry_index])
        # Zero is the feature value with which the C pads both ends of a stream.
        columns = pad(model.front_end(stream), (0, 0, length, bundle.tail_column_count))
        steps = outputs.window_steps[outputs.window_entries == entry_index]
        starts = (steps - outputs.start_steps[entry_index] + 1) * stride
        return torch.stack([columns[start : start + length] for start in starts])

    def predict_batch(entry_indices: tuple[int, ...]) -> torch.Tensor:
        windows = torch.cat([*map(extract_windows, entry_indices)])
        return model.predict_logits(
            windows.reshape(len(windows), -1, model.front_end.feature_count)
        )

    entry_indices = np.unique(outputs.window_entries).tolist()
    batches = [*batched(entry_indices, BATCH_RECORDING_COUNT, strict=False)]
    return torch.cat([*map_in_threads(predict_batch, batches, "float inference")])


def _measure_regression(model: Classifier, corpus: Corpus, bundle: Bundle) -> QuantizationMetrics:
    scale, front_end, output = (
        bundle.interface.value_scale,
        model.front_end,
        bundle.plan.graph.output,
    )
    assert scale
    windows, values = ValueWindows.from_corpus(
        corpus, front_end, model.window_frame_count, scale
    ).sample_evenly()
    int8_outputs = ReferenceInterpreter(bundle.tflite).run_batch(
        front_end.quantize_features(windows)
    )
    real_outputs = (int8_outputs.astype(float) - output.zero_point) * output.scale
    float_accuracy, int8_accuracy = (
        round(compute_r_squared(values.numpy(), outputs[:, 0]), 4)
        for outputs in (model.predict_logits(windows).numpy(), real_outputs)
    )
    return QuantizationMetrics(float_accuracy=float_accuracy, int8_accuracy=int8_accuracy)


def measure_quantization(
    model: Classifier, corpus: Corpus, bundle: Bundle, runtime: Runtime
) -> QuantizationMetrics:
    """Return both balanced accuracies. That of int8 is the one that `evaluate` computes.

    For a regression they are R squared, on a sample of the windows.
    """
    if bundle.interface.objective == "regression":
        return _measure_regression(model, corpus, bundle)
    outputs = StreamingOutputs.from_corpus(corpus.select(corpus.scored_entries), bundle, runtime)
    float_accuracy, int8_accuracy = (
        round(compute_balanced_accuracy(outputs.window_labels, logits.argmax(axis=1)), 4)
        for logits in (compute_float_logits(model, outputs, bundle).numpy(), outputs.window_logits)
    )
    return QuantizationMetrics(float_accuracy=float_accuracy, int8_accuracy=int8_accuracy)
