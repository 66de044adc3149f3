"""Creates a project from recordings, phrases, text or presets, as `tinyml new` does."""

import re
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Unpack

from pipeline.common.errors import PipelineError
from pipeline.common.yaml_io import YamlDocument, load_yaml_document, set_dotted_keys
from pipeline.datasets.formats.file_discovery import SensorKind
from pipeline.project.audit.dataset_inspection import inspect_dataset
from pipeline.project.audit.goals import Goal
from pipeline.project.audit.layout_detection import (
    require_used_tables,
)
from pipeline.project.audit.report import format_report, require_any_usable_recording
from pipeline.project.audit.single_class import open_labeled_dataset
from pipeline.project.auto_config import (
    FILE_GROUPS_NOTE,
    TaskConfigurator,
    requires_file_groups,
)
from pipeline.project.bandwidth import require_valid_sensor_rate
from pipeline.project.keyword_config import build_keyword_params
from pipeline.project.layout_options import (
    TABLE_KEYS,
    LayoutOptions,
    build_layout_overrides,
    require_lists,
)
from pipeline.project.presets import (
    BACKBONE_PRESET_PATHS,
    LANGUAGE_PRESET_PATHS,
    REFERENCE_PRESET,
    SMALLEST_PRESET,
    SPECIES_PRESET,
    load_preset_params,
    rename_task,
)
from pipeline.project.repository import initialize_project
from pipeline.project.staging import require_empty_directory

# Keys of params.yaml, directories under data/, and prefixes in C.
RESERVED_NAMES = (
    "tasks languages backbones sources format_version blocks raw code downloads tinyml board build"
)


def _require_valid_task_name(task: str) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,31}", task) or task in RESERVED_NAMES.split():
        raise PipelineError(
            f"--task is {task!r}, expected up to 32 lower-case letters, digits and underscores, "
            f"starting with a letter, and none of {RESERVED_NAMES.replace(' ', ', ')}"
        )


def _build_preset_params(presets: Sequence[str], species: Sequence[str]) -> YamlDocument:
    if not species:
        return load_preset_params(presets)
    if other_presets := set(presets) - {SPECIES_PRESET, REFERENCE_PRESET}:
        raise PipelineError(f"--species needs the preset california, got {min(other_presets)}")
    names = {re.sub(r"\W+", "_", name.strip().lower()): name.strip() for name in species}
    changes = {"sources.xeno_canto.download.species": names, "birds.data.targets": list(names)}
    return set_dotted_keys(load_preset_params([*presets, SPECIES_PRESET]), changes)


def create_project(
    directory: str | Path,
    *,
    presets: Sequence[str] = (),
    species: Sequence[str] = (),
    say: Sequence[str] = (),
    audio: str | Path | None = None,
    motion: str | Path | None = None,
    sensor: str | Path | None = None,
    target: str | None = None,
    normal: Sequence[str] = (),
    text: str | Path | None = None,
    task: str | None = None,
    resplit: bool = False,
    sensor_rate_hz: int | None = None,
    **layout_options: Unpack[LayoutOptions],
) -> list[str]:
    """Create a project with its git repository, ready for `dvc repro`.

    The keyword arguments are the options of `tinyml new`. With none, it has the default tasks.
    If it fails or is interrupted, `directory` is unchanged.

    Args:
        directory: A new or empty directory.
        presets: Names of presets, such as `["hapt", "reference"]`. Only `smallest` may join
            `audio` or `say`, which then train from scratch.
        species: Names of birds to download from Xeno-canto.
        say: Keyword phrases to synthesize. `audio` may add real recordings of them.
        audio: A directory or zip file of labelled audio, which is copied into the project.
        motion: Likewise, of IMU recordings.
        sensor: Likewise, of tables of any channels, or of a machine's sound. With one class or
            no labels, the task detects anomalies.
        target: The column to predict by regression, in the recordings or in a table of files.
        normal: Glob patterns of the labels of normal operation, for anomaly detection. Any other
            label is a fault, which only the test uses.
        text: A directory of text, for a language model.
        task: The name of the project's only task.
        resplit: Whether to ignore the recordings' own split.
        sensor_rate_hz: The rate at which the board samples. Any bandwidth that the recordings
            lose at this rate is accepted.
        layout_options: As for `audit_dataset`. They are stored in params.yaml.

    Returns:
        Lines of text that explain what was found and chosen.

    Raises:
        PipelineError: The arguments conflict, or the data cannot give a valid task.
    """
    require_lists(presets=presets, species=species, say=say, normal=normal)
    directory, recordings = Path(directory), audio or motion or sensor
    allows_backbone = SMALLEST_PRESET not in presets
    if audio or say:
        presets = [preset for preset in presets if preset != SMALLEST_PRESET]
    if sum(map(bool, [audio or say, motion, sensor, presets or species])) > 1:
        raise PipelineError(
            "give only one of --audio, --motion, --sensor and --preset; --say may join --audio"
        )
    if (target or normal) and (say or not recordings or (target and normal)):
        raise PipelineError("give only one of --target and --normal, with recordings and no --say")
    if text and (recordings or say or species):
        raise PipelineError("--text trains a language model, which needs a separate project")
    overrides = build_layout_overrides(**layout_options)
    if resplit:
        overrides["split_rule"] = "resplit"
    if not (motion or sensor) and TABLE_KEYS & overrides.keys():
        raise PipelineError(
            "--rate-hz, --columns and --units describe tables, and need --motion or --sensor"
        )
    if overrides and not recordings:
        raise PipelineError(
            "options for labels, groups and splits need --audio, --motion or --sensor"
        )
    sensor_kind: SensorKind | None = "microphone" if audio else "imu"
    if sensor and not TABLE_KEYS & overrides.keys():
        sensor_kind = None  # the more frequent one
    goal = None if say else Goal(bool(sensor), target, normal)
    if sensor_rate_hz is not None:
        if say or not recordings:
            raise PipelineError(
                "--sensor-rate-hz needs --audio, --motion or --sensor, without --say"
            )
        require_valid_sensor_rate(
            sensor_rate_hz, "microphone" if audio else "imu" if motion else "channels"
        )
    require_empty_directory(directory)
    if (data := recordings or text) and directory.resolve().is_relative_to(Path(data).resolve()):
        raise PipelineError(f"{directory} is inside {data}, which must not change")
    if task is not None:
        _require_valid_task_name(task)
    if preset := min(BACKBONE_PRESET_PATHS.keys() & presets, default=None):
        if len(set(presets)) > 1 or species or text or task:
            raise PipelineError(f"the preset {preset} takes no other option")
        initialize_project(directory, load_yaml_document(BACKBONE_PRESET_PATHS[preset]))
        return []
    if text or LANGUAGE_PRESET_PATHS.keys() & presets:
        from pipeline.project.language import create_language_project

        return create_language_project(directory, presets, Path(text) if text else None, task)

    has_pattern = "label_pattern" in overrides
    dataset = open_labeled_dataset(Path(recordings), has_pattern) if recordings else nullcontext()
    with dataset as root_directory:
        inspection, notes = None, []
        if root_directory:
            labels = [re.sub(r"\W", "", phrase) for phrase in say]
            overrides["on_leakage"] = "drop"
            inspection = inspect_dataset(
                root_directory, sensor_kind, overrides, labels, sensor_rate_hz, goal
            )
            if sensor_rate_hz:
                require_valid_sensor_rate(sensor_rate_hz, inspection.sensor.kind)
            require_any_usable_recording(inspection.audit)
            require_used_tables(inspection)
            notes = [*format_report(inspection), ""]
        if say:
            params = build_keyword_params(list(say), inspection, notes, allows_backbone)
        elif inspection and root_directory:
            if requires_file_groups(inspection):
                inspection = inspection.change_layout(root_directory, {"group_by_file": True})
                notes.append(FILE_GROUPS_NOTE)
            configurator = TaskConfigurator(
                inspection, root_directory, sensor_rate_hz, notes, allows_backbone
            )
            params, task = (
                configurator.build_params(),
                task or ("sound" if audio else "motion" if motion else "sensor"),
            )
        else:
            params = _build_preset_params(presets, species)
        if task and len(params["tasks"]) > 1:
            names = ", ".join(params["tasks"])
            raise PipelineError(
                f"--task renames a project's only task, but it has several: {names}"
            )
        if task:
            rename_task(params, task)
        initialize_project(directory, params, inspection.label_directory if inspection else None)
    return notes
