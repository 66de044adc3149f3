"""Reads UCI's HAPT dataset: long sessions in pairs of text files, and one table of labels."""

import re
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.common.errors import PipelineError

RATE_HZ = 50
SESSION_FILE_NAME = re.compile(r"acc_exp\d+_user\d+\.txt")
HEADINGS = [*map("acc{} (g)".format, "XYZ"), *map("gyr{} (rad/s)".format, "XYZ")]
TEST_SUBJECTS = {2, 4, 9, 10, 12, 13, 18, 20, 24}


class ActivitySegment(NamedTuple):
    file: PurePosixPath
    activity: str
    subject: int
    span_s: tuple[float, float]


def _read_matrix(path: Path, column_count: int) -> NDArray[np.float64]:
    try:
        return np.loadtxt(path, usecols=range(column_count), ndmin=2, encoding="utf-8-sig")
    except ValueError as error:
        raise PipelineError(f"{path.name}: {error}") from error


def read_activity_segments(directory: Path) -> list[ActivitySegment]:
    """Return the segments in labels.txt, whose row ranges start at 1 and are inclusive."""
    text = (directory / "activity_labels.txt").read_text("utf-8-sig")
    activities = {int(number): name.lower() for number, name in re.findall(r"(\d+)\s+(\w+)", text)}
    rows = _read_matrix(directory / "RawData/labels.txt", 5).astype(int).tolist()
    return [
        ActivitySegment(
            PurePosixPath(f"RawData/acc_exp{session:02}_user{subject:02}.txt"),
            activities.get(activity, str(activity)),
            subject,
            ((first_row - 1) / RATE_HZ, last_row / RATE_HZ),
        )
        for session, subject, activity, first_row, last_row in rows
    ]


@lru_cache(8)  # each session has many segments
def read_session(acc_path: Path) -> NDArray[np.float64]:
    """Return [row, 6], under HEADINGS."""
    gyro_path = acc_path.with_name(acc_path.name.replace("acc", "gyro"))
    acc, gyro = _read_matrix(acc_path, 3), _read_matrix(gyro_path, 3)
    if len(acc) != len(gyro):
        raise PipelineError(f"has {len(acc)} rows, expected {len(gyro)} as in {gyro_path.name}")
    return np.hstack([acc, gyro])
