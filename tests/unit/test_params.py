import shutil

import pytest

from pipeline.common.errors import PipelineError
from pipeline.common.paths import PARAMS_PATH
from pipeline.params.task import load_params
from support.projects import edit_params_file


@pytest.fixture
def params(tmp_path):
    return shutil.copy(PARAMS_PATH, tmp_path / PARAMS_PATH)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kws.train.epoch": 3}, "kws.train: unknown key 'epoch'; did you mean 'epochs'"),
        ({"kws.train.epochs": 0}, "kws.train.epochs: Input should be greater than 0"),
        ({"kws.train.learning_rate": float("nan")}, "kws.train.learning_rate"),
        ({"kws.frontend.high_hz": 9000}, "high_hz <= 8000"),
        ({"kws.frontend.hop_ms": 40}, "frontend.hop_ms is 40, expected at most"),
        ({"kws.data.targets": ["yes", "Yes"]}, "duplicate: 'Yes'"),
        ({"motion.data.targets": ["idle"]}, "2 to 64 classes"),
        ({"motion.data.targets": ["idle", "anomaly"]}, "'anomaly' is reserved"),
        ({"kws.calibrate.anomaly_rate": 0.01}, "cannot follow a mel front end"),
        ({"kws.train.negative_sampling_weights": {"speech": 1}}, "names ['speech']"),
        ({"kws.model": {"kind": "conv1d"}}, "conv1d model cannot follow a mel front end"),
        ({"kws.calibrate.votes": [3, 2]}, "votes is [3, 2]"),
        (
            {"motion.train.augment.synthetic_negative_probability": 0.1},
            "needs a source with a negative_class",
        ),
        ({"tasks": ["birds", "birds"]}, "tasks must be unique; duplicate: 'birds'"),
        ({"tasks": ["frogs"]}, "'frogs', which has no block"),
        ({"birds.data.sources.ponds": {"windows": "every"}}, "['ponds'], which `sources` lacks"),
        ({"format_version": 4}, "format_version is 4, expected 3"),
        ({"format_version": 2}, "run `tinyml upgrade`"),
        ({"kws.model.taps": 3}, "unknown key 'taps'"),
        ({"kws.verify.parity_windows": 0}, "kws.verify.parity_windows"),
    ],
)
def test_invalid_parameter_is_named(params, changes, message):
    edit_params_file(params, changes)
    with pytest.raises(PipelineError) as error:
        load_params(params)
    assert message in str(error.value)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace('"yes"', "yes").replace('"no"', "no").encode(),
        lambda text: text.replace("learning_rate: 0.01", "learning_rate: 1e-2").encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
    ],
    ids=["bare yes and no", "exponent", "Notepad", "UTF-16"],
)
def test_equivalent_spellings_and_encodings_load_identically(params, edit):
    params.write_bytes(edit(params.read_text("utf-8")))
    assert load_params(params) == load_params()


@pytest.mark.parametrize(("text", "message"), [("a: [1\nb: 2", "line 2"), ("", "expected keys")])
def test_invalid_yaml_is_rejected(params, text, message):
    params.write_text(text)
    with pytest.raises(PipelineError, match=message):
        load_params(params)
