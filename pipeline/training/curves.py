"""Writes the learning curves after each epoch, so that they can be monitored during training."""

import os
import time
from pathlib import Path

from dvclive.live import Live

from pipeline.common.files import write_csv
from pipeline.training.loop import EpochMetrics

REPORT_INTERVAL_S = 10  # rendering DVCLive's report can take longer than an epoch


class _LiveWithoutRepository(Live):
    def _init_dvc(self) -> None:
        """Do not open the repository, which fails if it has no commit yet."""


class LearningCurves:
    """Logs metrics to a CSV file and to DVCLive, whose report is final after `epoch_count`."""

    def __init__(self, csv_path: Path, dvclive_directory: Path, epoch_count: int) -> None:
        # DVCLive posts to Studio whenever it finds a token, and has no argument to prevent that.
        os.environ["DVC_STUDIO_OFFLINE"] = "true"
        # The report is Markdown because the HTML one loads scripts from a CDN.
        self.live: Live = _LiveWithoutRepository(
            str(dvclive_directory), report="md", save_dvc_exp=False, dvcyaml=None
        )
        self.csv_path, self.epoch_count = csv_path, epoch_count
        self.last_report_s = time.monotonic()
        self.rows: list[list[float]] = []

    def add_epoch(self, metrics: EpochMetrics) -> None:
        self.rows.append([round(value, 4) for value in metrics])
        write_csv(self.csv_path, EpochMetrics._fields, self.rows)
        self.live.step = metrics.epoch
        for name, value in zip(EpochMetrics._fields[1:], self.rows[-1][1:], strict=True):
            self.live.log_metric(name, value)
        self.live.make_summary()
        elapsed_s = time.monotonic() - self.last_report_s
        if metrics.epoch == self.epoch_count or elapsed_s > REPORT_INTERVAL_S:
            self.live.make_report()
            self.last_report_s = time.monotonic()
