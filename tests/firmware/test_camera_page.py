"""The camera's web page, in Chromium with a phone's viewport."""

import pytest
from playwright.sync_api import expect

from support.camera_scenes import draw_scene
from support.host_camera import HostCamera, wait_until
from support.simulated_camera import SimulatedCamera

MARKUP = '<img src=x onerror="alert(1)"> & Äpfel 🍎'
expect.set_options(timeout=20_000)


@pytest.fixture
def page(browser):
    """Fails the test on a script error or a violation of the content security policy."""
    viewport, errors = {"width": 360, "height": 740}, []
    page = browser.new_page(viewport=viewport, is_mobile=True, has_touch=True)
    page.on("pageerror", errors.append)
    page.on("console", lambda entry: "Failed to load" in entry.text or errors.append(entry.text))
    yield page
    page.close()
    assert not errors


@pytest.fixture
def camera(page, tmp_path):
    """Has a ball and a leaf with one example each. The page shows the leaf."""
    with SimulatedCamera(tmp_path) as camera:
        for name in "ball", "leaf":
            camera.teach_object(name, [0])
        page.goto(f"http://{camera.address}")
        expect(page.get_by_role("heading")).to_have_text("leaf")
        expect(page.locator("img")).to_have_js_property("naturalWidth", 320)
        yield camera


def display_image(page, camera, pixels):
    """Return once the page shows `pixels`. The first response may predate them."""
    camera.set_image(pixels)
    for _ in range(2):
        page.wait_for_event("request", lambda request: request.url.endswith("/picture"))


def get_center(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def get_row_boxes(page):
    return [row.bounding_box() for row in page.get_by_role("listitem").all()]


def find_row(page, name):
    return page.get_by_role("listitem").filter(has_text=name)


def add_object(page, name):
    page.get_by_label("New object").fill(name)
    page.get_by_role("button", name="Add").tap()


def select_menu_action(page, name, action, prompt_text=None):
    page.once("dialog", lambda dialog: dialog.accept(prompt_text))
    find_row(page, name).get_by_label("More").tap()
    find_row(page, name).get_by_role("button", name=action).tap()


def test_taught_objects_are_recognized_after_restart(page, tmp_path):
    heading = page.get_by_role("heading")
    with HostCamera(tmp_path) as camera:
        page.goto(f"http://{camera.address}")
        expect(heading).to_have_text("Nothing taught yet")
        for label, object_name in {"Ball": "ball", "Leaf": "leaf", "Table": None}.items():
            add_object(page, label)
            for seed in range(3):
                display_image(page, camera, draw_scene(object_name, seed))
                page.get_by_role("button", name=label).tap()
                expect(find_row(page, label)).to_contain_text(f"{seed + 1} taught")
        select_menu_action(page, "Leaf", "Rename", MARKUP)
        expect(find_row(page, MARKUP)).to_be_visible()
        expect(page.get_by_role("status")).to_have_text("Saved")
    expect(heading).to_have_text("Not connected")

    with camera:  # The page reconnects automatically.
        for object_name, expected_label, expected_led_line in [
            ("ball", "Ball", "LED D0 on"),
            ("leaf", MARKUP, "LED D1 on"),
            ("plum", "Not sure", "LEDs off"),
            (None, "Table", "LED D2 on"),
        ]:
            camera.set_image(draw_scene(object_name, 99))
            expect(heading).to_have_text(expected_label)
            assert camera.read_log().splitlines()[-2] == expected_led_line
        page.reload()
        expect(page.get_by_role("listitem")).to_contain_text(["Ball", MARKUP, "Table"])
        expect(page.locator("img")).to_have_count(1)
        expect(page.locator("img")).to_have_js_property("naturalWidth", 320)


def test_page_edits_objects_and_fits_viewport(page, tmp_path):
    with HostCamera(tmp_path) as camera:
        camera.teach_object("ball", range(3))
        camera.teach_object("leaf", range(3))
        page.goto(f"http://{camera.address}")
        add_object(page, "ball")
        expect(page.get_by_role("alert")).to_have_text("Another object has that name.")
        expect(page.get_by_label("New object")).to_have_value("ball")

        find_row(page, "leaf").get_by_role("button", name="Undo").tap()
        select_menu_action(page, "ball", "Remove")
        add_object(page, long_name := "W" * 48)
        expect(page.get_by_role("listitem")).to_contain_text([long_name, "leaf"])
        expect(page.get_by_role("alert")).to_be_empty()
        assert camera.get_example_counts() == {long_name: 0, "leaf": 2}

        page.get_by_label("Compare by").select_option("grid")
        wait_until(lambda: camera.get_state()["method"] == "grid")

        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        for control in page.locator("button, input, select, summary").filter(visible=True).all():
            box = control.bounding_box()
            assert min(box["width"], box["height"]) >= 44
            assert box["x"] + box["width"] <= 360


def test_delayed_tap_stores_the_displayed_frame(page, camera):
    display_image(page, camera, displayed := draw_scene("ball", 1))
    ball_position = get_center(page.get_by_role("button", name="ball"))
    with camera.suspend_process():
        page.touchscreen.tap(*ball_position)
        camera.set_image(draw_scene("plum"))
    expect(find_row(page, "ball")).to_contain_text("2 taught")
    expect(page.get_by_role("heading")).to_have_text("Not sure")
    camera.set_image(displayed)
    wait_until(lambda: camera.get_state()["answer"]["distance"] == 0)


def test_stalled_page_shows_it_and_drops_taps_with_a_message(page, camera):
    heading, image, alert = map(page.locator, ("h1", "img", "[role=alert]"))
    with camera.suspend_process():
        expect(heading).to_have_text("Stalled", timeout=4000)
        expect(image).not_to_have_css("filter", "none")
        expect(page.locator(".recognized")).to_have_count(0)
        for _ in range(3):
            page.get_by_role("button", name="leaf").tap()
        expect(alert).to_contain_text("No example was added")
        camera.set_image(draw_scene("plum"))
    expect(heading).to_have_text("Not sure")
    expect(image).to_have_css("filter", "none")
    expect(alert).to_contain_text("No example was added")
    expect(alert).to_be_empty()
    assert camera.get_example_counts() == {"ball": 1, "leaf": 1}


def test_rows_keep_their_positions(page, camera):
    expected_boxes = get_row_boxes(page)
    add_object(page, "ball")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    expect(page.get_by_role("alert")).to_have_text("Another object has that name.")
    assert get_row_boxes(page) == expected_boxes
    camera.post_change(
        "/objects/0/rename", long_name := "a ball with a name that needs several lines"
    )
    expect(find_row(page, long_name)).to_be_visible()
    assert get_row_boxes(page) == expected_boxes
    camera.post_change("/objects/0/remove")
    expect(page.get_by_role("listitem")).to_have_count(1)
    assert get_row_boxes(page) == expected_boxes[1:]


def test_errors_are_cleared_with_their_cause(page, camera):
    alert = page.get_by_role("alert")
    add_object(page, "ball")
    expect(alert).to_have_text("Another object has that name.")
    page.get_by_label("New object").fill("balloon")
    assert alert.text_content() == ""

    page.route("**/*", lambda route: route.abort())
    find_row(page, "ball").get_by_role("button", name="Undo").tap()
    expect(alert).to_contain_text("No response")
    page.unroute("**/*")
    expect(page.get_by_role("heading")).to_have_text("leaf")
    assert "No response" not in alert.text_content()


@pytest.mark.parametrize(
    "is_first_tap_pending", [True, pytest.param(False, marks=pytest.mark.exhaustive)]
)
def test_double_tap_adds_one_object_without_an_error(page, camera, is_first_tap_pending):
    page.get_by_label("New object").fill("plum")
    add_position = get_center(page.get_by_role("button", name="Add"))
    with camera.suspend_process():
        page.touchscreen.tap(*add_position)
        if is_first_tap_pending:
            page.touchscreen.tap(*add_position)
    expect(find_row(page, "plum")).to_be_visible()
    if not is_first_tap_pending:
        page.touchscreen.tap(*add_position)
    display_image(page, camera, draw_scene("plum"))
    assert page.get_by_role("alert").text_content() == ""
    assert page.locator("[open], :user-invalid").count() == 0
    assert camera.get_example_counts() == {"ball": 1, "leaf": 1, "plum": 0}


@pytest.mark.parametrize("action", ["Remove", pytest.param("Rename", marks=pytest.mark.exhaustive)])
def test_pending_dialog_does_not_change_an_object_that_reused_the_id(page, camera, action):
    def replace_object(dialog):
        camera.post_change("/objects/0/remove")
        camera.teach_object("plum", [0])
        dialog.accept("renamed")

    page.once("dialog", replace_object)
    find_row(page, "ball").get_by_label("More").tap()
    with page.expect_response(lambda response: response.request.method == "POST"):
        find_row(page, "ball").get_by_role("button", name=action).tap()
    assert camera.get_example_counts() == {"plum": 1, "leaf": 1}
    expect(page.get_by_role("alert")).to_contain_text("Nothing was changed")


# Byte counts at which a response ends: before it, in the first headers, and in the body.
@pytest.mark.parametrize("byte_count", [0, 20, 330])
def test_truncated_state_shows_an_error_and_keeps_the_objects(page, camera, byte_count):
    with camera.inject_fault("send_state", byte_count):
        expect(page.get_by_role("heading")).to_have_text("Not connected")
        expect(page.get_by_role("alert")).to_contain_text("No response")
        expect(page.get_by_role("listitem")).to_contain_text(["ball", "leaf"])
    expect(page.get_by_role("heading")).to_have_text("leaf")
    expect(page.get_by_role("alert")).to_be_empty()


@pytest.mark.parametrize(
    ("fault", "limit"), [("send_picture", 20), ("send_picture", 2000), ("frame2jpg", 0)]
)
def test_truncated_image_shows_an_error_and_keeps_the_last_whole_image(page, camera, fault, limit):
    with camera.inject_fault(fault, limit):
        expect(page.get_by_role("heading")).to_have_text("Stalled")
        assert page.locator("img").evaluate("image => image.naturalWidth") == 320
        expect(page.get_by_role("alert")).to_contain_text("image did not arrive")
        page.get_by_role("button", name="leaf").tap()
        expect(page.get_by_role("alert")).to_contain_text("No example was added")
    expect(page.get_by_role("heading")).to_have_text("leaf")
    assert "image did not arrive" not in page.get_by_role("alert").text_content()
    assert camera.get_example_counts() == {"ball": 1, "leaf": 1}


@pytest.mark.parametrize("byte_count", [0, 20, 330])
def test_change_with_a_truncated_response_is_reported_and_applied_once(page, camera, byte_count):
    """Chromium resends a request if a reused connection closes before the response's first byte."""
    with camera.inject_fault("send_teach", byte_count):
        page.get_by_role("button", name="leaf").tap()
        expect(page.get_by_role("alert")).to_contain_text("did not confirm")
    assert camera.get_example_counts() == {"ball": 1, "leaf": 2}
    expect(find_row(page, "leaf")).to_contain_text("2 taught")


def test_truncated_rejection_shows_an_error(page, camera):
    with camera.inject_fault("send_objects", 40):
        add_object(page, "ball")
        expect(page.get_by_role("alert")).to_contain_text("did not confirm")


def test_failed_save_is_shown_until_a_retry_succeeds(page, camera):
    with camera.inject_fault("flash_error"):
        find_row(page, "leaf").get_by_role("button", name="Undo").tap()
        expect(page.get_by_role("alert")).to_contain_text("Saving to flash failed")
        expect(page.get_by_role("status")).to_have_text("Not saved yet")
    expect(page.get_by_role("status")).to_have_text("Saved")
    expect(page.get_by_role("alert")).to_be_empty()
