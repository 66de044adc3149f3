"""The camera's ESP32-S3 sources on a simulated ESP-IDF whose flash, network and Wi-Fi fail."""

import socket
from contextlib import ExitStack
from http.client import IncompleteRead
from itertools import count

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from support.camera_scenes import draw_scene
from support.host_camera import TIMEOUT_S, wait_until
from support.simulated_camera import SimulatedCamera

SECTOR_BYTES, HEADER_BYTES, SECRET_BYTES = 4096, 20, 16
SAVED_COUNTS, CHANGED_COUNTS = {"ball": 1, "leaf": 1}, {"ball": 1, "leaf": 1, "plum": 0}
CONTENT_BYTES = 1 + 8 + 8 * 49 + 2 * 605  # of a training set with two examples


def list_fault_offsets(content_bytes):
    """Return byte counts in a save: in its erase, in its content, and at the ends of its header."""
    header_offset = SECTOR_BYTES + content_bytes
    return [0, 10, SECTOR_BYTES + content_bytes // 2, header_offset, header_offset + 17]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A stopped camera whose flash holds two saves, of which the newer has SAVED_COUNTS."""
    with SimulatedCamera(tmp_path_factory.mktemp("camera")) as camera:
        for name in SAVED_COUNTS:
            camera.teach_object(name, [0])
            camera.wait_until_saved()
    return camera


@pytest.fixture
def camera(original, tmp_path):
    """A stopped copy of the original."""
    return SimulatedCamera(tmp_path, original.flash_path.read_bytes())


@pytest.fixture(scope="module")
def shared_camera(original, tmp_path_factory):
    flash = original.flash_path.read_bytes()
    with SimulatedCamera(tmp_path_factory.mktemp("camera"), flash) as camera:
        yield camera


def wait_for_error(camera):
    return wait_until(lambda: camera.get_state()["fault"])


def open_connection(camera):
    host, port = camera.address.split(":")
    return socket.create_connection((host, port), TIMEOUT_S)


def format_post(camera, path, body):
    headers = f"Host: {camera.address}\r\nOrigin: http://{camera.address}"
    return (
        f"POST {path} HTTP/1.1\r\n{headers}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    )


@pytest.mark.parametrize("offset", list_fault_offsets(CONTENT_BYTES))
@pytest.mark.parametrize("fault", ["flash_error", "flash_worn", "flash_power_loss"])
def test_failed_save_is_reported_and_keeps_the_previous_one(original, camera, fault, offset):
    with camera, camera.inject_fault(fault, offset):
        camera.post_change("/objects", "plum")
        if fault == "flash_power_loss":
            assert camera.process.wait(TIMEOUT_S) == 0
        else:
            assert "Saving to flash failed" in wait_for_error(camera)
            assert not camera.get_state()["saved"]
            assert "error: Saving to flash failed" in camera.read_log()
    with camera:
        assert (camera.password, camera.get_example_counts()) == (original.password, SAVED_COUNTS)
        camera.post_change("/objects", "plum")
        camera.wait_until_saved()
        assert not camera.get_state()["fault"]
    with camera:
        assert camera.get_example_counts() == CHANGED_COUNTS


def test_read_error_in_a_save_never_erases_the_newest_copy(original, tmp_path):
    for read_index in count():
        camera = SimulatedCamera(tmp_path, original.flash_path.read_bytes())
        with (
            camera,
            camera.inject_fault("flash_read_error", read_index) as fault_path,
            camera.inject_fault("flash_error", SECTOR_BYTES),
        ):
            camera.post_change("/objects", "plum")
            wait_for_error(camera)
            was_injected = not fault_path.exists()
        with camera:
            assert camera.get_example_counts() == SAVED_COUNTS, read_index
        if not was_injected:
            break
    assert read_index > 10


def test_read_error_at_boot_is_reported_and_changes_nothing(original, camera):
    for read_index in count():
        with (
            camera.inject_fault("flash_read_error", read_index) as fault_path,
            camera.run_without_server(),
        ):
            log = wait_until(lambda: "\n" in (log := camera.read_log()) and log)
            if fault_path.exists():
                break
        assert camera.flash_path.read_bytes() == original.flash_path.read_bytes(), read_index
        assert log.startswith("error: cannot read the flash partition"), read_index
    assert read_index > 15


def test_board_without_a_camera_drives_no_led_pin(camera):
    with camera.inject_fault("esp_camera_init"), camera:
        assert not (camera.directory / "gpio_outputs_enabled").exists()
    with camera:
        assert (camera.directory / "gpio_outputs_enabled").exists()


def test_missing_partition_is_reported(camera):
    with camera.inject_fault("esp_partition_find_first"), camera.run_without_server():
        assert "cannot read the flash partition `learned`" in wait_until(camera.read_log)


@pytest.mark.parametrize("offset", list_fault_offsets(SECRET_BYTES)[::2])
def test_unsaved_password_is_reported_and_saved_by_a_retry(tmp_path, offset):
    camera = SimulatedCamera(tmp_path)
    with camera.inject_fault("flash_error", offset) as fault_path, camera:
        password = camera.password
        assert "Wi-Fi password" in wait_for_error(camera)
        assert "error: The Wi-Fi password is not saved" in camera.read_log()
        fault_path.unlink()
        wait_until(lambda: not camera.get_state()["fault"])
    with camera:
        assert camera.password == password
    assert set(camera.flash_path.read_bytes()[2 * SECTOR_BYTES :]) == {0xFF}


@pytest.mark.parametrize("offset", list_fault_offsets(SECRET_BYTES))
def test_password_is_not_shown_before_it_is_saved(tmp_path, offset):
    camera = SimulatedCamera(tmp_path)
    with camera.inject_fault("flash_power_loss", offset), camera.run_without_server():
        assert camera.process.wait(TIMEOUT_S) == 0
        assert "password" not in camera.read_log()
    with camera:
        credentials = f"access point {camera.ssid} {camera.password}\n"
    with camera:
        assert credentials in camera.read_log()


def test_corrupt_password_is_replaced_with_a_warning(original, camera):
    (flash := bytearray(camera.flash_path.read_bytes()))[HEADER_BYTES] ^= 1
    camera.flash_path.write_bytes(flash)
    with camera:
        assert "warning: replacing a corrupt Wi-Fi name and password" in camera.read_log()
        assert camera.password != original.password
        assert camera.get_example_counts() == SAVED_COUNTS


@pytest.mark.parametrize(
    "function",
    [
        *("esp_netif_init", "esp_event_loop_create_default", "esp_wifi_init", "esp_wifi_set_mode"),
        *("esp_wifi_set_config", "esp_wifi_start", "httpd_start", "httpd_register_uri_handler"),
    ],
)
def test_failed_network_start_is_reported_while_recognition_runs(original, camera, function):
    component = "the HTTP server" if function.startswith("httpd") else "Wi-Fi"
    camera.set_image(draw_scene("leaf"))
    with camera.inject_fault(function), camera.run_without_server():
        wait_until(lambda: "error" in camera.read_log())
        assert f"error: cannot start {component}: ESP_ERR_NO_MEM\n" in camera.read_log()
        wait_until(lambda: "GPIO 2 high" in camera.read_log())
        assert "join" not in camera.read_log()
    assert camera.flash_path.read_bytes() == original.flash_path.read_bytes()


@pytest.mark.parametrize("path", ["/state", "/picture", "/page.js"])
def test_truncated_response_closes_the_connection_and_the_next_is_whole(shared_camera, path):
    _, expected_body = shared_camera.send_request("GET", path)
    with shared_camera.inject_fault(f"send_{path[1:]}", 330), pytest.raises(IncompleteRead) as info:
        shared_camera.send_request("GET", path)
    assert info.value.partial and expected_body.startswith(info.value.partial)
    status, body = shared_camera.send_request("GET", path)
    assert status == 200
    assert body[:100] == expected_body[:100] and body[-2:] == expected_body[-2:]


@given(
    path=st.sampled_from(["/objects", "/objects/0/rename", "/objects/0/remove"]),
    body_bytes=st.integers(0, 48) | st.integers(200, 600),
    missing_bytes=st.integers(1, 100),
)
@example(path="/objects/0/remove", body_bytes=300, missing_bytes=1)
def test_truncated_request_changes_nothing(shared_camera, path, body_bytes, missing_bytes):
    with open_connection(shared_camera) as connection:
        connection.sendall(format_post(shared_camera, path, "a" * body_bytes)[:-missing_bytes])
        connection.shutdown(socket.SHUT_WR)
        assert connection.recv(100) == b""
    assert shared_camera.get_example_counts() == SAVED_COUNTS


def test_server_recovers_from_stalled_and_abandoned_connections(camera):
    with camera, ExitStack() as stack:
        connections = [stack.enter_context(open_connection(camera)) for _ in range(10)]
        connections[-1].sendall(format_post(camera, "/objects", "plum")[:-2])
        with open_connection(camera) as connection:  # closed without reading the response
            connection.sendall(f"GET /picture HTTP/1.1\r\nHost: {camera.address}\r\n\r\n".encode())
        assert connections[-1].recv(100) == b""
        assert camera.get_example_counts() == SAVED_COUNTS


def test_repeated_request_is_applied_once_unless_it_was_rejected(camera):
    with camera:
        for request_id in 0, 1, 0, 1, 2:
            camera.post_change(f"/objects/0/teach?request={request_id}")
        for name, status in (b"ball", 422), (b"ball", 422), (b"plum", 200), (b"plum", 200):
            assert camera.send_request("POST", "/objects?request=3", name)[0] == status
        assert camera.get_example_counts() == CHANGED_COUNTS | {"ball": 4}
