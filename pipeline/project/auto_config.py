"""Chooses the parameters for the user's recordings or phrases, and explains each choice."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from ruamel.yaml.comments import CommentedMap

from pipeline.common.errors import PipelineError
from pipeline.common.yaml_io import YamlDocument, set_dotted_keys
from pipeline.datasets.audit.checks import describe_unusable_recordings, require_usable_recordings
from pipeline.datasets.formats.labels import BACKGROUND_LABEL, is_background_label
from pipeline.datasets.splits.group_assignment import CoverageError, assign_splits
from pipeline.datasets.splits.limitations import list_unmeasured
from pipeline.datasets.target_filter import is_speech_label
from pipeline.params.sensors import ChannelSensor, Microphone, Sensor
from pipeline.params.sources import SourceParams
from pipeline.params.task import (
    ANOMALY_LABEL,
    MAX_CLASS_COUNT,
    CheckParams,
    DataParams,
    SplitParams,
)
from pipeline.project.audit.dataset_inspection import DatasetInspection
from pipeline.project.audit.report import MIN_GROUP_COUNT, list_predefined_test_labels
from pipeline.project.bandwidth import check_bandwidth
from pipeline.project.clip_duration import MAX_PADDED_DURATION_S, choose_clip_window_s
from pipeline.project.keyword_config import configure_transfer
from pipeline.project.negatives import add_public_negatives
from pipeline.project.presets import load_recipe
from pipeline.project.repository import USER_SOURCE
from pipeline.schemas.manifest import Manifest, Recording

MAX_DROPPED_FRACTION = 0.2  # of the recordings, to keep a given split that leaks
SCENE_WINDOW_S, REPEATED_WORD_WINDOW_S = 2.5, 1.5
MIN_SOUND_WINDOW_S = 2.0  # the sound backbone's receptive field, and a few steps to pool
RECIPE_AUDIO_RATE_HZ = 16000  # the recipes' `fft` and `high_hz` are for this rate
SCRATCH_NOTE = "The model trains from scratch"
SOUND_BACKBONE_NOTE = (
    "The classes do not sound like distinct words, so the model uses the pretrained sound "
    "backbone. Its licence is non-commercial; --preset smallest trains from scratch instead."
)
FILE_GROUPS_NOTE = (
    f"No class has {MIN_GROUP_COUNT} people or sessions, so the recordings are split by file. Once "
    "each has, remove `group_by_file` from params.yaml to test on people that training never saw."
)
BLOCKS_NOTE = (
    "There are too few sessions of each class or regime to hold some out, so the recordings are "
    "cut into blocks of {block_s:g} s. Other days can give more errors than the test shows. Once "
    "there are more sessions, remove `block_s` from params.yaml."
)


@dataclass
class TaskConfigurator:
    """Builds the parameters of a task named `task`. `notes` collects the explanations."""

    inspection: DatasetInspection
    root_directory: Path  # of the inspected dataset
    sensor_rate_hz: int | None = None  # the user's choice, which accepts any loss of bandwidth
    notes: list[str] = field(default_factory=list)
    allows_backbone: bool = True
    params: YamlDocument = field(default_factory=lambda: load_recipe("shared"))

    @property
    def _classifies_audio(self) -> bool:
        return self.inspection.kind == "microphone" and not self.inspection.objective_keys

    def _set_task_keys(self, changes: dict[str, Any]) -> None:
        set_dotted_keys(self.params["task"], changes)

    def _check_unusable_recordings(self) -> None:
        """Stop if a class is entirely unusable, and warn if the check stage will fail."""
        audit = self.inspection.audit
        labels = sorted({problem.label for problem in audit.problems if problem.label})
        labels = [label for label in labels if label != ANOMALY_LABEL]
        require_usable_recordings(audit, CheckParams(max_unreadable=1), labels)
        try:
            require_usable_recordings(audit, CheckParams(**self.params["task"]["check"]), [])
        except PipelineError as error:
            self.notes.append(
                f"`dvc repro` will stop until you remove the unusable files, because {error}."
            )

    def _check_leakage(self) -> None:
        audit = self.inspection.audit
        if audit.leaking > MAX_DROPPED_FRACTION * audit.files:
            first = next(problem for problem in audit.problems if problem.reason.startswith("leak"))
            raise PipelineError(
                f"{audit.leaking} recordings leak into a later split ({first.file}: "
                f"{first.reason}). Add --resplit to assign all groups to new splits"
            )
        if audit.leaking:
            self.notes.append(
                f"{audit.leaking} recordings that leak are excluded; the test split is unchanged."
            )

    def _select_classes(self) -> tuple[list[str], list[str]]:
        """Return the targets, and the negative labels."""
        recordings, labels = self.inspection.manifest.recordings, []
        trainable = {recording.label for recording in recordings if "train" in recording.allowed}
        for label in sorted({recording.label for recording in recordings}):
            if label.casefold() == ANOMALY_LABEL:
                self.notes.append(f"'{label}' is excluded: whatever fits no class is an anomaly.")
            elif label not in trainable:
                self.notes.append(f"'{label}' is excluded: it has no recording to train on.")
            else:
                labels.append(label)
        if len(labels) >= MAX_CLASS_COUNT:
            raise PipelineError(
                f"there are {len(labels)} classes, expected at most {MAX_CLASS_COUNT - 1}"
            )
        negatives = [label for label in labels if is_background_label(label)]
        targets = [label for label in labels if label not in negatives]
        min_count = 1 if self._classifies_audio or negatives else 2
        if len(targets) < min_count:
            raise PipelineError(
                f"too few classes: expected at least {min_count} besides the background, "
                f"got {', '.join(labels) or 'none'}"
            )
        return targets, negatives

    def _explain_coverage_error(self, error: CoverageError) -> str:
        """Return the error's message, with its cause or the option that resolves it."""
        if unusable := describe_unusable_recordings(self.inspection.audit, error.label):
            return f"{error}, or repair its files: {unusable}"
        if error.has_too_few_groups:
            message = (
                f"{error}: a class needs {MIN_GROUP_COUNT} groups, to train, calibrate and test"
            )
            recording_count = self.inspection.audit.classes.get(error.label, MIN_GROUP_COUNT)
            if recording_count < MIN_GROUP_COUNT or self.inspection.layout.get("group_by_file"):
                return message
            condition = "If only the people already recorded will use the model"
            return f"{message}. {condition}, add --group file"
        tested_labels = list_predefined_test_labels(self.inspection)
        if tested_labels and error.label not in {*tested_labels, BACKGROUND_LABEL}:
            return f"the predefined test split has no '{error.label}': {error}, or add --resplit"
        return f"{error}, or add --resplit" if tested_labels else str(error)

    def _assign_splits(self, targets: list[str], negatives: list[str]) -> Manifest:
        """Return the recordings with their classes, as the split stage will assign them."""
        manifest, labels = self.inspection.manifest, {*targets, *negatives}
        labels |= {ANOMALY_LABEL} if self.inspection.objective_keys else set()
        relabeled = [
            recording.model_copy(update={"label": BACKGROUND_LABEL})
            if recording.label in negatives
            else recording
            for recording in manifest.recordings
            if recording.label in labels
        ]
        split_params = SplitParams(**self.params["task"]["split"])
        # In an audio task, the public negatives are in every split.
        optional_labels = [BACKGROUND_LABEL if self._classifies_audio else ANOMALY_LABEL]
        try:
            return assign_splits(manifest.select(relabeled), split_params, None, optional_labels)[0]
        except CoverageError as error:
            raise PipelineError(self._explain_coverage_error(error)) from error

    def _choose_backbone(
        self, recordings: Sequence[Recording], microphone: Microphone
    ) -> Literal["speech", "sound"] | None:
        """Return the backbone that the model contains or, if it may not, learns from."""
        if microphone.rate_hz != RECIPE_AUDIO_RATE_HZ:
            self.notes.append(f"{SCRATCH_NOTE}, since a backbone needs {RECIPE_AUDIO_RATE_HZ} Hz.")
            return None
        from pipeline.project.backbone_choice import measure_backbone_evidence

        evidence = measure_backbone_evidence(recordings, self.root_directory)
        if evidence.class_count > 1:
            self.notes.append(
                f"A recording's nearest neighbor has its class {evidence.speech_accuracy:.0%} of "
                f"the time with the speech backbone, and {evidence.sound_accuracy:.0%} with the "
                "sound backbone."
            )
        if evidence.favors_speech and not any(is_speech_label(r.label) for r in recordings):
            verb = "uses" if self.allows_backbone else "learns from"
            self.notes.append(
                f"The classes sound like words, so the model {verb} the pretrained speech backbone."
            )
            return "speech"
        if not self.allows_backbone:
            self.notes.append(
                f"{SCRATCH_NOTE}, since the classes do not sound like distinct words."
            )
        elif self.inspection.sensor_profile.min_rate_hz < RECIPE_AUDIO_RATE_HZ:
            self.notes.append(
                f"{SCRATCH_NOTE}, since the sound backbone needs recordings of at least "
                f"{RECIPE_AUDIO_RATE_HZ} Hz."
            )
        else:
            self.notes.append(SOUND_BACKBONE_NOTE)
            return "sound"
        return None

    def _limit_bandwidth(self, key: str) -> int:
        """Set `key` to the highest frequency that all recordings have, and return that."""
        frontend, rate_hz = self.params["task"]["frontend"], self.inspection.sensor.rate_hz
        bandwidth_hz = round(0.475 * self.inspection.sensor_profile.min_rate_hz, -2)
        high_hz = int(min(frontend["high_hz"] * rate_hz / RECIPE_AUDIO_RATE_HZ, bandwidth_hz))
        if high_hz != frontend["high_hz"]:
            self._set_task_keys({key: high_hz})
        if rate_hz > RECIPE_AUDIO_RATE_HZ:  # a frame must be at least as long as a hop
            frontend["fft"] *= 2
        return high_hz

    def _configure_audio(self, recordings: Sequence[Recording], microphone: Microphone) -> None:
        """`recordings` are those of the targets."""
        clip_window_s = choose_clip_window_s(recordings, self.root_directory, microphone)
        are_clips, window_s = clip_window_s is not None, clip_window_s or SCENE_WINDOW_S
        backbone = self._choose_backbone(recordings, microphone)
        if backbone == "speech" and self.allows_backbone:
            window_s = clip_window_s or REPEATED_WORD_WINDOW_S
            configure_transfer(self.params, recordings, window_s)
            high_hz = self._limit_bandwidth("model.bandwidth_hz")
        elif backbone == "sound":
            window_s = max(window_s, MIN_SOUND_WINDOW_S)
            set_dotted_keys(self.params, load_recipe("sounds"))
            set_dotted_keys(self.params, load_recipe("sound_clips") if are_clips else {})
            high_hz = self.params["task"]["frontend"]["high_hz"]
        else:
            set_dotted_keys(self.params, load_recipe("clips" if are_clips else "scenes"))
            set_dotted_keys(self.params, load_recipe("keywords_smallest") if backbone else {})
            high_hz = self._limit_bandwidth("frontend.high_hz")
        if are_clips and np.median([recording.seconds for recording in recordings]) > window_s:
            self._set_task_keys({"prepare.max_clip_s": MAX_PADDED_DURATION_S})
        self._set_task_keys({"prepare.window_s": window_s})
        kind = "one sound each" if are_clips else "long, so their loudest windows are the examples"
        self.notes.append(
            f"The recordings are {kind}. The window is {window_s:.1f} s, up to {high_hz} Hz."
        )

    def _add_negatives(self, manifest: Manifest, has_own_negatives: bool) -> None:
        """Add the public negatives, and note what the test split of `manifest` cannot show."""
        self.notes += add_public_negatives(self.params, "task", has_own_negatives)
        data = DataParams.model_validate(self.params["task"]["data"])
        source = SourceParams.model_validate(self.params["sources"][USER_SOURCE])
        sentences = list_unmeasured(manifest, data, {self.inspection.source: source})
        self.notes += [f"Not measured. {sentence}" for sentence in sentences]

    def _cut_into_blocks(self) -> None:
        """Give a machine's recordings enough groups to split, if they have too few."""
        from pipeline.project.sensors.blocks import choose_block_s
        from pipeline.project.sensors.configuration import list_default_designs

        inspection = self.inspection
        recordings = [item for item in inspection.manifest.recordings if len(item.allowed) > 1]
        if recordings:
            design = list_default_designs(inspection.sensor, inspection.objective, recordings)[0]
            if block_s := choose_block_s(inspection, self.root_directory, design):
                changes = {"block_s": block_s}
                self.inspection = inspection.change_layout(self.root_directory, changes)
                self.notes.append(BLOCKS_NOTE.format(block_s=block_s))

    def _set_objective(self) -> tuple[list[str], list[str]]:
        """Set the keys of `data` but its sensor. Return the labels to learn, and the negatives."""
        inspection, data = self.inspection, self.params["task"]["data"]
        usage: dict[str, object] = {"windows": "auto" if self._classifies_audio else "every"}
        data["sources"] = {USER_SOURCE: usage}
        if inspection.objective_keys:
            del data["targets"]
            data.insert(1, *next(iter(inspection.objective_keys.items())))
            self.notes.append(describe_objective(inspection))
            return sorted(inspection.audit.classes.keys() - {ANOMALY_LABEL}), []
        data["targets"], negatives = self._select_classes()
        if negatives:
            usage["label_map"] = dict.fromkeys(negatives, BACKGROUND_LABEL)
            self.notes.append(f"These are negatives, which give no event: {', '.join(negatives)}.")
        return data["targets"], negatives

    def _set_sensor(self, sensor: Sensor) -> None:
        sensor_params = CommentedMap(sensor.model_dump())
        if isinstance(sensor, ChannelSensor):
            sensor_params["channels"] = [*map(CommentedMap, sensor_params["channels"])]
            for channel in sensor_params["channels"]:
                channel.fa.set_flow_style()
            comment = "a reading is stored as offset + step * an int16, and clamped beyond that"
            sensor_params.yaml_add_eol_comment(comment, "channels")
        if self.sensor_rate_hz:
            comment = "chosen with --sensor-rate-hz, which accepts any loss of bandwidth"
            sensor_params.yaml_add_eol_comment(comment, "rate_hz")
        self._set_task_keys({"data.sensor": sensor_params})

    def build_params(self) -> YamlDocument:
        """Return the project's parameters.

        Raises:
            PipelineError: The recordings cannot give a valid task. The message has the remedy.
        """
        self._check_unusable_recordings()
        self._check_leakage()
        targets, negatives = self._set_objective()
        if self.inspection.sensor_profile.may_be_radians:
            raise PipelineError(
                "rotation rates are too low for degrees/s: add --units rad/s or --units deg/s"
            )
        sensor = self.inspection.sensor
        if self.inspection.objective_keys or isinstance(sensor, ChannelSensor):
            self._cut_into_blocks()
        manifest = self._assign_splits(targets, negatives)
        recordings = [recording for recording in manifest.recordings if recording.split != "test"]
        target_recordings = [recording for recording in recordings if recording.label in targets]
        self.params["sources"][USER_SOURCE]["layout"] = self.inspection.layout
        self._set_sensor(sensor)
        task, cutoff_hz = self.params["task"], sensor.rate_hz / 2
        if isinstance(sensor, Microphone) and self._classifies_audio:
            self._configure_audio(target_recordings, sensor)
            self._add_negatives(manifest, bool(negatives))
            cutoff_hz = task["model"].get("bandwidth_hz") or task["frontend"]["high_hz"]
        bandwidth_notes = check_bandwidth(
            self.inspection,
            self.root_directory,
            target_recordings,
            cutoff_hz=cutoff_hz,
            is_loss_accepted=self.sensor_rate_hz is not None,
        )
        if not self._classifies_audio:
            from pipeline.project.sensors.configuration import SensorConfigurator

            arguments = recordings, bool(self.sensor_rate_hz), self.params, self.notes
            configurator = SensorConfigurator(self.inspection, self.root_directory, *arguments)
            self._set_sensor(configurator.configure_task())
        self.notes += bandwidth_notes
        return self.params


def describe_objective(inspection: DatasetInspection) -> str:
    """Return sentences on what a task learns, if it is no classifier."""
    if column := inspection.objective_keys.get("target_column"):
        return f"The task is a regression of {column}."
    labels = ", ".join(inspection.objective_keys["normal"])
    note = f"The task detects anomalies, and learns only the recordings labeled {labels}."
    faults = sorted({r.kind for r in inspection.manifest.recordings if r.label == ANOMALY_LABEL})
    if faults:
        return f"{note} These are faults, which only the test uses: {', '.join(faults)}."
    return f"{note} Without recordings of faults, the test measures only false alarms."


def requires_file_groups(inspection: DatasetInspection) -> bool:
    """Return whether every target sound has too few named groups to split, but enough files."""
    if inspection.kind != "microphone" or inspection.objective_keys:
        return False
    groups_by_label, files_by_label = defaultdict(set), defaultdict(set)
    for recording in inspection.catalog.recordings:
        if not is_background_label(recording.label):
            groups_by_label[recording.label].add(recording.group)
            files_by_label[recording.label].add(recording.file)
    return not inspection.layout.get("group_by_file") and all(
        len(groups) < MIN_GROUP_COUNT <= len(files_by_label[label])
        for label, groups in groups_by_label.items()
    )
