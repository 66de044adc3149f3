"""The `verify` block for tests that deliberately train a poor model."""

from pipeline.params.task import VerifyParams

NO_GATES = {key: False for key in VerifyParams.model_fields if key.startswith("require_")}
