"""Converts a trained classifier to an int8 .tflite file and a description of its input."""

import torch

from pipeline.common.accuracy import compute_balanced_accuracy
from pipeline.compiler.reference_interpreter import ReferenceInterpreter
from pipeline.compiler.tflite import write_tflite
from pipeline.datasets.corpus import Corpus, measure_value_scale
from pipeline.features.extraction import select_entries_per_class
from pipeline.features.value_windows import ValueWindows
from pipeline.networks.classifier import Classifier
from pipeline.params.architecture import FrontendParams
from pipeline.quantization.conversion import convert_to_int8
from pipeline.quantization.cross_layer_equalization import equalize_channels
from pipeline.schemas.corpus import CorpusIndex
from pipeline.schemas.interface import FEATURE_SCALE, Interface
from pipeline.schemas.quantization import QuantizationMetrics


def build_interface(model: Classifier, params: FrontendParams, index: CorpusIndex) -> Interface:
    """Return the contents of interface.json."""
    frame_length, hop_length = model.front_end.framing
    return Interface(
        sensor=index.sensor,
        objective=index.objective,
        classes=[] if index.objective == "anomaly" else index.classes,
        targets=index.targets,
        frontend=params,
        frame=frame_length,
        hop=hop_length,
        context_frame_count=model.context_frame_count,
        tables=model.front_end.build_tables(),
        backbone_credits=model.backbone_credits,
    )


def quantize_classifier(
    model: Classifier, params: FrontendParams, train: Corpus
) -> tuple[bytes, Interface]:
    """Return model.tflite and its interface. Activation ranges come from a sample of `train`."""
    front_end, interface = model.front_end, build_interface(model, params, train.index)
    frame_count = model.window_frame_count
    if interface.objective == "anomaly":  # the means of any features must fit
        extremes = torch.tensor([-128, 127]) * FEATURE_SCALE
        windows = extremes[:, None, None].expand(-1, frame_count, front_end.feature_count)
    elif interface.objective == "regression":
        interface.value_scale = scale = measure_value_scale(train)
        windows, _ = ValueWindows.from_corpus(train, front_end, frame_count, scale).sample_evenly()
    else:
        windows, _ = model.extract_labeled_windows(train, select_entries_per_class(train))
    inputs = model.network.arrange_input(windows)
    network = equalize_channels(model.network, inputs)
    graph = convert_to_int8(network, inputs, FEATURE_SCALE, front_end.zero_point)
    return write_tflite(graph), interface


def evaluate_quantization(model: Classifier, tflite: bytes, corpus: Corpus) -> QuantizationMetrics:
    """Return the balanced accuracy of `model` and of `tflite` on the scored windows of `corpus`.

    Both use the PyTorch front end. Only the folds' accuracy drop comes from here, so that a change
    to the C runtime retrains no fold.
    """
    windows, labels = model.extract_labeled_windows(corpus, corpus.scored_entries)
    float_logits = model.predict_logits(windows).numpy()
    int8_logits = ReferenceInterpreter(tflite).run_batch(model.front_end.quantize_features(windows))
    float_accuracy, int8_accuracy = (
        round(compute_balanced_accuracy(labels.numpy(), logits.argmax(1)), 4)
        for logits in (float_logits, int8_logits)
    )
    return QuantizationMetrics(float_accuracy=float_accuracy, int8_accuracy=int8_accuracy)
