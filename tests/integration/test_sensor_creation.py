"""What `tinyml new --sensor` infers from a directory."""

import numpy as np
import pytest
import soundfile

from pipeline.common.errors import PipelineError
from pipeline.params.task import load_params
from pipeline.project.creation import create_project
from support.machines import generate_fan, write_fan, write_fans, write_table


@pytest.fixture
def create(tmp_path):
    """A function that returns the task, the layout and the notes for tmp_path/data."""

    def create_task(kind="sensor", **options):
        notes = create_project(tmp_path / "project", **{kind: tmp_path / "data"}, **options)
        params = load_params(tmp_path / "project/params.yaml")
        return (
            params.get_task(params.tasks[0]),
            params.sources["recordings"].layout,
            " ".join(notes),
        )

    return create_task


def write_noise(directory, names, header="a,b", rate_hz=1, row_count=200):
    for index, name in enumerate(names):
        values = np.random.default_rng(index).normal(size=(row_count, header.count(",") + 1))
        write_table(directory / "data" / f"{name}.csv", header, values, rate_hz)


@pytest.mark.parametrize(
    ("templates", "options", "normal_labels"),
    [
        (["{}"], {}, ["normal"]),
        (["M1_Aug_OP1_{}", "M1_Feb_OP2_{}"], {}, ["normal"]),
        (["fan/{}"], {}, ["fan"]),
        (["normal/{}", "abnormal/{}"], {}, ["normal"]),
        (["train/good/{}", "test/good/{}", "test/chatter/{}"], {}, ["good"]),
        (["OP1/good/{}", "OP1/bad/{}", "OP2/good/{}"], {"normal": ["good"]}, ["good"]),
        (["slow/{}", "fast/{}", "broken/{}"], {"normal": ["*"]}, ["fast", "slow"]),
        (["slow/{}", "fast/{}"], {}, []),
        (["idle_{}", "pumping_{}"], {}, []),
    ],
)
def test_labels_select_the_objective(tmp_path, create, templates, options, normal_labels):
    write_noise(tmp_path, [name.format(index) for name in templates for index in range(6)])
    task, layout, _ = create(**options)
    assert (task.data.normal, bool(task.data.targets)) == (normal_labels, not normal_labels)
    assert layout.block_s is None


def test_flag_column_gives_faults_and_annotations_are_no_channels(tmp_path, create):
    for index in range(6):
        values = np.random.default_rng(index).normal(50, 1, (300, 1))
        extras = np.arange(300), np.full(300, index), np.arange(300) > 200, np.arange(300) == 200
        header = "flow (l/min),cycle,unit,anomaly,changepoint"
        write_table(tmp_path / f"data/{index}.csv", header, np.column_stack([values, *extras]), 1)
    task, _, notes = create()
    (channel,) = task.data.sensor.channels
    assert (channel.name, channel.unit, round(channel.offset)) == ("flow (l/min)", "l/min", 50)
    assert task.data.normal == ["0"]
    assert "cycle (a counter)" in notes


def test_target_is_no_channel_in_any_spelling_and_text_is_reported(tmp_path, create):
    rng = np.random.default_rng(0)
    for index in range(6):
        rows = (f'{i},{rng.normal()},"1,{i:03}.5",{i % 7 + index}' for i in range(100))
        header = f"time (s),a,rpm,{'LIFE' if index else 'life'} (h)"
        (tmp_path / "data").mkdir(exist_ok=True)
        (tmp_path / f"data/{index}.csv").write_text("\n".join([header, *rows]))
    task, _, notes = create(target="life")
    assert [channel.name for channel in task.data.sensor.channels] == ["a"]
    assert "rpm (not plain numbers)" in notes


def test_regimes_with_one_session_each_are_cut_into_blocks(tmp_path, create):
    write_fans(tmp_path / "data", speeds_hz=(7, 11, 15, 19, 23, 29), count=1, duration_s=100)
    _, layout, notes = create()
    assert 16 <= layout.block_s < 20
    assert "too few sessions" in notes


def test_drifting_channel_gets_a_wide_knee(tmp_path, create):
    values = np.random.default_rng(0).normal(0, 0.1, (400, 2)) + np.outer(range(400), [0.01, 0])
    write_table(tmp_path / "data/1.csv", "temperature,current", values, 1)
    task, _, notes = create()
    assert task.frontend.knees[0] > 40 > 0.2 > task.frontend.knees[1]
    assert "is an anomaly: temperature." in notes


def test_probe_selects_vibration_for_classes_that_differ_in_frequency(tmp_path, create):
    rng = np.random.default_rng(0)
    for label, speed_hz in {"low": 21, "high": 26}.items():
        for index in range(6):
            write_fan(
                tmp_path / f"data/{label}/{index}.csv",
                generate_fan(rng, speed_hz, 10, 1, 2000),
                2000,
            )
    task, _, notes = create("motion")
    assert (task.frontend.kind, task.data.sensor.rate_hz in (416, 833, 1666)) == ("vibration", True)
    assert "with gravity at 200 Hz" in notes


@pytest.mark.parametrize("kind", ["sensor", "audio"])
def test_normal_sound_gives_anomaly_detection(tmp_path, create, kind):
    (tmp_path / "data/normal").mkdir(parents=True)
    for index in range(6):
        noise = np.random.default_rng(index).normal(0, 0.05, 10 * 16000)
        soundfile.write(tmp_path / f"data/normal/{index}.wav", noise, 16000)
    task, _, _ = create(kind)
    assert (task.data.sensor.kind, task.frontend.kind) == ("microphone", "vibration")
    assert (task.data.objective, list(task.data.sources)) == ("anomaly", ["recordings"])


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ({"header": ",".join(f"c{i}" for i in range(33))}, {}, "33 channels, expected at most 32"),
        ({"rate_hz": 0.1}, {}, "0.1 Hz, expected 1 to 32000"),
        ({"rate_hz": 48000}, {}, "48000 Hz, expected 1 to 32000"),
        ({"row_count": 2}, {}, "too short"),
        ({"header": "a,${b}"}, {}, "cannot contain"),
        ({}, {"target": "c"}, "--target is 'c', but no table has that column"),
        ({"header": "a"}, {"target": "a"}, "expected a column of numbers"),
        ({}, {"normal": ["idle"]}, "matches none of the labels"),
        ({}, {"normal": ["*"], "target": "a"}, "only one of --target and --normal"),
    ],
)
def test_invalid_input_is_refused_with_its_cause(tmp_path, create, table, options, message):
    write_noise(tmp_path, range(6), **table)
    with pytest.raises(PipelineError, match=message):
        create(**options)
    assert not (tmp_path / "project").exists()
