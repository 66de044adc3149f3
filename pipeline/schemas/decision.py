"""decision.json: the constants of the decision rule, which exists only in C. See decision.h."""

from itertools import chain
from typing import Literal

from pipeline.schemas.base import Record

SCORE_ONE = 65535  # a probability of 1 in fixed point
DISTANCE_ONE = 256  # an anomaly distance of 1 in fixed point


class DecisionRule(Record):
    """The members of a tinyml_rule, in its order. Durations are in steps."""

    thresholds: list[int]  # one per target; above SCORE_ONE, a target never triggers
    classes: int
    targets: int  # the first classes; the others never trigger an event
    sharpness: int = 0  # inverse temperature: log2 odds per int8 logit step, Q16
    smoothing: int = 1  # time constant of the logits' running mean
    hold_off: int = 1  # hangover: an event ends after this long below its threshold
    settle: int = 0  # warm-up that is ignored at the start
    anomaly_threshold: int = 0  # a distance; 0 disables anomaly detection
    anomaly_patience: int = 0  # minimum duration of an anomaly
    votes: int = 1  # a target must rank first in `votes` of the last `voters` steps
    voters: int = 1


class AnomalyModel(Record):
    """The tables of a tinyml_anomaly_model, in its order. It has `whiteners` or `scales`."""

    centres: list[list[int]]  # centroids, [cluster][feature]
    whiteners: list[list[list[int]]] | None = None  # [cluster][feature][feature], Q14
    scales: list[int] | None = None  # inverse standard deviation of each feature, Q14

    def pack_tables(self) -> dict[str, list[int]]:
        """Return each table as the C runtime reads it. A matrix is its lower triangle."""
        rows = (row[:end] for matrix in self.whiteners or () for end, row in enumerate(matrix, 1))
        return {
            "centres": [*chain(*self.centres)],
            "whiteners": [*chain(*rows)],
            "scales": self.scales or [],
        }


class Decision(Record):
    """The result of calibration."""

    format: Literal[1] = 1
    temperature: float = 1  # informational: the C runtime reads `rule.sharpness`
    false_alarms_per_hour: float | None = None  # the target
    least_false_alarms_per_hour: float | None = None  # the lowest that validation can resolve
    rule: DecisionRule
    anomaly: AnomalyModel | None = None
