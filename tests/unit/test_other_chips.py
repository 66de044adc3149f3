"""Checks whole models on RV32 and Cortex-M4 in QEMU, and counts their instructions."""

import pytest

from pipeline.compiler.tflite import write_tflite
from pipeline.compiler.tflite_reader import read_tflite
from support.chips import CHIPS, measure_instructions
from support.compiled_models import THIRD_PARTY_DIRECTORY, requires_third_party_models
from support.graphs import GraphBuilder, create_random_graph

# Instructions with Debian 12's GCC 12.2: of the separable model, and of a streaming one.
BASELINE_COUNTS = {"rv32": (4_672_844, 13_433_431), "cortex-m4": (2_733_360, 7_442_680)}
MAX_KWS_INSTRUCTIONS_PER_MAC = {"rv32": 3.3, "cortex-m4": 1.95}
MAX_REGRESSION_RATIO = 1.05
each_chip = pytest.mark.parametrize("chip", CHIPS)


def create_separable_model():
    """Return a model with the same layer types as kws_ref_model, but half as many layers."""
    builder = GraphBuilder(1, (1, 49, 10, 1))
    fields = {"dilations": (1, 1), "same_padding": True, "activation": "RELU"}
    builder.add_convolution(64, kernel_size=(10, 4), strides=(2, 2), **fields)
    for _ in range(2):
        builder.add_filter("DEPTHWISE_CONV_2D", (1, 3, 3, 64), 64, kernel_size=(3, 3), **fields)
        builder.add_filter("CONV_2D", (64, 1, 1, 64), 64, **fields)
    return write_tflite(builder.graph)


@each_chip
@pytest.mark.parametrize("seed", range(5, 60, 6))
def test_random_graph_matches_reference(chip, tmp_path, seed):
    assert measure_instructions(chip, write_tflite(create_random_graph(seed)), tmp_path) > 0


@pytest.mark.parametrize(
    ("chip", "flags"),
    [
        ("rv32", "-O0"),
        ("rv32", "-Os"),
        ("cortex-m4", "-O0"),
        ("cortex-m4", "-Os -fno-omit-frame-pointer"),
        ("cortex-m4", "-O3"),
        ("cortex-m4", "-mcpu=cortex-m0"),
    ],
)
def test_other_compiler_flags_give_the_same_outputs(chip, tmp_path, flags):
    assert measure_instructions(chip, create_separable_model(), tmp_path, flags=flags.split()) > 0


@each_chip
def test_instruction_counts_do_not_regress(chip, tmp_path):
    counts = [measure_instructions(chip, create_separable_model(), tmp_path)]
    streaming_model = write_tflite(create_random_graph(107, stream=True))
    counts.append(measure_instructions(chip, streaming_model, tmp_path, stream=True))
    for count, baseline in zip(counts, BASELINE_COUNTS[chip], strict=True):
        assert baseline / 2 < count < MAX_REGRESSION_RATIO * baseline, counts


@each_chip
@requires_third_party_models
def test_kws_model_stays_within_its_instructions_per_mac(chip, tmp_path):
    tflite = (THIRD_PARTY_DIRECTORY / "kws_ref_model.tflite").read_bytes()
    per_mac = measure_instructions(chip, tflite, tmp_path) / read_tflite(tflite).mac_count
    print(f"{chip}: {per_mac:.2f} instructions per MAC")
    assert per_mac <= MAX_KWS_INSTRUCTIONS_PER_MAC[chip]
