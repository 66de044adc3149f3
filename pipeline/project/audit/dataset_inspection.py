"""Infers a listed dataset's sensor, and audits its recordings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pipeline.datasets.audit.checks import audit_recordings
from pipeline.datasets.formats.file_discovery import SensorKind
from pipeline.datasets.objectives import label_objective
from pipeline.params.sensors import Sensor
from pipeline.params.sources import LayoutParams
from pipeline.params.task import DataParams
from pipeline.project.audit.goals import Goal
from pipeline.project.audit.layout_detection import DatasetListing, list_dataset
from pipeline.project.audit.sensor_detection import (
    SensorProfile,
    detect_channel_sensor,
    detect_sensor,
)
from pipeline.schemas.manifest import Audit, Manifest


@dataclass(frozen=True)
class DatasetInspection(DatasetListing):
    sensor_profile: SensorProfile
    manifest: Manifest
    audit: Audit

    @property
    def sensor(self) -> Sensor:
        return self.sensor_profile.sensor

    def change_layout(self, root_directory: Path, changes: dict[str, Any]) -> DatasetInspection:
        """Audit the recordings again, with changed keys of the layout that the listing ignores."""
        layout = self.layout | changes
        layouts = {self.source: LayoutParams(**layout)}
        manifest, audit = audit_recordings(self.catalog, root_directory, self.sensor, layouts)
        return replace(self, layout=layout, manifest=manifest, audit=audit)


def inspect_dataset(
    root_directory: Path,
    sensor_kind: SensorKind | None = None,
    layout_overrides: dict[str, Any] | None = None,
    expected_classes: Sequence[str] = (),
    sensor_rate_hz: int | None = None,
    goal: Goal | None = None,
) -> DatasetInspection:
    """List a directory as `list_dataset` does, infer its sensor, and audit its recordings.

    The recordings of anomaly detection and of regression get their task's classes.

    Args:
        sensor_rate_hz: Replaces the inferred sensor's rate.

    Raises:
        PipelineError: As `list_dataset`. With a `goal`, also if no task can use the sensor.
    """
    listing = list_dataset(root_directory, sensor_kind, layout_overrides, expected_classes, goal)
    catalog, layout = listing.catalog, LayoutParams(**listing.layout)
    if listing.objective_keys:
        data = DataParams.model_construct(**listing.objective_keys)
        catalog.recordings = label_objective(catalog.recordings, data, layout)
    if goal and goal.is_any_sensor and listing.kind == "imu":
        is_anomaly = listing.objective == "anomaly"
        profile = detect_channel_sensor(
            root_directory, catalog.recordings, layout, keeps_constants=is_anomaly
        )
    else:
        profile = detect_sensor(root_directory, catalog.recordings, listing.kind, layout)
    if profile.units:
        listing.layout["units"] = profile.units
    if sensor_rate_hz:
        profile = profile.change_rate(sensor_rate_hz)
    if goal:
        profile.require_board_sensor()
    layouts = {listing.source: LayoutParams(**listing.layout)}
    manifest, audit = audit_recordings(catalog, root_directory, profile.sensor, layouts)
    return DatasetInspection(
        **vars(listing), sensor_profile=profile, manifest=manifest, audit=audit
    )
