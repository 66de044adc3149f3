"""The backbone's network and file, and the classifier that is built on it."""

import shutil

import huggingface_hub
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pipeline.common.errors import PipelineError
from pipeline.common.files import hash_file
from pipeline.common.paths import BUNDLED_BACKBONE_DIRECTORY
from pipeline.experiments.search_space import apply_changes
from pipeline.networks.backbone_files import load_backbone
from pipeline.networks.classifier import Classifier
from pipeline.networks.speech_backbone import STRIDE, SpeechBackbone
from pipeline.params.architecture import BackboneReference, SpeechBackboneParams
from support.bundles import MICROPHONE, create_corpus, load_transfer_task

BUNDLED_PATH = BUNDLED_BACKBONE_DIRECTORY / "speech/backbone.npz"
INDEX = create_corpus(MICROPHONE, []).index


def create_classifier(changes):
    return Classifier.from_params(apply_changes(load_transfer_task(), changes), INDEX)


@given(st.integers(1, 4), st.integers(2, 6), st.data())
def test_output_describes_its_first_frame_and_sees_only_its_lookahead(blocks, kernel_size, data):
    lookahead = data.draw(st.integers(0, blocks * (kernel_size // 2)))
    sizes = {"channels": 4, "hidden_channels": 4, "embedding_size": 4}
    params = SpeechBackboneParams(
        **sizes, blocks=blocks, kernel_size=kernel_size, lookahead_step_count=lookahead
    )
    backbone = SpeechBackbone(
        load_backbone("speech", SpeechBackbone).description.model_copy(update={"model": params})
    )
    for name, weight in backbone.eval().named_parameters():  # only the skip connections remain
        torch.nn.init.constant_(weight, 0 if "project" in name else 1)
    features = torch.ones(1, backbone.receptive_field, 40, requires_grad=True)
    output = backbone(backbone.arrange_input(features))
    assert output.shape == (1, 4, 1, 1)
    output.sum().backward()
    frames = features.grad[0].any(1).nonzero().flatten().tolist()
    assert frames == [backbone.first_frame + offset for offset in (-2, -1, 0, 1)]
    assert backbone.receptive_field - 1 - frames[-1] == STRIDE * lookahead


def test_head_gives_at_each_step_the_output_for_that_window():
    model = create_classifier({})
    length, stride = model.window_frame_count, model.network.stride
    features = 16 * torch.rand(1, length + 3 * stride, 40)
    windows = features[0].unfold(0, length, stride).mT
    expected = model.predict_logits(windows)
    steps = model.network(model.network.arrange_input(features))[0, :, :, 0].T
    torch.testing.assert_close(steps, expected, atol=1e-4, rtol=0)
    assert length - model.context_frame_count == 49  # the frames in INDEX.window_s


def test_bands_above_the_bandwidth_have_no_effect_and_no_gradient():
    model = create_classifier({"model.bandwidth_hz": 3800})
    is_ignored = model.front_end.band_centers_hz > 3800
    windows = (16 * torch.rand(1, model.window_frame_count, 40)).repeat(3, 1, 1)
    windows[1, :, is_ignored], windows[2, :, ~is_ignored] = 0, 0
    logits = model.predict_logits(windows)
    assert logits[0].allclose(logits[1]) and not logits[0].allclose(logits[2])
    model.compute_logits(windows).sum().backward()
    gradient = model.network.backbone.stem.conv.weight.grad
    assert gradient.any(dim=(0, 2, 3)).equal(~is_ignored)


def test_backbone_loads_from_a_directory_or_a_hub_only_with_its_checksum(tmp_path, monkeypatch):
    path = shutil.copy(BUNDLED_PATH, tmp_path)
    files = {("maker/name", "backbone.npz", "v2"): path}
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_download", lambda *key, revision: files[*key, revision]
    )
    expected = load_backbone("speech", SpeechBackbone).state_dict()
    for location in ({"directory": tmp_path}, {"repository": "maker/name", "revision": "v2"}):
        reference = BackboneReference(**location, sha256=hash_file(BUNDLED_PATH))
        torch.testing.assert_close(load_backbone(reference, SpeechBackbone).state_dict(), expected)
        with pytest.raises(PipelineError, match=f"has SHA-256 {reference.sha256}"):
            load_backbone(BackboneReference(**location, sha256="0" * 64), SpeechBackbone)
    with pytest.raises(PipelineError, match=r"cannot download backbone\.npz from maker/other"):
        load_backbone(BackboneReference(repository="maker/other", sha256="0" * 64), SpeechBackbone)
    with pytest.raises(PipelineError, match="which does not exist"):
        load_backbone(
            BackboneReference(directory=tmp_path / "absent", sha256="0" * 64), SpeechBackbone
        )


@pytest.mark.parametrize(
    "write",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_text("version https://git-lfs.github.com/spec/v1"),
        lambda path: path.write_bytes(BUNDLED_PATH.read_bytes()[:100_000]),
        lambda path: np.savez(path, weights=np.zeros(3)),
        lambda path: np.savez(path, description=np.load(BUNDLED_PATH)["description"]),
    ],
)
def test_other_files_are_refused(tmp_path, write):
    write(path := tmp_path / "backbone.npz")
    with pytest.raises(PipelineError, match="is not a backbone"):
        load_backbone(BackboneReference(directory=tmp_path, sha256=hash_file(path)), SpeechBackbone)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"frontend.bands": 32}, "backbone needs .* 'bands': 40"),
        ({"model.backbone": "birds"}, "should be 'speech'"),
        ({"train.label_smoothing": 0.1}, "train.label_smoothing does not apply to a transfer"),
        ({"train.teacher": "speech"}, "train.teacher does not apply to a transfer"),
    ],
)
def test_settings_that_conflict_with_a_backbone_are_refused(changes, message):
    with pytest.raises(PipelineError, match=message):
        create_classifier(changes)


def test_model_card_states_the_checksum_of_the_bundled_backbone():
    assert hash_file(BUNDLED_PATH) in BUNDLED_PATH.with_name("MODEL_CARD.md").read_text("utf-8")
