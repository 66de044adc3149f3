"""The demo data has the documented layout, and its signals match their labels."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import soundfile
from espeakng_loader import get_data_path
from scipy.spatial.transform import Rotation

from pipeline.datasets.synthetic import birds, sources, speech

SCALE = 0.15


@pytest.fixture(scope="module")
def raw_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("raw")
    sources.generate_demo_sources(directory, scale=SCALE)
    return directory


def read_movements(raw_directory, label):
    for path in sorted(raw_directory.glob(f"movements/{label}/*")):
        table = np.loadtxt(path, delimiter=",", skiprows=1)
        yield table[:, 1:4], table[:, 4:]


@pytest.mark.parametrize(
    ("source", "pattern", "class_count", "duration_range_s"),
    [
        ("words", r"(?P<label>[a-z]+)/(?P<group>[a-z0-9]+)_nohash_\d+\.wav", 20, (1, 1)),
        ("speech", r"(?P<label>)(?P<group>[a-z0-9]+)/(?P=group)-\d+\.wav", 1, (4, 10)),
        ("noise", r"(?P<label>[a-z]+)/(?P<group>\d+)\.wav", 8, (5, 5)),
        ("calls", r"(?P<label>[a-z_]+)/(?P<group>[a-z0-9]+)_\d+\.wav", 7, (8, 12)),
        ("movements", r"(?P<label>[a-z]+)/(?P=label)\.(?P<group>\d{3})\.csv", 4, None),
    ],
)
def test_source_has_expected_layout_and_format(
    raw_directory, source, pattern, class_count, duration_range_s
):
    paths, groups = list((raw_directory / source).glob("*/*")), defaultdict(set)
    for path in paths:
        match = re.fullmatch(pattern, path.relative_to(raw_directory / source).as_posix())
        groups[match["label"]].add(match["group"])
        if duration_range_s:
            info = soundfile.info(path)
            assert (info.samplerate, info.channels, info.subtype) == (16_000, 1, "PCM_16")
            assert duration_range_s[0] <= info.duration <= duration_range_s[1]
            assert 0.005 < abs(soundfile.read(path)[0]).max() < 0.96
        else:
            header, *rows = path.read_text().splitlines()
            assert header == "timestamp,accX,accY,accZ,gyrX,gyrY,gyrZ"
            assert [int(row.split(",")[0]) for row in rows] == list(range(0, 10_000, 20))
    assert len(groups) == class_count
    assert min(map(len, groups.values())) >= 6
    assert len({path.read_bytes() for path in paths}) == len(paths)


@pytest.mark.parametrize("source", sources.GENERATORS)
def test_seed_determines_samples(source):
    def generate_first_samples(seed):
        recordings = sources.GENERATORS[source](np.random.default_rng(seed), SCALE)
        return b"".join(next(recordings)[1].tobytes() for _ in range(4))

    assert generate_first_samples(1) == generate_first_samples(1) != generate_first_samples(2)


def test_only_missing_sources_are_written(raw_directory, tmp_path):
    for source in sources.GENERATORS.keys() - {"movements"}:
        (tmp_path / source / "existing").mkdir(parents=True)
    sources.generate_demo_sources(tmp_path, scale=SCALE)
    assert not list(tmp_path.rglob("*.wav"))
    file = "movements/lift/lift.005.csv"
    assert (tmp_path / file).read_text() == (raw_directory / file).read_text()


def test_every_voice_variant_exists():
    """eSpeak falls back to its default voice, without an error, for a variant that it lacks."""
    variants = {path.name for path in Path(get_data_path(), "voices/!v").iterdir()}
    assert {voice.split("+")[1] for voice in speech.VOICE_BY_SPEAKER.values()} <= variants


def test_sentences_contain_no_keyword():
    rng = np.random.default_rng(0)
    text = " ".join(speech.generate_sentence(rng, 3) for _ in range(300))
    assert not re.search(r"yes|\bk?no|now", text)


def test_yes_has_more_high_frequency_power_than_no(raw_directory):
    def compute_high_frequency_fraction(path):
        power = abs(np.fft.rfft(soundfile.read(path)[0])) ** 2  # 1 Hz per bin
        return power[4000:].sum() / power.sum()

    yes, no = (
        [*map(compute_high_frequency_fraction, raw_directory.glob(f"words/{word}/*"))]
        for word in ("yes", "no")
    )
    assert np.median(yes) > 5 * np.median(no)


@pytest.mark.parametrize("species", birds.SPECIES)
def test_bird_spectral_peak_matches_pitch_contour(raw_directory, species):
    contour_hz = birds.SPECIES[species].contour_hz
    for path in raw_directory.glob(f"calls/{species}/*"):
        power = abs(np.fft.rfft(soundfile.read(path, frames=8 * 16_000)[0])) ** 2
        peak_hz = 300 + power[8 * 300 :].argmax() / 8
        assert 0.7 * min(contour_hz) < peak_hz < 1.2 * max(contour_hz)


def test_idle_measures_only_gravity_in_random_orientations(raw_directory):
    recordings = list(read_movements(raw_directory, "idle"))
    for acc, gyro in recordings:
        assert np.linalg.norm(acc, axis=1) == pytest.approx(9.81, abs=0.07)
        assert gyro.std(axis=0).max() < 0.1
    assert np.std([acc[0] for acc, _ in recordings], axis=0).min() > 2


@pytest.mark.parametrize(
    ("label", "min_vertical_fraction", "max_vertical_fraction"),
    [("lift", 0.9, 1), ("terrestrial", 0, 0.15), ("maritime", 0.3, 0.9)],
)
def test_integrated_gyroscope_recovers_world_motion(
    raw_directory, label, min_vertical_fraction, max_vertical_fraction
):
    for acc, gyro in read_movements(raw_directory, label):
        attitudes = [Rotation.identity()]
        for step in Rotation.from_rotvec(gyro[:-1] / 50, degrees=True):
            attitudes.append(attitudes[-1] * step)
        world_acc = Rotation.concatenate(attitudes).apply(acc)
        gravity = world_acc.mean(axis=0)
        assert np.linalg.norm(gravity) == pytest.approx(9.81, abs=0.3)
        vertical_acc = world_acc @ gravity / np.linalg.norm(gravity)
        vertical_fraction = vertical_acc.var() / world_acc.var(axis=0).sum()
        assert min_vertical_fraction < vertical_fraction < max_vertical_fraction
