"""verify.json: the parity checks and the gates that decide whether a model may be exported."""

from typing import Literal

from pydantic import Field

from pipeline.schemas.base import Record

FRONT_END_TOLERANCE = 2  # int8 steps of 0.19 dB; only full-scale pure tones need the second step


class ModelParity(Record):
    """The number of windows on which the generated C differs from the reference interpreter."""

    oracle: str  # the reference interpreter's name
    windows: int = 0  # that were compared
    host_differences: int = 0  # with the kernels that computed the metrics
    portable_differences: int = 0
    vector_differences: int = 0  # with the SIMD kernels


class Gate(Record):
    """The result of one gate, with its value and limit formatted for display."""

    key: str  # in the task's block of params.yaml
    title: str
    value: str
    limit: str
    is_enabled: bool = True
    failure: str | None = None  # the message, if the model is outside the limit

    @property
    def status(self) -> Literal["passed", "missed", "disabled"]:
        if not self.is_enabled:
            return "disabled"
        return "missed" if self.failure else "passed"


class Verification(Record):
    """The result of the verify stage."""

    subject: str  # the digest of the files that were verified
    model: ModelParity
    front_end_errors: dict[str, int]  # the largest, in int8 steps, by reference library and gain
    missed_gates: list[str]  # the failure messages of the enabled gates
    gates: list[Gate] = Field(default_factory=list)

    @property
    def parity_errors(self) -> list[str]:
        """Differences between the C runtime and its references, which always block the export."""
        errors = [
            f"the C front end differs from {reference} by {step_count} int8 steps, "
            f"expected at most {FRONT_END_TOLERANCE}"
            for reference, step_count in self.front_end_errors.items()
            if step_count > FRONT_END_TOLERANCE
        ]
        model = self.model
        if window_count := max(
            model.host_differences, model.portable_differences, model.vector_differences
        ):
            errors.append(f"the C model differs from {model.oracle} on {window_count} windows")
        return errors
