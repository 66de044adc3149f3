"""Synthetic recordings of machines."""

import numpy as np

GRAVITY_M_S2 = 9.81


def generate_fan(rng, speed_hz, duration_s=30, imbalance=1, rate_hz=200):
    """Return acceleration [sample, 3] in m/s², with the rotation and the blade pass frequency."""
    phases = 2 * np.pi * speed_hz * rng.normal(1, 0.003) * np.arange(duration_s * rate_hz) / rate_hz
    rotation = imbalance * 0.2 * np.column_stack([np.sin(phases), np.cos(phases), 0 * phases])
    blades = 0.3 * np.sin(3 * phases)[:, None]
    return rotation + blades + rng.normal(0, 0.05, (len(phases), 3)) + [0, 0, GRAVITY_M_S2]


def write_table(path, header, values, rate_hz):
    """Write `values` after a column of times, and return the path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = np.column_stack([np.arange(len(values)) * 1000 / rate_hz, values])
    np.savetxt(path, rows, "%.9g", ",", header=f"time (ms),{header}", comments="")
    return path


def write_fan(path, values, rate_hz=200):
    return write_table(path, "acc_x (m/s2),acc_y (m/s2),acc_z (m/s2)", values, rate_hz)


def write_fans(directory, speeds_hz=(11, 17, 23), count=6, **options):
    rng = np.random.default_rng(list(directory.name.encode()))
    for index, speed_hz in enumerate(speeds_hz * count):
        values = generate_fan(rng, speed_hz, **options)
        write_fan(directory / f"{index}.csv", values, options.get("rate_hz", 200))
    return directory


def generate_gas_readings(rng, concentrations):
    """Return [sample, 2]: a resistance of about 50,000 ohms, and an unrelated humidity."""
    noise = rng.normal(0, 1, (len(concentrations), 2)) * [100, 2]
    return np.column_stack([60000 - 40 * concentrations, 45 + 0 * concentrations]) + noise
