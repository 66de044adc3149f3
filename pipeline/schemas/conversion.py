"""What `tinyml compile` reports about a model that it converted or quantized."""

from pipeline.schemas.base import Record
from pipeline.schemas.compiler import CompiledModelCost


class InputRange(Record):
    """The extremes of one input in the calibration samples."""

    name: str
    min: float
    max: float


class OutputError(Record):
    """How one output of the quantized model differs from that of the float32 model.

    Attributes:
        top1_agreement: The fraction of samples whose largest value has the same index. It is None
            unless the output is a vector of several values.
        rms_error: The root mean square of the differences, in the output's real units.
        max_error: The largest absolute difference.
        float_rms: The root mean square of the float32 output, for comparison.
    """

    name: str
    top1_agreement: float | None = None
    rms_error: float
    max_error: float
    float_rms: float


class QuantizationReport(Record):
    """The cost of quantization, on the calibration samples.

    Attributes:
        inputs, outputs: In the order of the C function's arguments.
        float_operators: The kinds of the operators that still compute in float32.
    """

    sample_count: int
    inputs: list[InputRange]
    outputs: list[OutputError]
    float_operators: list[str]


class CompilationResult(CompiledModelCost):
    """A compiled model's cost, and what preceded its compilation.

    Attributes:
        tflite_path: The converted or quantized model, or None if the input needed neither step.
        quantization: None if there was no calibration data.
    """

    tflite_path: str | None = None
    quantization: QuantizationReport | None = None
