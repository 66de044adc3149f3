"""A private PulseAudio server whose input devices are named pipes, and `tinyml detect` on it."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

from support.host_camera import TIMEOUT_S, wait_until
from support.paths import ROOT
from support.system_packages import require_program

DETECT_COMMAND = sys.executable, "-m", "pipeline.cli", "detect"
BLOCK_DURATION_S = 0.02


class AudioServer:
    """Runs inside a `with` block. A process with its `environment` can reach no real device."""

    def __init__(self, directory):
        self.directory, self.socket_path = directory, directory / "socket"
        (directory / "alsa.conf").touch()
        self.environment = os.environ | {
            "HOME": str(directory),
            "XDG_CONFIG_HOME": str(directory),
            "XDG_RUNTIME_DIR": str(directory),
            "DBUS_SESSION_BUS_ADDRESS": f"unix:path={directory}/absent",
            "PULSE_SERVER": f"unix:{self.socket_path}",
            "ALSA_CONFIG_PATH": str(directory / "alsa.conf"),
            "JACK_DEFAULT_SERVER": directory.name,
            "JACK_NO_START_SERVER": "1",
            "TERM": "xterm",
        }

    def __enter__(self):
        command = [require_program("pulseaudio"), "-n", "--exit-idle-time=-1", "--disable-shm"]
        command += ["--realtime=no", "--high-priority=no", "--log-level=error"]
        command += ["--load", f"module-native-protocol-unix socket={self.socket_path}"]
        self.process = subprocess.Popen(command, env=self.environment)
        wait_until(self.socket_path.exists)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def run_pactl(self, *arguments):
        command = [require_program("pulseaudio-utils", "pactl"), *arguments]
        return subprocess.check_output(command, env=self.environment, text=True, timeout=TIMEOUT_S)

    def add_microphone(self, name, rate_hz=16000, channel_count=1):
        return VirtualMicrophone(self, name, rate_hz, channel_count)

    def run_detect(self, *arguments):
        options = {"capture_output": True, "text": True, "timeout": 10 * TIMEOUT_S}
        return subprocess.run([*DETECT_COMMAND, *arguments], env=self.environment, **options)

    @contextmanager
    def start_detect(self, *arguments, stdout=None):
        """Yield `tinyml detect --microphone` once it captures."""
        output_path, log_path = self.directory / "stdout", self.directory / "stderr"
        with output_path.open("w") as output, log_path.open("w") as log:
            process = subprocess.Popen(
                [*DETECT_COMMAND, *arguments, "--microphone"],
                cwd=ROOT,
                env=self.environment,
                stdout=stdout or output,
                stderr=log,
            )
        try:
            wait_until(lambda: "Listening" in log_path.read_text() or process.poll() is not None)
            assert process.poll() is None, log_path.read_text()
            yield LiveDetector(process, output_path, log_path)
        finally:
            process.kill()
            process.wait()


class VirtualMicrophone:
    """Delivers exactly the samples that `play_samples` writes, and nothing in between."""

    def __init__(self, server, name, rate_hz, channel_count):
        self.server, self.rate_hz, self.pipe_path = server, rate_hz, server.directory / name
        self.module_index = server.run_pactl(
            "load-module",
            "module-pipe-source",
            f"file={self.pipe_path} format=s16le rate={rate_hz} channels={channel_count}",
            f"source_name={name} source_properties=device.description={name}",
        ).strip()

    def play_samples(self, samples, speed=1):
        """Write int16 `samples` [time] or [time, channel], at `speed` times real time."""
        block_length, start_s = round(BLOCK_DURATION_S * self.rate_hz), time.monotonic()
        with self.pipe_path.open("wb", buffering=0) as pipe:
            for offset in range(0, len(samples), block_length):
                delay_s = start_s + offset / self.rate_hz / speed - time.monotonic()
                time.sleep(max(delay_s, BLOCK_DURATION_S / 4))  # A burst would overrun the client.
                pipe.write(samples[offset : offset + block_length].tobytes())

    def unplug(self):
        self.server.run_pactl("unload-module", self.module_index)


class LiveDetector:
    def __init__(self, process, output_path, log_path):
        self.process = process
        self.read_output, self.read_log = output_path.read_text, log_path.read_text

    def read_records(self, record_type):
        """Return the complete JSON lines of one type, without that key."""
        records = map(json.loads, self.read_output().split("\n")[:-1])
        return [record for record in records if record.pop("type") == record_type]

    def stop(self, signal_number=signal.SIGINT):
        self.process.send_signal(signal_number)
        assert self.process.wait(TIMEOUT_S) == 0, self.read_log()
