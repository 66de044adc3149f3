"""The camera's host build: its HTTP routes, its flash store and its Wi-Fi credentials."""

import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from pipeline.camera.learner import Learner, extract_features
from support.camera_scenes import draw_scene
from support.host_camera import CREDENTIALS_PATTERN, HostCamera, build_camera, wait_until
from support.host_firmware import CFLAGS, FIRMWARE, run_program
from support.paths import SUPPORT

SLOT_OFFSETS = 0x10000, 0x40000
FRAME_CACHE_CAPACITY = 32


@pytest.fixture
def camera(tmp_path):
    with HostCamera(tmp_path) as camera:
        yield camera


@pytest.fixture(scope="module")
def shared_camera(tmp_path_factory):
    with HostCamera(tmp_path_factory.mktemp("camera")) as camera:
        camera.teach_object("ball", [0])
        yield camera


@pytest.fixture(scope="module")
def saved_flash(tmp_path_factory):
    """The flash contents after two saves: one with a ball, and one with a ball and a leaf."""
    with HostCamera(tmp_path_factory.mktemp("camera")) as camera:
        for name in "ball", "leaf":
            camera.teach_object(name, [0, 1])
            camera.wait_until_saved()
    return camera.flash_path.read_bytes()


def classify_image(camera, pixels):
    previous = camera.get_state()["answer"]
    camera.set_image(pixels)
    return wait_until(lambda: (current := camera.get_state()["answer"]) != previous and current)


def test_predictions_match_pipeline_after_every_kind_of_change(camera):
    camera.teach_object("ball", range(33))  # three more than the limit
    camera.teach_object("box", range(4))
    camera.teach_object("leaf", range(5))
    camera.post_change("/objects/1/remove")
    camera.post_change("/objects/2/undo")
    camera.teach_object("plum", range(3))  # It reuses the box's index.
    kept_seeds = {"ball": range(3, 33), "plum": range(3), "leaf": range(4)}
    assert camera.get_example_counts() == {name: len(seeds) for name, seeds in kept_seeds.items()}

    examples = {
        name: [extract_features(draw_scene(name, seed)) for seed in seeds]
        for name, seeds in kept_seeds.items()
    }
    for method in "grid", "histograms":
        camera.post_change("/method", method)
        for name, seed in ("ball", 0), ("leaf", 4), ("box", 0), ("plum", 50):
            pixels = draw_scene(name, seed)
            expected = Learner(examples, method).classify(extract_features(pixels))
            assert classify_image(camera, pixels) == {
                "nearest": list(kept_seeds).index(expected.nearest_label),
                "sure": expected.label is not None,
                "distance": expected.distance,
                "limit": expected.threshold,
            }


def test_extreme_images_can_be_taught_up_to_object_limit(camera):
    rng = np.random.default_rng(0)
    bordered = np.pad(np.full((216, 296, 3), (255, 0, 255)), ((12, 12), (12, 12), (0, 0)))
    images = [np.full((240, 320, 3), color) for color in (0, 255, (255, 0, 0), (0, 255, 0))]
    images += [bordered, 255 - bordered, rng.integers(0, 256, bordered.shape)]
    images.append(rng.choice([0, 255], (80, 107, 3)).repeat(3, 0).repeat(3, 1)[:, :320])
    for index, pixels in enumerate(images):
        camera.set_image(pixels.astype(np.uint8))
        camera.post_change("/objects", '"' * 47 + str(index))  # the longest name once escaped
        assert camera.post_change(f"/objects/{index}/teach")["answer"]["distance"] == 0
    assert camera.send_request("POST", "/objects", b"ninth")[1].startswith(b"The limit is 8")


@given(st.one_of(st.binary(max_size=6), st.text(max_size=30).map(str.encode)))
@example(b'</script>"\\%s%n')
@example(b"\xed\xa0\x80")
@example(b"\xc0\xaf")
@example(b"\xf4\x90\x80\x80")
@example(b"a\0b")
@example("é".encode() * 24)
@example(b"a" * 49)
@example(b"a" * 100_000)
@example(b"  ")
def test_object_name_round_trips_or_is_rejected(shared_camera, name):
    shared_camera.post_change("/objects/0/rename", "ball")
    text = name.decode(errors="ignore")
    has_control = any(character < " " or "\x7f" <= character < "\xa0" for character in text)
    is_valid = text.encode() == name and len(name) <= 48 and text.strip(" ") and not has_control
    status, _ = shared_camera.send_request("POST", "/objects/0/rename", name)
    assert status == (200 if is_valid else 422)
    assert shared_camera.get_example_counts() == {text if is_valid else "ball": 1}


@pytest.mark.parametrize(
    ("method", "path", "headers", "status"),
    [
        ("GET", "/objects/0/remove", {}, 404),
        ("POST", "/objects/0/remove", {"Origin": None}, 403),
        ("POST", "/objects/0/remove", {"Origin": "null"}, 403),
        ("POST", "/objects/0/remove", {"Origin": "http://other.test"}, 403),
        ("POST", "/objects/0/remove", {"Origin": "http://{}.other.test"}, 403),
        ("POST", "/objects/0/remove", {"Origin": "http://other.test", "Host": "other.test"}, 403),
        ("GET", "/picture", {"Host": "other.test"}, 403),
        ("POST", "/objects/1/teach", {}, 404),
        ("POST", "/objects/8/teach", {}, 404),
        ("POST", "/objects/00/remove", {}, 404),
        ("POST", "/objects/", {}, 404),
        ("POST", "/method", {}, 422),
    ],
)
def test_rejected_request_changes_nothing(shared_camera, method, path, headers, status):
    expected_counts, address = shared_camera.get_example_counts(), shared_camera.address
    headers = {name: value and value.format(address) for name, value in headers.items()}
    assert shared_camera.send_request(method, path, **headers)[0] == status
    assert shared_camera.get_example_counts() == expected_counts


def test_served_image_matches_camera_frame(shared_camera):
    shared_camera.set_image(pixels := draw_scene("leaf"))
    image = Image.open(io.BytesIO(shared_camera.send_request("GET", "/picture")[1]))
    assert np.abs(np.asarray(image, int) - pixels).max() <= 8


def test_example_is_the_requested_frame_until_that_is_evicted(camera):
    camera.post_change("/objects", "ball")
    camera.set_image(requested := draw_scene("ball"))
    path = f"/objects/0/teach?frame={camera.fetch_frame_id()}"
    camera.set_image(draw_scene("plum"))
    for _ in range(FRAME_CACHE_CAPACITY - 1):
        camera.fetch_frame_id()
    assert not camera.post_change(path)["answer"]["sure"]
    assert classify_image(camera, requested)["distance"] == 0

    frame_id = camera.fetch_frame_id()
    assert camera.send_request("POST", path)[0] == 409
    for value in frame_id + 1, frame_id + 2**32, f"{frame_id}x", f"-{frame_id}", "", "9" * 30:
        assert camera.send_request("POST", f"/objects/0/teach?frame={value}")[0] == 409
    assert camera.get_example_counts() == {"ball": 1}


@pytest.mark.parametrize("action", ["teach", "undo", "rename", "remove"])
def test_key_of_a_removed_object_is_rejected_when_its_id_is_reused(camera, action):
    (old_object,) = camera.post_change("/objects", "ball")["objects"]
    camera.post_change(f"/objects/0/remove?key={old_object['key']}")
    camera.teach_object("ball", [0])
    path = f"/objects/0/{action}?other=1&key="
    assert camera.send_request("POST", f"{path}{old_object['key']}", b"leaf")[0] == 409
    assert camera.get_example_counts() == {"ball": 1}
    camera.post_change(f"{path}{camera.get_state()['objects'][0]['key']}", "leaf")
    assert camera.get_example_counts() != {"ball": 1}


def test_key_and_frame_id_from_before_a_restart_are_rejected(tmp_path):
    with HostCamera(tmp_path) as camera:
        key = camera.post_change("/objects", "ball")["objects"][0]["key"]
        frame_id = camera.fetch_frame_id()
    with camera:  # The ball was not saved, so the leaf reuses its ID.
        camera.post_change("/objects", "leaf")
        camera.fetch_frame_id()
        for query in f"key={key}", f"frame={frame_id}":
            assert camera.send_request("POST", f"/objects/0/teach?{query}")[0] == 409


def test_capture_error_is_reported_and_adds_no_example(camera):
    camera.teach_object("ball", [0])
    camera.image_path.write_bytes(camera.image_path.read_bytes()[:-1])
    assert "320 x 240" in wait_until(lambda: camera.get_state()["fault"])
    assert camera.send_request("POST", "/objects/0/teach")[0] == 422
    assert camera.send_request("GET", "/picture")[0] == 503
    assert camera.read_log().endswith("LEDs off\nnot sure\n")
    assert classify_image(camera, draw_scene("ball"))["sure"]
    assert camera.get_example_counts() == {"ball": 1}


def test_password_is_unique_and_persists(camera, tmp_path):
    with HostCamera(tmp_path / "other") as other_camera:
        credentials = other_camera.ssid, other_camera.password
    with other_camera:
        assert (other_camera.ssid, other_camera.password) == credentials
    assert camera.password != other_camera.password
    assert len(camera.password) == 12

    camera.process.stdin.write(b"\n")
    camera.process.stdin.flush()
    wait_until(lambda: len(CREDENTIALS_PATTERN.findall(camera.read_log())) == 2)


def test_examples_and_password_of_format_version_1_are_loaded(tmp_path):
    example = extract_features(pixels := draw_scene("leaf"))[:605]
    training_set = bytes([0, 0, 2, *[0] * 6]) + (bytes(49) + b"leaf").ljust(8 * 49, b"\0")
    flash = bytearray(b"\xff" * 0x70000)
    for offset, version, content in [
        (0, 1, bytes(range(16))),
        (SLOT_OFFSETS[0], 0x10001, training_set + 2 * example),
    ]:
        header = struct.pack("<4s3I", b"LCAM", version, 0, len(content))
        slot = header + struct.pack("<I", zlib.crc32(header + content)) + content
        flash[offset : offset + len(slot)] = slot
    (camera := HostCamera(tmp_path)).flash_path.write_bytes(flash)
    camera.set_image(pixels)
    with camera:
        assert (camera.ssid, camera.password) == ("camera-abcd", "efghijkmnpqr")
        assert camera.get_example_counts() == {"leaf": 2}
        prediction = wait_until(lambda: camera.get_state()["answer"])
        assert (prediction["nearest"], prediction["distance"]) == (1, 0)


def test_power_loss_at_any_byte_leaves_old_or_new_copy(tmp_path):
    main, common = FIRMWARE / "camera/main", FIRMWARE / "components/common"
    include_directories = main, common / "include", FIRMWARE / "components/learner/include"
    flags = [*CFLAGS.split(), *(f"-I{directory}" for directory in include_directories)]
    sources = SUPPORT / "flash_store_main.c", main / "flash_store.c", common / "src/crc32.c"
    build_result = run_program("cc", *flags, *sources, "-o", tmp_path / "check")
    assert build_result.returncode == 0, build_result.stderr
    result = run_program(tmp_path / "check")
    assert result.returncode == 0, result.stderr
    assert int(result.stdout.split()[0]) > 4 * 4096


def flip_bits(*slot_indices):
    def corrupt_flash(flash):
        for index in slot_indices:
            flash[SLOT_OFFSETS[index] + 900] ^= 1

    return corrupt_flash


def patch_byte(offset, value):
    """Return a function that sets one byte of the newer slot and updates its CRC."""

    def corrupt_flash(flash):
        slot = memoryview(flash)[SLOT_OFFSETS[1] :]
        slot[offset] = value
        (length,) = struct.unpack_from("<I", slot, 12)
        struct.pack_into("<I", slot, 16, zlib.crc32(slot[20:][:length], zlib.crc32(slot[:16])))

    return corrupt_flash


@pytest.mark.parametrize(
    ("corrupt_flash", "expected_counts", "expected_error"),
    [
        (patch_byte(29, ord("w")), {"wall": 2, "leaf": 2}, None),
        (flip_bits(1), {"ball": 2}, "latest changes may be missing"),
        (flip_bits(0, 1), {}, "is corrupt"),
        (patch_byte(4, 99), {}, "another version"),
        (patch_byte(21, 3), {}, "is corrupt"),  # an example count that does not match the size
        (patch_byte(21, 255), {}, "is corrupt"),
    ],
)
def test_corrupt_flash_is_reported_and_left_unchanged(
    saved_flash, tmp_path, corrupt_flash, expected_counts, expected_error
):
    corrupt_flash(flash := bytearray(saved_flash))
    (camera := HostCamera(tmp_path)).flash_path.write_bytes(flash)
    with camera:
        assert camera.get_example_counts() == expected_counts
        error = camera.get_state()["fault"]
        assert expected_error in error if expected_error else not error
    assert camera.flash_path.read_bytes() == flash


def test_unrelated_file_is_rejected_as_flash_image(tmp_path):
    (notes_path := tmp_path / "notes").write_text("mine")
    result = run_program(build_camera(), "--picture", "none", "--flash", notes_path)
    assert (result.returncode, notes_path.read_text()) == (1, "mine")
    assert "not a flash image" in result.stderr
