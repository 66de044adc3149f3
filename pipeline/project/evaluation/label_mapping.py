"""Maps a dataset's labels to a task's classes. docs/evaluate.md lists the rules."""

from collections.abc import Collection, Mapping
from difflib import SequenceMatcher

from pipeline.common.errors import PipelineError
from pipeline.datasets.catalog import index_classes
from pipeline.datasets.formats.labels import (
    FAULT_LABELS,
    NORMAL_LABELS,
    is_background_label,
    normalize_label,
)
from pipeline.evaluation.class_mapping import ANY_NEGATIVE
from pipeline.params.task import ANOMALY_LABEL, NORMAL_LABEL
from pipeline.project.evaluation.task import ExportedTask

WILDCARD, NEGATIVE_KEYWORD = "*", "negative"  # in `--label-map LABEL=CLASS`
POSITIVE_LABELS = {"positive", "positives", "pos", "target", "targets", "keyword", "wakeword"}
MIN_SIMILARITY = 0.85  # of a misspelled target; "now" and "no" have 0.8
MIN_SUBSTRING_LENGTH = 3


def _resembles_target(label: str, target: str) -> bool:
    label, target = normalize_label(label), normalize_label(target)
    shorter, longer = sorted((label, target), key=len)
    return (
        label in POSITIVE_LABELS
        or (len(shorter) >= MIN_SUBSTRING_LENGTH and shorter in longer)
        or SequenceMatcher(None, label, target).ratio() >= MIN_SIMILARITY
    )


class LabelMapper:
    """Finds each label's class, which is one of the model's or ANY_NEGATIVE.

    Args:
        label_map: The user's class by label, which takes precedence over every rule.

    Raises:
        PipelineError: `label_map` has an unknown class.
    """

    def __init__(self, task: ExportedTask, label_map: Mapping[str, str]) -> None:
        self._task, negatives = task, task.classes[len(task.targets) :]
        self._negative = negatives[0] if len(negatives) == 1 else ANY_NEGATIVE
        self._classes = index_classes({name: name for name in task.classes})
        if task.objective == "anomaly":
            self._negative = NORMAL_LABEL
            self._classes = dict.fromkeys(FAULT_LABELS, ANOMALY_LABEL) | index_classes(
                dict.fromkeys([*NORMAL_LABELS, *task.params.data.normal], NORMAL_LABEL)
            )
        choices = {NEGATIVE_KEYWORD: self._negative} | self._classes
        if unknown := [name for name in label_map.values() if normalize_label(name) not in choices]:
            raise PipelineError(
                f"--label-map has the class {unknown[0]!r}, expected one of "
                f"{', '.join(task.classes)} or {NEGATIVE_KEYWORD}"
            )
        self._overrides = {
            normalize_label(label): choices[normalize_label(name)]
            for label, name in label_map.items()
        }
        self._sources_by_label = {  # the labels that the project uses as negatives
            normalize_label(label): source
            for source, _, label in (kind.partition("/") for kind in task.negative_kinds)
        } | {
            normalize_label(label): source
            for source, usage in task.params.data.sources.items()
            for label in usage.label_map
        }

    def names_class(self, label: str) -> bool:
        """Return whether a rule other than the wildcard matches `label`."""
        known_labels = self._overrides | self._classes | self._sources_by_label
        return normalize_label(label) in known_labels or is_background_label(label)

    @property
    def has_wildcard(self) -> bool:
        return WILDCARD in self._overrides

    def find_class(self, label: str, source: str | None) -> str | None:
        """Return None if no rule matches.

        Args:
            source: The project's source that has the recording, if it is known.
        """
        if self._task.objective == "regression":
            return self._task.classes[0]
        key = normalize_label(label)
        if name := self._overrides.get(key) or self._classes.get(key):
            return name
        sources = self._task.params.data.sources
        if usage := sources.get(source or self._sources_by_label.get(key, "")):
            name = index_classes(usage.label_map).get(key, usage.negative_class)
            if name in self._task.classes:
                return name
        return self._negative if is_background_label(label) else self._overrides.get(WILDCARD)

    def resolve_unmatched(self, labels: Collection[str], matched: Collection[str]) -> str | None:
        """Return the class of `labels`, which no rule matches, or None if they must be skipped.

        Args:
            matched: The classes of the dataset's other labels.

        Raises:
            PipelineError: The labels look like a mistake.
        """
        task = self._task
        if task.objective == "anomaly":
            if labels and NORMAL_LABEL not in matched:
                raise PipelineError(
                    f"the label {min(labels)!r} may be normal or a fault: pass --label-map with "
                    f"'{min(labels)}={NORMAL_LABEL}' or '{min(labels)}={ANOMALY_LABEL}'"
                )
            return ANOMALY_LABEL
        for label in labels:
            for target in task.targets:
                if target not in matched and _resembles_target(label, target):
                    raise PipelineError(
                        f"the label {label!r} is no class of {task.bundle.name}, but may mean "
                        f"{target!r}: pass --label-map with '{label}={target}' or "
                        f"'{label}={NEGATIVE_KEYWORD}'"
                    )
        is_exhaustive = task.bundle.interface.is_exhaustive
        if labels and not matched and (is_exhaustive or len(labels) > 1):
            raise PipelineError(
                f"none of the labels ({', '.join(map(repr, sorted(labels)[:6]))}) is a class of "
                f"{task.bundle.name} ({', '.join(task.classes)}): pass --label-map LABEL=CLASS, or "
                f"--label-map '{WILDCARD}={NEGATIVE_KEYWORD}' if no file should give an event"
            )
        return None if is_exhaustive else self._negative
