"""quantization.json: the accuracy that int8 quantization costs."""

from pipeline.params.task import QuantizeParams
from pipeline.schemas.base import Record


class QuantizationMetrics(Record):
    """Balanced accuracies or R squared, on the validation split or on a fold's test split."""

    float_accuracy: float
    int8_accuracy: float

    @property
    def accuracy_drop(self) -> float:
        return self.float_accuracy - self.int8_accuracy

    def get_gate_failure(self, params: QuantizeParams) -> str | None:
        """Return a message if the drop exceeds `max_accuracy_drop`, and otherwise None."""
        if params.max_accuracy_drop is None or self.accuracy_drop <= params.max_accuracy_drop:
            return None
        return (
            f"int8 lowers accuracy by {self.accuracy_drop:.3f}, "
            f"but quantize.max_accuracy_drop is {params.max_accuracy_drop}"
        )
