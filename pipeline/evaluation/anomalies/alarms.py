"""Applies the decision rule of a task that detects only anomalies to the distances of a split."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.evaluation.steps import Steps
from pipeline.runtime.bindings import Runtime
from pipeline.schemas.decision import DecisionRule


class Alarms(NamedTuple):
    counts: NDArray[np.int64]  # [recording]
    is_active: NDArray[np.bool_]  # [step]: whether an event covers it


def find_alarms(
    steps: Steps, distances: NDArray[np.uint32], rule: DecisionRule, runtime: Runtime
) -> Alarms:
    """Replay the C runtime's rule on `distances` [step]. An event includes its debounce."""
    rule = rule.model_copy(update={"settle": 0})  # `steps` excludes the warm-up
    spans, entry_indices = runtime.replay_rule(rule, steps.outputs, distances, steps.counts)
    is_active = np.zeros(len(distances), bool)
    views = steps.split_by_recording(is_active)
    for span, index in zip(spans, entry_indices, strict=True):
        start = max(span["first_step"] - rule.anomaly_patience + 1, 0)
        views[index][start : span["last_step"] + 1] = True
    return Alarms(np.bincount(entry_indices, minlength=len(steps.entries)), is_active)
