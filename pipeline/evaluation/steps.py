"""The outputs at every step of a split, for tasks that have no classes to decide among."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pipeline.common.accuracy import round_significant
from pipeline.common.errors import PipelineError
from pipeline.datasets.corpus import Corpus
from pipeline.evaluation.parallel import map_in_threads
from pipeline.runtime.bindings import Runtime
from pipeline.runtime.bundle import Bundle
from pipeline.schemas.corpus import CorpusEntry
from pipeline.schemas.sensor_metrics import Timeline

MAX_TIMELINE_POINT_COUNT = 200


@dataclass(frozen=True)
class Steps:
    """The steps after each recording's warm-up, concatenated."""

    entries: list[CorpusEntry]  # the recordings that have such steps
    rate_hz: int
    outputs: NDArray[np.int8]  # [step, output]
    features: NDArray[np.int16]  # [step, anomaly feature]
    ends: NDArray[np.int64]  # [step]: the samples of its recording that it has received
    counts: list[int]  # [recording]

    @classmethod
    def from_corpus(
        cls, corpus: Corpus, bundle: Bundle, runtime: Runtime, warmup_step_count: int
    ) -> Self:
        """Run the C on each recording.

        Raises:
            PipelineError: Every recording ends within the warm-up.
        """
        rate_hz = corpus.index.sensor.rate_hz
        first_end = bundle.get_step_end_sample(warmup_step_count)
        if not (entries := [entry for entry in corpus.index.entries if entry.length >= first_end]):
            raise PipelineError(
                f"no recording of a split lasts the {first_end / rate_hz:g} s that the first "
                "output needs: add longer ones, or lower prepare.window_s"
            )

        def trace_entry(entry: CorpusEntry) -> tuple[NDArray[np.int8], NDArray[np.int16]]:
            trace = runtime.trace_signal(corpus.read_signal(entry))
            return trace.logits[warmup_step_count:], trace.anomaly_features[warmup_step_count:]

        outputs, features = zip(*map_in_threads(trace_entry, entries, "inference"), strict=True)
        counts = [*map(len, outputs)]
        offsets = np.concatenate([*map(np.arange, counts)]) * runtime.step_sample_count
        arrays = np.concatenate(outputs), np.concatenate(features), first_end + offsets
        return cls(entries, rate_hz, *arrays, counts)

    @cached_property
    def entry_indices(self) -> NDArray[np.int64]:
        """[step]: its recording."""
        return np.repeat(np.arange(len(self.entries)), self.counts)

    @cached_property
    def groups(self) -> NDArray[np.int64]:
        """[recording]: its group, numbered in order of name."""
        return np.unique([entry.group for entry in self.entries], return_inverse=True)[1]

    @cached_property
    def hours(self) -> NDArray[np.float64]:
        """[recording]: its duration."""
        return np.array([entry.length / self.rate_hz / 3600 for entry in self.entries])

    def split_by_recording[Value: np.generic](self, values: NDArray[Value]) -> list[NDArray[Value]]:
        """Divide an array [step, ...] into one for each recording."""
        return np.split(values, np.cumsum(self.counts)[:-1])


def select_extremes(scores: NDArray[np.float64], mask: NDArray[np.bool_], count: int) -> list[int]:
    """Return up to `count` indices in `mask` by descending score: the highest, and two lowest."""
    ranked = [int(index) for index in np.argsort(-scores, kind="stable") if mask[index]]
    return ranked if len(ranked) <= count else ranked[: count - 2] + ranked[-2:]


def build_timeline(
    steps: Steps,
    index: int,
    series: Mapping[str, NDArray[np.float64]],
    summarize: Callable[[NDArray[np.float64]], float],
) -> Timeline:
    """Return one recording's `series`, each [step], with consecutive steps summarized."""
    times_s, entry = steps.ends[steps.entry_indices == index] / steps.rate_hz, steps.entries[index]
    parts = np.array_split(np.arange(len(times_s)), min(len(times_s), MAX_TIMELINE_POINT_COUNT))
    return Timeline(
        recording=entry.name,
        label=entry.kind,
        times_s=[round(times_s[part[-1]], 3) for part in parts],
        series={
            name: [round_significant(summarize(values[part])) for part in parts]
            for name, values in series.items()
        },
    )
