"""Cross-compiles a model's generated C for RV32 or Cortex-M4, and runs it in QEMU."""

import subprocess
from typing import NamedTuple

from pipeline.compiler.plan import Plan
from pipeline.compiler.reference_interpreter import ReferenceInterpreter
from pipeline.compiler.standalone import generate_standalone_sources
from pipeline.compiler.tflite_reader import read_tflite
from support.compiled_models import STRICT_CC
from support.graphs import generate_inputs
from support.paths import SUPPORT
from support.system_packages import require_program


class Chip(NamedTuple):
    compiler: str
    emulator: str
    packages: tuple[str, str]  # of the compiler and the emulator
    addresses: dict[str, int]


CHIPS = {
    "rv32": Chip(
        "riscv64-unknown-elf-gcc -march=rv32imac -mabi=ilp32",
        "qemu-system-riscv32 -M virt -bios none",
        ("gcc-riscv64-unknown-elf", "qemu-system-misc"),
        {"flash": 0x8000_0000, "ram": 0x8040_0000},
    ),
    "cortex-m4": Chip(
        "arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb",
        "qemu-system-arm -M mps2-an386",
        ("gcc-arm-none-eabi", "qemu-system-arm"),
        {"flash": 0, "ram": 0x2000_0000},
    ),
}
CFLAGS = " ".join([*STRICT_CC[1:], "-O2 --specs=picolibc.specs --oslib=semihost --crt0=semihost"])
DRIVER_PATH = SUPPORT / "chip_main.c"
EMULATOR_FLAGS = "-nographic -nic none -semihosting -icount shift=0 -kernel a.out"


def measure_instructions(chip_name, tflite, directory, stream=False, inputs=None, flags=()):
    """Assert that the outputs match the reference, and return the instructions of the last call.

    `inputs` are [call, value], and `flags` override the compiler's.
    """
    chip = CHIPS[chip_name]
    for command, package in zip((chip.compiler, chip.emulator), chip.packages, strict=True):
        require_program(package, command.split()[0])
    plan = Plan.from_graph(read_tflite(tflite), stream=stream)
    inputs = generate_inputs(plan.graph.input, 4) if inputs is None else inputs
    for name, text in generate_standalone_sources(plan, "sample").items():
        (directory / name).write_text(text)
    inputs.tofile(directory / "input.bin")
    symbols = chip.addresses | {"flash_size": 4 << 20, "ram_size": 4 << 20}
    linker_flags = [f"-Wl,--defsym=__{name}={value}" for name, value in symbols.items()]
    command = [*f"{chip.compiler} {CFLAGS}".split(), *flags, *linker_flags]
    subprocess.run([*command, DRIVER_PATH, "sample.c", "-I."], cwd=directory, check=True)
    result = subprocess.run(
        f"{chip.emulator} {EMULATOR_FLAGS}".split(),
        cwd=directory,
        check=True,
        timeout=60,
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    expected = ReferenceInterpreter(tflite).run_batch(inputs)
    assert (directory / "output.bin").read_bytes() == expected.tobytes()
    return int((result.stdout + result.stderr).split()[-1])
