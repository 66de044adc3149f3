"""Connects to the firmware: on a board's serial port, or built and run on the host."""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from serial import Serial
from serial.tools.list_ports import comports

from pipeline.common.errors import PipelineError
from pipeline.common.files import compute_cache_key
from pipeline.common.native_build import build_cached
from pipeline.common.paths import FIRMWARE_DIRECTORY
from pipeline.device.serial_protocol import REQUEST_TIMEOUT_S, SerialClient

ESPRESSIF_USB_VENDOR_ID = 0x303A
CACHE_DIRECTORY = Path("build/host")
SOURCE_PATTERNS = (
    *("host/Makefile", "host/common.mk"),
    *("host/**/*.[ch]", "main/**/*.[ch]", "components/**/*.[ch]"),
)


def _find_board_port() -> str:
    ports = [port.device for port in comports() if port.vid == ESPRESSIF_USB_VENDOR_ID]
    if len(ports) != 1:
        boards = f"{len(ports)} boards ({', '.join(ports)})" if ports else "no board"
        raise PipelineError(f"found {boards}, expected one: specify --port, or use --host")
    return ports[0]


def _build_host_firmware(task: str) -> Path:
    """Return the path of the executable, which is cached until a source file changes."""

    def run_make(build_directory: Path) -> Path:
        # The path is relative to firmware/host, because make cannot handle spaces in paths.
        relative_directory = Path("../..", CACHE_DIRECTORY, build_directory.name)
        variables = [f"TASK={task}", f"BUILD={relative_directory}", "CFLAGS=-O2"]
        command = ["make", "-sC", str(FIRMWARE_DIRECTORY / "host"), *variables]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            cause = result.stderr.partition("\n")[0]
            raise PipelineError(f"`make -C firmware/host TASK={task}` failed: {cause}")
        return build_directory / task

    paths = (path for glob in SOURCE_PATTERNS for path in sorted(FIRMWARE_DIRECTORY.glob(glob)))
    cached_path = CACHE_DIRECTORY / f"{task}-{compute_cache_key(task, paths)}"
    return build_cached(cached_path, run_make).resolve()


@dataclass(frozen=True)
class ConnectionSettings:
    """Which firmware to connect to. By default, it is the only Espressif board on USB."""

    port: str | None = None
    use_host: bool = False
    card_directory: Path | None = None  # the host firmware's SD card

    def __post_init__(self) -> None:
        if self.use_host and self.port:
            raise PipelineError(f"specify only one of --port and --host (--port is {self.port})")
        if self.card_directory and not self.use_host:
            raise PipelineError(f"--card {self.card_directory} requires --host")
        if self.card_directory and not self.card_directory.is_dir():
            raise PipelineError(f"--card {self.card_directory} is not a directory")

    @contextmanager
    def connect(self, task: str, host_arguments: Sequence[str] = ()) -> Iterator[SerialClient]:
        """Yield a client. With `use_host`, the firmware runs until the context exits.

        Args:
            task: The task to build the host firmware with.
            host_arguments: Further command-line arguments of the host firmware.
        """
        with ExitStack() as stack:
            if self.use_host:
                command = [str(_build_host_firmware(task)), "--serial", "--app=replay"]
                command += [f"--card={self.card_directory}"] if self.card_directory else []
                process = stack.enter_context(
                    subprocess.Popen([*command, *host_arguments], stdout=subprocess.PIPE, text=True)
                )
                stack.callback(process.terminate)
                assert process.stdout
                port_name = process.stdout.readline().strip()
            else:
                port_name = self.port or _find_board_port()
            port = Serial(port_name, timeout=0.05, write_timeout=REQUEST_TIMEOUT_S)
            yield SerialClient(stack.enter_context(port))
