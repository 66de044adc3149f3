"""Chooses the parameters of a new task of spoken words, recorded or synthesized."""

from collections.abc import Sequence

from pipeline.common.errors import PipelineError
from pipeline.common.yaml_io import YamlDocument, set_dotted_keys
from pipeline.datasets.formats.labels import normalize_label
from pipeline.project.audit.dataset_inspection import DatasetInspection
from pipeline.project.negatives import add_public_negatives
from pipeline.project.presets import (
    SMALLEST_PRESET,
    load_preset_params,
    load_recipe,
    remove_unused_blocks,
)
from pipeline.project.repository import USER_SOURCE
from pipeline.schemas.manifest import Recording

STATES_PER_SECOND = 5
KEYWORD_BLOCKS = "frontend", "model", "board", "train", "calibrate"
FALSE_ALARMS_PER_HOUR_PER_WORD = 0.35
MIN_FINE_TUNING_CLIP_COUNT = 500
SYNTHETIC_VOICES_NOTE = (
    "The report's metrics will be for synthetic voices. Recall can be lower on real ones: "
    "try yours with `tinyml detect` or `tinyml board cued`."
)


def _choose_state_count(window_s: float) -> int:
    """A longer phrase has more sounds, and the head's states must be able to span it."""
    return round(STATES_PER_SECOND * window_s)


def configure_transfer(
    params: YamlDocument, recordings: Sequence[Recording], window_s: float
) -> None:
    """Give the task named `task` a head on the backbone, for the `recordings` of its targets."""
    task, default_task = params["task"], load_preset_params([])["kws"]
    task.update({block: default_task[block] for block in KEYWORD_BLOCKS})
    set_dotted_keys(params, load_recipe("keywords"))
    if len(recordings) >= MIN_FINE_TUNING_CLIP_COUNT:
        set_dotted_keys(params, load_recipe("keywords_large"))
    task["model"]["state_count"] = _choose_state_count(window_s)
    false_alarm_rate = FALSE_ALARMS_PER_HOUR_PER_WORD * len(task["data"]["targets"])
    task["calibrate"]["false_alarms_per_hour"] = round(false_alarm_rate, 2)


def build_keyword_params(
    phrases: list[str],
    inspection: DatasetInspection | None,
    notes: list[str],
    allows_backbone: bool = True,
) -> YamlDocument:
    """Return the parameters for synthesized keywords, with any real recordings as a source too.

    Args:
        notes: Explanations are appended to it.
    """
    from pipeline.datasets.synthetic import keywords

    labels = keywords.validate_phrases(phrases)
    longest_words = [max(keywords.normalize_phrase(phrase).split(), key=len) for phrase in phrases]
    changes = {
        "sources.spoken.download": {"generate": phrases},
        "kws.data.targets": labels,
        "kws.data.sources.librispeech.skip_words": longest_words,
        "kws.prepare.window_s": (window_s := keywords.choose_window_s(phrases)),
    }
    if inspection:
        if set(map(normalize_label, labels)).isdisjoint(
            map(normalize_label, inspection.audit.classes)
        ):
            raise PipelineError(
                f"no recording is labelled {' or '.join(labels)}: put each phrase's recordings in "
                "a directory of that name, and give the parent directory"
            )
        source = load_recipe("shared")["sources"][USER_SOURCE] | {"layout": inspection.layout}
        usage = {"windows": "auto", "negative_class": "unknown"}
        changes |= {f"sources.{USER_SOURCE}": source, f"kws.data.sources.{USER_SOURCE}": usage}
    params = load_preset_params([] if allows_backbone else [SMALLEST_PRESET])
    set_dotted_keys(params, load_recipe("say"))
    set_dotted_keys(params, load_recipe("say_transfer" if allows_backbone else "say_smallest"))
    if allows_backbone:
        changes["kws.model.state_count"] = _choose_state_count(window_s)
    notes += add_public_negatives(set_dotted_keys(params, changes), "kws", has_own_negatives=True)
    notes.append(SYNTHETIC_VOICES_NOTE)
    return remove_unused_blocks(params)
