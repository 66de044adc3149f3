"""Whether a model's weights are in RAM or in flash, and what reading them from flash costs."""

import pytest

from pipeline.common.errors import PipelineError
from pipeline.compiler.cost import estimate_flash_read_bytes
from pipeline.compiler.plan import Plan
from pipeline.evaluation.budget import require_within_budget
from pipeline.params.architecture import StreamingModelParams
from pipeline.params.task import BoardParams
from pipeline.runtime.bundle import Bundle
from pipeline.schemas.metrics import DeviceCost
from support.bundles import MICROPHONE, create_corpus, load_scratch_task
from support.graphs import GraphBuilder


def test_only_small_model_is_marked_for_ram(monkeypatch):
    assert "TINYML_HOT" in Bundle.load("motion").generate_sources()["model_weights.h"]
    monkeypatch.setattr("pipeline.runtime.bundle.MAX_RAM_MODEL_BYTES", {"imu": 1000})
    sources = Bundle.load("motion").generate_sources()
    assert "TINYML_HOT" not in sources["model_weights.h"]


@pytest.mark.parametrize(
    ("depth", "channel_count", "pass_count"),
    [(64, 64, 1), (256, 256, 1), (2048, 16, 10)],  # cached; cached in slices; read at each position
)
def test_weights_are_read_again_unless_they_fit_the_cache(depth, channel_count, pass_count):
    builder = GraphBuilder(0, (1, 5, 2, depth))
    window = {"kernel_size": (1, 1), "strides": (1, 1), "dilations": (1, 1)}
    builder.add_convolution(channel_count, **window, same_padding=False, activation="NONE")
    plan = Plan.from_graph(builder.graph, stream=False)
    assert 0.8 < estimate_flash_read_bytes(plan) / (pass_count * plan.flash_bytes) < 1.4


def test_budget_limits_flash_reads(monkeypatch):
    task = load_scratch_task()
    model = {"kind": "streaming", "channels": 128, "downsample_layer_count": 1, "blocks": 4}
    task = task.model_copy(
        update={
            "model": StreamingModelParams(**model, kernel_size=3),
            "board": BoardParams(ram_bytes=1 << 16, flash_bytes=1 << 19),
        }
    )
    index = create_corpus(MICROPHONE, []).index
    cost = require_within_budget("trial", task, index)
    assert cost.flash_read_bytes_per_second == pytest.approx(25 * cost.flash_bytes, rel=0.1)
    monkeypatch.setattr("pipeline.evaluation.budget.MAX_READ_BYTES_PER_SECOND", 2_000_000)
    with pytest.raises(PipelineError, match="per second from flash, expected at most 2,000,000"):
        require_within_budget("trial", task, index)


def test_stored_cost_without_flash_reads_opens():
    stored = '{"ram_bytes": 1, "flash_bytes": 2, "instructions_per_second": 3}'
    assert DeviceCost.model_validate_json(stored).flash_read_bytes_per_second is None
