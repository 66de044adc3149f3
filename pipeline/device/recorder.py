"""Stores the recordings that a board sends over the serial port, in place of an SD card.

firmware/main/protocol/clip_transfer.h specifies the requests.
"""

import re
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pipeline.common.errors import PipelineError
from pipeline.common.files import write_file
from pipeline.device.sd_card import get_local_path
from pipeline.device.serial_protocol import RequestRejectedError, SerialClient
from pipeline.schemas.device import RecordingSummary

POLL_INTERVAL_S = 0.02
MAX_RECORDING_BYTES = 4 << 20  # far more than a board's sample history holds
MAX_LABEL_BYTES = 100  # a card's path of 255 bytes contains the label twice
PATH_PATTERN = re.compile(r"recordings(/[^./\\:\0][^/\\:\0]*){3}\.(wav|csv)")
STATE_MESSAGES = {
    "idle": "idle: button 1 starts, button 2 selects a class, and Ctrl-C exits",
    "recording": "recording: button 1 stops, button 2 undoes, and Ctrl-C exits",
    "ended": "the signal has ended",
}


@dataclass(frozen=True)
class RecordingSettings:
    """What to record, and where to store it."""

    task: str
    label: str = ""  # the class to record at once; by default, the buttons select and start
    margin_db: int | None = None  # the onset threshold; by default, the board's present one
    max_count: int | None = None
    output_directory: Path | None = None  # stands for the card's root; by default, the project

    def __post_init__(self) -> None:
        if not self.label.isprintable() or len(self.label.encode()) > MAX_LABEL_BYTES:
            raise PipelineError(
                f"--class must be printable and at most {MAX_LABEL_BYTES} bytes: {self.label!r}"
            )


class SerialRecorder:
    """Runs the board's `record` application, and performs its file operations on this computer.

    A file is written only once it is complete and its checksum matches. No file is overwritten, and
    an undo deletes only a file that this recorder wrote.

    Args:
        report: Called with a line of text for each change of state, file and warning.
    """

    def __init__(
        self, client: SerialClient, settings: RecordingSettings, report: Callable[[str], None]
    ) -> None:
        self._client, self._settings, self._report = client, settings, report
        self._saved_paths = list[Path]()
        self._warnings = list[str]()

    def record_files(self) -> RecordingSummary:
        """Record until Ctrl-C, the end of the signal, or `max_count` files.

        Raises:
            PipelineError: The board or its sensor fails, or another file has a recording's name.
            OSError: The port is lost, or a file cannot be written.
        """
        self._attach()
        try:
            self._poll_jobs()
        except KeyboardInterrupt:
            while not self._is_complete() and self._run_job() not in STATE_MESSAGES:
                pass  # an interrupted transfer restarts
        self._client.send_request("detach")
        paths = [*map(str, self._saved_paths)]
        return RecordingSummary(
            recordings=len(paths), paths=paths, warnings=self._warnings, notes=[]
        )

    def _attach(self) -> None:
        settings = self._settings
        if settings.task not in (tasks := self._client.golden_checksums):
            raise PipelineError(f"the firmware has {', '.join(tasks)}, expected {settings.task}")
        try:
            request = f"record {settings.task} {settings.margin_db or 0} {settings.label.strip()}"
            self._client.send_request(request)
        except RequestRejectedError as error:
            if str(error).endswith("unknown request"):
                raise PipelineError(
                    "this firmware cannot record over the serial port: rebuild and flash it"
                ) from error
            raise

    def _is_complete(self) -> bool:
        return len(self._saved_paths) == self._settings.max_count

    def _poll_jobs(self) -> None:
        previous_kind = reported_state = ""
        while not self._is_complete() and previous_kind != "ended":
            kind = self._run_job()
            if kind == "idle" and previous_kind in ("save", "warning") and self._settings.label:
                self._attach()  # the board stops after each movement
                reported_state = ""
            elif kind in STATE_MESSAGES:
                if kind != reported_state:
                    self._report(STATE_MESSAGES[reported_state := kind])
                time.sleep(POLL_INTERVAL_S)
            previous_kind = kind

    def _run_job(self) -> str:
        """Perform the board's next job, if any, and return the first word of its description."""
        kind, _, argument = self._client.send_request("job").decode(errors="replace").partition(" ")
        if kind == "save":
            self._save_file(self._resolve_path(argument))
        elif kind == "delete":
            self._delete_file(self._resolve_path(argument))
        elif kind == "warning":
            self._add_warning(argument)
        elif kind not in STATE_MESSAGES:
            raise PipelineError(f"unknown job {kind[:40]!r}: rebuild and flash the firmware")
        return kind

    def _add_warning(self, text: str) -> None:
        self._warnings.append(text)
        self._report(f"warning: {text}")

    def _resolve_path(self, card_path: str) -> Path:
        if not PATH_PATTERN.fullmatch(card_path):
            raise PipelineError(
                f"invalid path from the board: {card_path!r}, expected recordings/TASK/CLASS/FILE"
            )
        directory = self._settings.output_directory
        return directory / card_path if directory else get_local_path(PurePosixPath(card_path))

    def _complete_job(self, error: str = "") -> None:
        # The board rejects this if the job has timed out, and then reports a warning of its own.
        with suppress(RequestRejectedError):
            self._client.send_request(f"done {error}")

    def _fetch_content(self) -> bytes | None:
        """Return the announced file, or None if it is corrupt."""
        content, crc = bytearray(), 0
        while len(content) < MAX_RECORDING_BYTES:
            response = self._client.send_request("chunk")
            content += (chunk := response[5:])
            crc = zlib.crc32(chunk, crc)
            if not chunk or response[1:5] != crc.to_bytes(4, "little"):
                break
            if not response[0]:
                return bytes(content)
        return None

    def _save_file(self, path: Path) -> None:
        try:
            content = self._fetch_content()
        except RequestRejectedError as error:
            self._add_warning(f"discarded the incomplete {path.name}: {error}")
            return
        if content is None:
            self._complete_job("the checksum differs")
            return
        if not path.exists():
            write_file(path, content)
        elif path.read_bytes() != content:
            self._complete_job("the file already exists")
            raise PipelineError(f"{path} already exists: move it, or restart the board")
        if path not in self._saved_paths:
            self._saved_paths.append(path)
            self._report(f"saved {path}")
        self._complete_job()

    def _delete_file(self, path: Path) -> None:
        if path not in self._saved_paths:
            self._complete_job("this run of the command did not save it")
            return
        path.unlink(missing_ok=True)
        self._saved_paths.remove(path)
        self._report(f"removed {path}")
        self._complete_job()
