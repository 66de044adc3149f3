"""The result of compiling a model, which `tinyml compile --json` prints."""

from pydantic import Field

from pipeline.schemas.base import Record


class LayerCost(Record):
    """One layer's share. Its RAM is its output and scratch memory, which later layers reuse."""

    name: str
    kernel: str
    macs: int
    ram_bytes: int
    flash_bytes: int
    s3_instructions: int


class CompiledModelCost(Record):
    """The memory and computation that a compiled model needs.

    Attributes:
        ram_bytes: The size of the model's state struct.
        flash_bytes: The size of its weights and tables, excluding code.
        macs: Multiply-accumulates per call, or per step if the model is streaming.
        s3_instructions: Estimated ESP32-S3 instructions per call or step.
        flash_read_bytes: Estimated reads of flash per call or step, if the cache starts empty.
        s3_milliseconds: Those reads' stalls, plus one cycle per instruction at 240 MHz.
        layers: The same for each layer, in order of execution.
    """

    ram_bytes: int
    flash_bytes: int
    macs: int
    s3_instructions: int
    flash_read_bytes: int
    s3_milliseconds: float
    layers: list[LayerCost] = Field(exclude=True, repr=False)
