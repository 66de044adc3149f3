"""The camera learner's C, reading images, and `tinyml learn`."""

import json
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from pipeline.camera.images import IMAGE_FORMATS, read_frame, read_training_examples
from pipeline.camera.learner import Learner, extract_features
from pipeline.camera.trial import (
    PERTURBATIONS,
    Draw,
    Perturbation,
    evaluate_subsets,
    read_object_frames,
    run_trial,
)
from pipeline.common.errors import PipelineError
from support.camera_scenes import draw_scene
from support.paths import ROOT

ETH80_DIRECTORY = ROOT / "data/raw/eth80"
OUTLINE_BYTES = slice(424, 460)  # of `learner_example`
KNOWN_LABELS, UNKNOWN_LABEL = ("ball", "beetle", "leaf", "box"), "plum"
LABELS, SEEDS = st.sampled_from([*KNOWN_LABELS, UNKNOWN_LABEL]), st.integers(100, 10_000)
SCENES = {label: [draw_scene(label, seed) for seed in range(10)] for label in KNOWN_LABELS}

requires_eth80 = pytest.mark.skipif(
    not ETH80_DIRECTORY.exists(), reason="needs the first object of each ETH-80 category"
)


@cache
def get_examples():
    return {label: list(map(extract_features, scenes)) for label, scenes in SCENES.items()}


def classify_pixels(pixels, method="histograms"):
    return Learner(get_examples(), method).classify(extract_features(pixels))


@given(LABELS, SEEDS, st.floats(0.45, 1), st.floats(-0.15, 0.2))
def test_prediction_is_robust_to_position_and_lighting(label, seed, gain, warmth):
    perturbation = Perturbation(0.08, (gain * (1 + warmth), gain, gain * (1 - warmth)))
    pixels = perturbation.apply(draw_scene(label, seed), np.random.default_rng(seed))
    prediction = classify_pixels(pixels)
    if label in KNOWN_LABELS:
        assert prediction.nearest_label == label
        # A dark object in dim light may exceed the threshold, but not by much.
        assert prediction.distance < 2 * prediction.threshold
    else:
        assert prediction.label is None


@pytest.mark.parametrize("background", [(40, 50, 110), (200, 200, 205)])
@pytest.mark.parametrize("size", [(320, 240), (240, 320), (240, 240)])
def test_prediction_is_robust_to_background_and_frame_size(background, size):
    for label in KNOWN_LABELS:
        assert classify_pixels(draw_scene(label, 77, background, size)).nearest_label == label


def test_threshold_grows_with_the_spread_of_the_examples():
    balls, mixed = get_examples()["ball"][:4], [examples[0] for examples in get_examples().values()]
    low, typical, high = (
        Learner({"toy": examples}).classify(balls[0]).threshold
        for examples in (balls[:1] * 4, balls, mixed)
    )
    assert 0 < low < typical < high / 1.25


def test_threshold_is_independent_of_the_other_objects():
    balls = {"ball": get_examples()["ball"]}
    toys = {"toys": [get_examples()[label][0] for label in KNOWN_LABELS[1:]]}
    features = extract_features(draw_scene("ball", 50))
    assert Learner(balls | toys).classify(features) == Learner(balls).classify(features)


def test_threshold_grows_with_a_change_of_illuminant():
    pixels = draw_scene("leaf", 50)
    warmer = PERTURBATIONS["Warmer"].apply(pixels, np.random.default_rng(0))
    assert classify_pixels(warmer).threshold > 1.25 * classify_pixels(pixels).threshold


def test_other_outline_is_penalized_only_for_an_object_with_a_constant_outline():
    ball, leaf = get_examples()["ball"][0], get_examples()["leaf"][0]

    def replace_outline(source):
        return ball[: OUTLINE_BYTES.start] + source[OUTLINE_BYTES] + ball[OUTLINE_BYTES.stop :]

    query = replace_outline(leaf)
    single, constant, varying = (
        Learner({"ball": examples}).classify(query).distance
        for examples in ([ball], [ball, ball], [ball, replace_outline(bytes(len(ball)))])
    )
    assert 0 < varying <= single < constant / 5


def test_learner_works_with_one_example_per_object():
    learner = Learner({label: examples[:1] for label, examples in get_examples().items()})
    for label, expected in [("box", "box"), (UNKNOWN_LABEL, None)]:
        assert learner.classify(extract_features(draw_scene(label, 50))).label == expected


def compute_color_grid(pixels):
    means = (pixels & (248, 252, 248))[::2, ::2].reshape(6, 20, 8, 20, 3).sum((1, 3)) // 400
    return np.minimum(means * 128 // (means.sum() // 144 + 1), 255).ravel()


@cache
def get_example_grids():
    return np.array([compute_color_grid(pixels) for scenes in SCENES.values() for pixels in scenes])


@given(LABELS, SEEDS)
def test_grid_baseline_is_a_vote_of_three_neighbors(label, seed):
    pixels = draw_scene(label, seed)
    distances = ((get_example_grids() - compute_color_grid(pixels)) ** 2).sum(1)
    first, second, third = np.argsort(distances, kind="stable")[:3] // 10
    expected_label = KNOWN_LABELS[second if second == third else first]
    assert classify_pixels(pixels, "grid")[1:] == (expected_label, distances.min(), 90_000)


def test_subset_metrics_expose_an_unknown_object_that_resembles_a_taught_one():
    balls, leaves = get_examples()["ball"], get_examples()["leaf"]
    examples = {"ball": balls[:5], "twin": balls[5:], "leaf": leaves}
    draws = [Draw(examples, examples)]
    assert evaluate_subsets(draws, 1) == pytest.approx((1, 4 / 6, 0))
    assert evaluate_subsets(draws, 2) == pytest.approx((1, 1 / 3, 0))
    assert evaluate_subsets(draws, 3) == pytest.approx((1, np.nan, np.nan), nan_ok=True)


@requires_eth80
def test_pear_is_rejected_after_teaching_an_apple_a_car_and_a_cup():
    apple, car, cup, pear = (
        [extract_features(read_frame(path)) for path in sorted(ETH80_DIRECTORY.rglob(f"{name}*"))]
        for name in ("apple", "car", "cup", "pear")
    )
    views = {"apple": apple, "car": car, "cup": cup}
    learner = Learner({label: features[:40:4] for label, features in views.items()})
    assert len(pear) == 41
    assert sum(learner.classify(features).label is None for features in pear) >= 37
    for label, features in views.items():
        assert sum(learner.classify(view).label == label for view in features) >= 37


@requires_eth80
def test_histograms_halve_the_grid_errors_and_reject_unknown_objects_on_eth80():
    frames = read_object_frames(ETH80_DIRECTORY)
    for perturbation in PERTURBATIONS.values():
        results = run_trial(frames, perturbation, draw_count=4)
        histograms, grid = results["histograms"], results["grid"]
        is_neutral_light = perturbation.gains[0] == perturbation.gains[2]
        assert histograms.miss_rate <= grid.miss_rate / 2
        assert histograms.error_rate <= grid.error_rate / 2
        assert histograms.unknown_rejection_rate >= 0.9
        assert histograms.known_recall >= (0.9 if is_neutral_light else 0.8)


def rotate_with_exif(image):
    (exif := Image.Exif())[0x0112] = 6
    return image.transpose(Image.Transpose.ROTATE_90), {"exif": exif}


def convert_to_gray16(image):
    return Image.fromarray(np.asarray(image.convert("L"), np.uint16) * 257), {}


@pytest.mark.parametrize(
    ("name", "convert", "is_gray"),
    [
        ("phone.JPG", lambda image: rotate_with_exif(image.resize((4032, 3024))), False),
        ("rotated.png", rotate_with_exif, False),
        ("print.jpg", lambda image: (image.convert("CMYK"), {}), False),
        ("really a png.jpg", lambda image: (image, {"format": "PNG"}), False),
        ("alpha.png", lambda image: (image.convert("RGBA"), {}), False),
        ("small.bmp", lambda image: (image.resize((160, 120)), {}), False),
        ("palette.gif", lambda image: (image, {}), False),
        ("web.webp", lambda image: (image, {}), False),
        ("gray.jpg", lambda image: (image.convert("L"), {}), True),
        ("gray alpha.png", lambda image: (image.convert("LA"), {}), True),
        ("gray16.png", convert_to_gray16, True),
        ("gray16.tiff", convert_to_gray16, True),
    ],
)
def test_frame_is_independent_of_image_format(tmp_path, name, convert, is_gray):
    original = Image.fromarray(draw_scene("leaf"))
    image, options = convert(original)
    image.save(tmp_path / name, **options)
    expected = np.asarray(original.convert("L").convert("RGB") if is_gray else original, int)
    assert np.abs(read_frame(tmp_path / name) - expected).mean() < 4


@given(st.integers(1, 700), st.integers(1, 700))
def test_transparent_image_of_any_size_becomes_a_white_frame(tmp_path_factory, width, height):
    path = tmp_path_factory.getbasetemp() / "transparent.png"
    Image.new("RGBA", (width, height)).save(path)
    pixels = read_frame(path)
    assert min(pixels.shape[:2]) == 240 and max(pixels.shape) <= 320
    assert pixels.min() == 255


@settings(max_examples=200)
@given(st.sampled_from(IMAGE_FORMATS), st.integers(0, 400), st.binary(max_size=4), st.booleans())
def test_corrupt_image_is_read_or_rejected(tmp_path_factory, image_format, offset, patch, truncate):
    image, options = rotate_with_exif(Image.fromarray(SCENES["leaf"][0][::8, ::8]))
    image.save(path := tmp_path_factory.getbasetemp() / "corrupt", image_format, **options)
    content = path.read_bytes()
    suffix = b"" if truncate else content[offset + len(patch) :]
    path.write_bytes(content[:offset] + patch + suffix)
    try:
        assert extract_features(read_frame(path))
    except PipelineError as error:
        assert str(error).startswith(("corrupt image", "unknown image format", "image exceeds"))


@pytest.fixture
def training_directory(tmp_path):
    root = tmp_path / "my things"
    for label, object_name in {"crème brûlée": "box", 'a "ball"': "ball"}.items():
        (directory := root / label).mkdir(parents=True)
        for seed in range(3):
            Image.fromarray(draw_scene(object_name, seed)).save(directory / f"photo {seed}.jpg")
        for ignored_name in ".DS_Store", "._photo 0.jpg", "Thumbs.db", "../.DS_Store":
            (directory / ignored_name).write_bytes(b"\0\5\x16\7")
    (root / "__MACOSX").mkdir()
    return root


def test_learn_command_classifies_each_file_and_names_unreadable_ones(training_directory, tmp_path):
    for object_name in "box", "ball", "plum":
        Image.fromarray(draw_scene(object_name, 9)).save(tmp_path / f"{object_name}.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "box.png").read_bytes()[:9000])
    (tmp_path / "page.jpg").write_text("<html>")
    Image.new("1", (12_000, 11_000)).save(tmp_path / "huge.png")
    files = "box.png", "cut.png", "./ball.png", "page.jpg", "missing.png", "huge.png", "plum.png"
    command = [sys.executable, "-m", "pipeline.cli", "learn", training_directory, *files, "--json"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert list(map(json.loads, result.stdout.splitlines())) == [
        {"file": "box.png", "label": "crème brûlée"},
        {"file": "./ball.png", "label": 'a "ball"'},
        {"file": "plum.png", "label": None},
    ]
    messages = "cut.png: corrupt", "page.jpg: unknown image", "missing.png: No such", "megapixels"
    errors = result.stderr.splitlines()
    assert all(message in line for message, line in zip(messages, errors, strict=True))
    assert result.returncode == 1


def test_examples_include_subdirectories_and_warn_of_other_files(training_directory, capsys):
    (subdirectory := training_directory / "crème brûlée/monday").mkdir()
    Image.fromarray(draw_scene("box")).save(subdirectory / "more.png")
    (training_directory / "crème brûlée/notes.txt").write_text("sweet")
    assert list(map(len, read_training_examples(training_directory).values())) == [3, 4]
    assert "notes.txt: skipped" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["photo.jpg"], "a subdirectory of images per object"),
        (["cup/notes.txt"], "has no readable image"),
        ([f"cup/{index}.jpg" for index in range(201)], "at most 200"),
        ([f"{index}/a.jpg" for index in range(101)], "101 objects, expected at most 100"),
    ],
)
def test_invalid_training_directory_is_rejected(tmp_path, paths, message):
    for path in paths:
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).touch()
    with pytest.raises(PipelineError, match=message):
        read_training_examples(tmp_path)
