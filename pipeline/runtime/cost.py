"""The cost of a task on the ESP32-S3. Sizes are exact, and rates are modeled.

The constants were fitted to an emulator's instruction counts, for GCC 13.3 at -O2, with the SIMD
kernels and aligned input samples. Those of the levels and vibration front ends, except for their
FFT of 128 points or more, are estimated from the source.
"""

import math

from pipeline.compiler.cost import estimate_flash_read_bytes, estimate_instructions
from pipeline.compiler.flash_reads import CYCLES_PER_SECOND, estimate_seconds
from pipeline.runtime.bindings import Runtime
from pipeline.runtime.bundle import Bundle
from pipeline.runtime.frontend_tables import LANE_COUNT, MIN_SIMD_FFT_SIZE, build_table_layout
from pipeline.schemas.interface import (
    FilterbankTables,
    FrontendTables,
    GravityTables,
    LevelsTables,
    MelTables,
    SpectralTables,
    SpectrogramTables,
    VibrationTables,
)
from pipeline.schemas.metrics import DeviceCost

# By FFT size, the instructions to copy, window and transform one frame.
SPECTRUM_INSTRUCTIONS = {32: 2400, 64: 5300, 128: 11500, 256: 5110, 512: 9670, 1024: 21000}


def _estimate_filterbank_instructions(tables: FilterbankTables) -> float:
    fft_size, band_count = len(tables.window), len(tables.first_bin)
    spectrum = SPECTRUM_INSTRUCTIONS[fft_size]
    group_count = build_table_layout(tables).arrays["gains"].values.size / LANE_COUNT
    if fft_size < MIN_SIMD_FFT_SIZE:
        return spectrum + 70 * group_count + 21 * len(tables.weights) + 60 * band_count
    return spectrum + 16 * group_count + 41.5 * band_count


def _estimate_frontend_instructions(tables: FrontendTables) -> float:
    """Return the instructions per column, including those of tinyml_listen."""
    match tables:
        case MelTables():
            normalization = len(tables.first_bin) * (12 if tables.peak_fall else 15)
            return _estimate_filterbank_instructions(tables) + normalization
        case SpectrogramTables():
            normalization = 14 * len(tables.first_bin) + 36 * tables.width
            dct = 13 * len(tables.cosines) + 20 * tables.width * bool(tables.cosines)
            per_frame = _estimate_filterbank_instructions(tables) + normalization + dct
            padded_frame_count = 2 * math.ceil(tables.overhang / tables.hop)
            return tables.frames * per_frame + 9 * len(tables.window) * padded_frame_count
        case SpectralTables():
            frame_count = 2 * tables.samples // tables.fft - 1
            spectra = 78 * frame_count * tables.fft * math.log2(tables.fft)
            return 10200 + 1213 * tables.samples + 148 * tables.fft + spectra
        case GravityTables():
            return 1160 if tables.posture else 840
        case LevelsTables():
            return 150 + tables.channel_count * (70 + 6 * tables.frame_length)
        case VibrationTables():
            filterbanks = tables.filterbank, tables.envelope
            spectra = sum(_estimate_filterbank_instructions(item) for item in filterbanks)
            feature_count = sum(len(item.first_bin) for item in filterbanks)
            per_channel = 300 + spectra + 40 * tables.frame_length + 14 * feature_count
            return tables.channel_count * per_channel


def _estimate_anomaly_instructions(bundle: Bundle) -> float:
    """Return the instructions per step for the anomaly features, and for any distance."""
    plan, anomaly, feature_count = (
        bundle.plan,
        bundle.decision.anomaly,
        bundle.anomaly_feature_count,
    )
    if not feature_count:
        return 0
    has_window = bundle.anomaly_source != "outputs"
    window_update = 110 + plan.stride * (46 + 16.4 * feature_count) if has_window else 0
    extraction = 8 * feature_count + window_update
    if not anomaly:
        return extraction
    mahalanobis = feature_count * (28 + 11 * (feature_count + 1) / 2)
    euclidean = 37 + 21 * feature_count
    per_cluster = mahalanobis if anomaly.whiteners else euclidean
    return extraction + 100 + len(anomaly.centres) * per_cluster


def count_table_bytes(tables: FrontendTables) -> int:
    """Return the size of the arrays in frontend_tables.h."""
    return sum(array.values.nbytes for array in build_table_layout(tables).arrays.values())


def _estimate_step_instructions(bundle: Bundle) -> float:
    return (
        _estimate_frontend_instructions(bundle.interface.tables) * bundle.plan.stride
        + estimate_instructions(bundle.plan)
        + _estimate_anomaly_instructions(bundle)
    )


def _estimate_step_read_bytes(bundle: Bundle) -> int:
    return estimate_flash_read_bytes(bundle.plan) if bundle.stays_in_flash else 0


def estimate_step_cost(bundle: Bundle) -> tuple[int, int]:
    """Return the instructions of one step, and the cycles for which its flash reads stall."""
    stall_seconds = estimate_seconds(0, _estimate_step_read_bytes(bundle))
    return round(_estimate_step_instructions(bundle)), round(stall_seconds * CYCLES_PER_SECOND)


def estimate_device_cost(bundle: Bundle, runtime: Runtime) -> DeviceCost:
    """Return the detector's cost. RAM is its whole state; flash is weights and tables, not code."""
    plan, tables, anomaly = bundle.plan, bundle.interface.tables, bundle.decision.anomaly
    instructions_per_step = _estimate_step_instructions(bundle)
    anomaly_bytes = 2 * sum(map(len, anomaly.pack_tables().values())) if anomaly else 0
    flash_read_bytes = _estimate_step_read_bytes(bundle)
    return DeviceCost(
        ram_bytes=runtime.state_bytes,
        flash_bytes=plan.flash_bytes + count_table_bytes(tables) + anomaly_bytes,
        instructions_per_second=int(round(instructions_per_step / bundle.step_s, -3)),
        flash_read_bytes_per_second=int(round(flash_read_bytes / bundle.step_s, -3)),
    )
