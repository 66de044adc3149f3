"""Runs a model on a corpus whose classes need not be the model's, nor all be present."""

from dataclasses import replace

import numpy as np

from pipeline.datasets.corpus import Corpus
from pipeline.evaluation.predictions import Predictions
from pipeline.evaluation.streaming_inference import DetectedEvents, StreamingOutputs
from pipeline.runtime.bindings import Runtime
from pipeline.runtime.bundle import Bundle

ANY_NEGATIVE = "(negative)"  # the class of negatives that belong to none of the model's classes


def detect_corpus_events(corpus: Corpus, bundle: Bundle, runtime: Runtime) -> DetectedEvents:
    """Return the events in `corpus`, relabeled by name with the model's classes and ANY_NEGATIVE.

    A class that the model lacks becomes ANY_NEGATIVE.
    """
    classes = [*bundle.interface.classes, ANY_NEGATIVE]
    labels = [
        classes.index(name if name in classes else ANY_NEGATIVE) for name in corpus.index.classes
    ]
    entries = [
        item.model_copy(update={"label": labels[item.label]}) for item in corpus.index.entries
    ]
    changes = {"classes": classes, "targets": bundle.interface.targets, "entries": entries}
    relabeled = replace(corpus, index=corpus.index.model_copy(update=changes))
    outputs = StreamingOutputs.from_corpus(relabeled, bundle, runtime)
    return DetectedEvents.from_outputs(outputs, bundle.decision, runtime)


def prepare_for_scoring(predictions: Predictions, *, is_exhaustive: bool) -> Predictions:
    """Return `predictions` of `detect_corpus_events` in the form that the metrics expect.

    Any negative class is a correct prediction for a window of ANY_NEGATIVE.

    Args:
        is_exhaustive: Whether the task has only targets, so that an event of the wrong class is a
            false alarm. Otherwise a corpus without negatives has no false alarm rate.
    """
    windows, recordings = predictions.windows.copy(), predictions.recordings.copy()
    any_negative, target_count = len(predictions.classes) - 1, predictions.target_count
    is_rejected = (windows["label"] == any_negative) & (windows["predicted"] >= target_count)
    windows["predicted"] = np.where(is_rejected, any_negative, windows["predicted"])
    if not is_exhaustive:
        for column in ("is_negative", "is_hourly"):
            recordings[column] &= recordings["label"] >= target_count
    return replace(predictions, windows=windows, recordings=recordings)
