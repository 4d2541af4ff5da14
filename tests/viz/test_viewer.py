"""The viewer, in a real browser with no network."""

import base64
import html
import io
import json
import re
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from playwright.sync_api import sync_playwright

import lfrestore as lfr
from lfrestore import viz
from lfrestore.cli import main

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
PHONE = {"viewport": {"width": 390, "height": 500}, "device_scale_factor": 2, "is_mobile": True, "has_touch": True}


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="module")
def desktop(browser):
    return browser.new_page(offline=True, viewport={"width": 1280, "height": 800})


@pytest.fixture
def show(browser, desktop, tmp_path):
    """Open a viewer, or any HTML, on the shared desktop or on another kind of screen."""
    faults, pages = [], []
    watchers = {
        "pageerror": lambda error: faults.append(error),
        "request": lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url),
    }

    def opened(content, **screen):
        pages.append(page := browser.new_page(offline=True, **screen) if screen else desktop)
        for event, watcher in watchers.items():
            page.on(event, watcher)
        path = tmp_path / f"{len(pages)}.html"
        path.write_text(content, "utf-8") if isinstance(content, str) else content.save(path)
        page.goto(path.as_uri())
        return Shown(page)

    yield opened
    for page in set(pages):
        for event, watcher in watchers.items():
            page.remove_listener(event, watcher)
        if page is not desktop:
            page.close()
    assert not faults


class Shown:
    """One viewer on a page. Every reading waits until it has finished drawing."""

    def __init__(self, page, root=None):
        self.page, self.root = page, root or page.locator(".lfrestore-viewer").first

    def part(self, selector):
        self.root.locator(".stage[aria-busy=false]").wait_for()
        return self.root.locator(selector)

    def text(self, selector=".status"):
        return self.part(selector).text_content()

    def numbers(self, pattern):
        return [float(each) for each in re.search(pattern, self.text()).groups()]

    @property
    def view(self):
        return self.numbers(r"row (\d+) of \d+, column (\d+)")

    @property
    def point(self):
        return self.numbers(r"y=(\d+), x=(\d+)")

    def pixels(self, part=".stage"):
        """What is drawn on a canvas, without the margin around it."""
        url = self.part(f"{part} canvas").evaluate("canvas => canvas.toDataURL()")
        image = decoded(url)
        return np.asarray(image.crop(image.getbbox()).convert("RGB")).astype(int)

    def color(self, part, down, across):
        pixels = self.pixels(part)
        return pixels[int(down * pixels.shape[0]), int(across * pixels.shape[1])].tolist()

    def at(self, down, across, part=".stage"):
        box = self.part(part).bounding_box()
        return box["x"] + across * box["width"], box["y"] + down * box["height"]

    def drag(self, start, by):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(start[0] + by[0], start[1] + by[1], steps=2)
        self.page.mouse.up()

    def touch(self, *fingers):
        """Move each finger from its (x, y) by its (dx, dy), as the browser's own touch input."""
        session = self.page.context.new_cdp_session(self.page)
        for kind, share in [("touchStart", 0), *(("touchMove", n / 5) for n in range(1, 6))]:
            points = [{"x": x + share * dx, "y": y + share * dy} for (x, y), (dx, dy) in fingers]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    def press(self, *keys):
        self.part(".stage").focus()
        for key in keys:
            self.page.keyboard.press(key)

    def control(self, name):
        return self.root.get_by_label(name, exact=True)


def decoded(url):
    return Image.open(io.BytesIO(base64.b64decode(url.split(",")[1])))


def stored(page):
    """The layers of all panels in a page's HTML."""
    panels = [json.loads(html.unescape(data)) for data in re.findall(r'data-viewer="([^"]*)"', page)]
    return [layer for panel in panels for layer in panel["layers"]]


def coded(grid=(3, 5), size=(24, 32), blue=0):
    """Red tells the view's row and green its column. The last row and column of pixels are white."""
    views = torch.full((*grid, 3, *size), blue / 255)
    views[:, :, 0] = 50 / 255 * torch.arange(grid[0])[:, None, None, None]
    views[:, :, 1] = 50 / 255 * torch.arange(grid[1])[:, None, None]
    views[..., -1, :] = views[..., -1] = 1
    return views


def halves(grid=(3, 5), channels=3):
    """64x96 views whose left half is at a disparity of 2, and whose right half is at -1."""
    texture = lfr.ops.resize(torch.rand(channels, 32, 48), 2).clamp(0, 1)
    views = torch.empty(*grid, channels, 64, 96)
    for u, v in np.ndindex(grid):
        down, across = u - grid[0] // 2, v - grid[1] // 2
        views[u, v] = texture.roll((down, across), (1, 2))
        views[u, v, ..., : 48 - 2 * across] = texture.roll((-2 * down, -2 * across), (1, 2))[..., : 48 - 2 * across]
    return views


def levels(view):
    return (255 * view).round().expand(3, -1, -1).movedim(0, -1).numpy()


def test_the_mouse_moves_the_view_only_by_a_drag_or_on_the_map_and_the_epis_follow(show):
    shown = show(viz.viewer(coded()))
    shown.page.mouse.move(*shown.at(0.1, 0.9))
    assert shown.color(".stage", 0.5, 0.5) == [50, 100, 0] and shown.view == [2, 3]
    shown.drag(shown.at(0.5, 0.5), (200, -100))
    shown.page.mouse.move(*shown.at(0.9, 0.1), steps=3)
    assert (
        shown.color(".stage", 0.5, 0.5) == [0, 200, 0] and shown.view == [1, 5] and "[0, 4]" in shown.text(".caption")
    )
    assert [shown.color(".below", down, 0.5) for down in (0.1, 0.9)] == [[0, 0, 0], [0, 200, 0]]
    assert [shown.color(".beside", 0.5, across) for across in (0.1, 0.9)] == [[0, 200, 0], [100, 200, 0]]
    shown.page.mouse.click(*shown.at(0.9, 0.3, ".places"))
    assert shown.color(".stage", 0.5, 0.5) == [100, 50, 0]


def test_the_epis_are_labelled_and_mark_the_point(show):
    shown = show(viz.viewer(coded()))
    shown.page.mouse.click(*(clicked := shown.at(0.99, 0.2)))
    y, x = shown.point
    assert y == 23 and shown.color(".below", 0.5, 0.5) == [255, 255, 255]
    assert [shown.text(f"{epi} .label") for epi in (".below", ".beside")] == [
        "Horizontal EPI at y=23",
        f"Vertical EPI at x={x:.0f}",
    ]
    marks = [shown.at(0.5, 0.5, f"{part} .point") for part in (".stage", ".below", ".beside")]
    assert marks[0] == pytest.approx(clicked, abs=15)
    assert (marks[1][0], marks[2][1]) == pytest.approx(marks[0], abs=1)


def test_the_keyboard_reaches_everything(show):
    shown = show(viz.viewer(coded(size=(240, 320)), coded(size=(240, 320), blue=200)))
    shown.press("ArrowDown", "ArrowLeft", "ArrowDown", "1", "Shift+ArrowRight", "Shift+ArrowUp", "+", "]", "]")
    assert (shown.view, shown.point, shown.text(".scale")) == ([3, 2], [112, 168], "200%")
    assert [shown.color(".stage", 0.5, across) for across in (0.58, 0.62)] == [[100, 50, 0], [100, 50, 200]]
    for _ in range(12):
        shown.control("Divider").press("ArrowLeft")
    assert shown.color(".stage", 0.5, 0) == [100, 50, 200] and shown.view == [3, 2]
    shown.press("+", "+", "+", "d", "d", "d", "d", "d", "d", "Enter")
    assert "focused" in shown.text()
    shown.press("Escape")
    assert "One view" in shown.text() and shown.color(".stage", 0.5, 0.999) == [255, 255, 255]


def test_the_divider_is_dragged_between_light_fields_of_other_grids_and_sizes(show):
    shown = show(viz.viewer(coded(), coded((3, 3), (48, 64), blue=200)))
    assert [shown.color(".stage", 0.5, across) for across in (0.3, 0.7)] == [[50, 100, 0], [50, 50, 200]]
    shown.drag(shown.at(0.3, 0.5, ".split"), (-270, 0))
    assert [shown.color(".stage", 0.5, across) for across in (0.15, 0.3)] == [[50, 100, 0], [50, 50, 200]]
    assert shown.view == [2, 2] and "One view" in shown.text()


@pytest.mark.parametrize("scaling", [1, 1.25, 2])
def test_actual_pixels_are_exact_on_both_sides_at_any_display_scaling(show, scaling):
    large, small = torch.rand(1, 2, 3, 122, 163), torch.rand(1, 2, 3, 30, 40)
    screen = {} if scaling == 1 else {"device_scale_factor": scaling, "viewport": {"width": 800, "height": 480}}
    shown = show(viz.viewer(small, large), **screen)
    shown.control("Actual pixels").click()
    pixels = shown.pixels()
    assert shown.text(".scale") == "100%" and pixels.shape == (122, 163, 3)
    assert np.array_equal(pixels[:, 83:], levels(large[0, 1])[:, 83:])
    assert np.array_equal(pixels[:120, :80], levels(small[0, 1]).repeat(4, 0).repeat(4, 1)[:, :80])
    width, css = shown.part(".stage canvas").evaluate("c => [c.width, c.getBoundingClientRect().width]")
    assert width == pytest.approx(css * scaling, abs=0.5)


def test_the_wheel_zooms_at_the_pointer_and_a_drag_then_pans_both_sides(show):
    views = torch.rand(1, 2, 1, 900, 1200)
    shown = show(viz.viewer(views, views, megabytes=10))
    shown.control("Aperture").fill("0")
    assert int(shown.text(".scale")[:-1]) < 100
    shown.page.mouse.click(*(where := shown.at(0.3, 0.8)))
    before = shown.point
    for _ in range(6):
        shown.page.mouse.wheel(0, -100)
    shown.page.mouse.click(*where)
    assert shown.point == pytest.approx(before, abs=3) and int(shown.text(".scale")[:-1]) > 200
    shown.control("Actual pixels").click()
    pixels = shown.pixels()
    shown.drag(shown.at(0.6, 0.2), (30, -20))
    assert np.array_equal(shown.pixels()[:-20, 30:], pixels[20:, :-30]) and shown.view == [1, 2]


@pytest.mark.parametrize(
    "make",
    [
        lambda: lfr.LightField(halves()),
        lambda: lfr.LightField(halves((5, 5)).flip(0)),
        lambda: lfr.LightField(halves((1, 5), channels=1), bits=16),
    ],
    ids=["colour", "mirrored", "a grey 16-bit row"],
)
def test_a_click_focuses_on_that_object_and_the_aperture_sets_the_blur(show, make):
    scene = make()
    shown, centre = show(viz.viewer(scene)), levels(scene.center)
    sides = {0.25: np.s_[8:-8, 8:36], 0.75: np.s_[8:-8, 60:-8]}

    def errors():
        shown.control("Actual pixels").click()
        difference = np.abs(shown.pixels() - centre)
        shown.control("Fit").click()
        return {across: difference[side].mean() for across, side in sides.items()}

    assert max(errors().values()) == 0
    for sharp, blurred, disparity in ((0.25, 0.75, 2), (0.75, 0.25, 1)):
        shown.page.mouse.click(*shown.at(0.5, sharp))
        assert abs(shown.numbers(r"disparity (\S+)")[0]) == pytest.approx(disparity, abs=0.05)
        found = errors()
        assert found[sharp] < 2 and found[blurred] > 30
    shown.control("Aperture").fill("1")
    assert shown.numbers(r"(\d+) views") == [3 if scene.grid[0] == 1 else 5]
    shown.control("Aperture").fill("0")
    shown.page.mouse.click(*shown.at(0.5, 0.25))
    assert max(errors().values()) == 0
    assert shown.part(".beside").is_visible() == (scene.grid[0] > 1)
    assert ("16-bit views are shown in 8 bits" in shown.text(".panel")) == (scene.bits == 16)


def test_a_click_on_a_blank_patch_focuses_by_what_surrounds_it(show):
    wall = lfr.ops.resize(torch.rand(1, 48, 56), 2).clamp(0, 1)
    wall[:, 32:64, 40:72] = 0.5
    views = torch.stack([wall.roll(-shift, 2) for shift in range(-2, 3)])[None]
    wrong_map = torch.linspace(-2, 2, 112).expand(96, -1)
    shown = show(viz.viewer(lfr.LightField(views, wrong_map)))
    shown.press("Enter")
    assert shown.numbers(r"disparity (\S+)") == pytest.approx([1], abs=0.2)


def test_dark_views_do_not_dim_the_refocused_picture(show):
    views = torch.full((3, 5, 1, 24, 32), 0.6)
    views[::2, ::4], views[1, ::4] = 0, 0.5
    shown = show(viz.viewer(views))
    shown.press("Enter")
    assert shown.numbers(r"(\d+) views") == [11] and np.abs(shown.pixels() - 153).max() <= 1


def test_on_a_phone_fingers_look_focus_pinch_and_pan_and_the_page_still_scrolls(show):
    shown = show(viz.viewer(halves()), **PHONE)
    assert shown.page.evaluate("document.documentElement.scrollWidth") == 390
    shown.touch((shown.at(0.5, 0.3), (100, 0)))
    assert shown.view == [2, 5]
    shown.page.touchscreen.tap(*shown.at(0.5, 0.2))
    assert shown.numbers(r"disparity (\S+)") == pytest.approx([2], abs=0.05)
    scale = int(shown.text(".scale")[:-1])
    shown.touch((shown.at(0.5, 0.4), (-32, 0)), (shown.at(0.5, 0.6), (32, 0)))
    assert int(shown.text(".scale")[:-1]) == pytest.approx(2 * scale, rel=0.05) and shown.view == [2, 5]
    before = shown.at(0.5, 0.5, ".stage .point")
    shown.touch((shown.at(0.5, 0.5), (40, -30)))
    assert shown.at(0.5, 0.5, ".stage .point") == pytest.approx((before[0] + 40, before[1] - 30), abs=1)
    shown.press("0")
    shown.touch((shown.at(0.9, 0.5), (0, -150)))
    shown.page.wait_for_function("scrollY > 50")
    assert shown.view == [2, 5] and shown.page.evaluate("visualViewport.scale") == 1


def test_all_of_it_fits_a_laptops_screen_and_has_names(show):
    views = lfr.LightField(torch.rand(3, 3, 1, 200, 150), bits=16)
    shown = show(viz.viewer(views, views, megabytes=0.3))
    assert shown.part(".loss").count() == 2
    assert shown.page.evaluate("[document.documentElement.scrollWidth, document.documentElement.scrollHeight]") == [
        1280,
        800,
    ]
    named = dict(re.findall(r'- (\w+) "([^"]+)"', shown.root.aria_snapshot())[::-1])
    assert "3x3 views of 200x150" in named["img"] and named["status"] == "What is shown"
    assert {"application", "slider", "button"} <= named.keys()


def test_names_stay_text(show):
    names = ['"><b id=made>&amp;', "</title></script><b id=made>'`${1}\\ \u00e9\u6c34"]
    shown = show(viz.viewer(dict.fromkeys(names, coded())))
    assert shown.part(".name").all_text_contents() == names and shown.page.title() == ", ".join(names)
    assert shown.page.locator("#made").count() == 0


def test_a_notebooks_outputs_work_apart_and_leave_it_its_keys_and_scrolling(show):
    outputs = [lfr.LightField(x)._repr_mimebundle_()["text/html"] for x in (halves(), coded((1, 1)) * torch.nan)]
    page = show("<!doctype html><body style='height: 3000px'>").page
    insert = "html => { window.keys = []; document.onkeydown = e => keys.push(e.key); document.body.innerHTML = html }"
    page.evaluate(insert, outputs[0] + outputs[0] + outputs[1])
    page.locator(".lfrestore-viewer").nth(2).wait_for()
    first, second, single = (Shown(page, page.locator(".lfrestore-viewer").nth(index)) for index in range(3))
    first.page.mouse.click(*first.at(0.5, 0.25))
    first.press("ArrowDown", "d", "d", "x", "Control+b")
    assert (first.view, second.view) == ([3, 3], [2, 3]) and "focused" in first.text() and "One view" in second.text()
    assert page.evaluate("keys") == ["Control", "b"] and single.text() == "Point: y=12, x=16"
    scale = first.text(".scale")
    page.mouse.wheel(0, 100)
    page.wait_for_function("scrollY > 0")
    assert first.text(".scale") == scale


def test_without_scripts_a_still_remains(show):
    bundle = lfr.LightField(coded())._repr_mimebundle_()
    page = show(bundle["text/html"], java_script_enabled=False).page
    assert page.locator("img").bounding_box()["width"] == 32
    assert Image.open(io.BytesIO(base64.b64decode(bundle["image/jpeg"]))).size == (32, 24)


def test_all_light_fields_are_shrunk_alike_to_the_budget():
    views = torch.rand(3, 5, 3, 400, 600)
    views[1, 2] = 0  # The centre view must not speak for all.
    page = viz.viewer(views[..., ::4, ::4], views, views[:1, :1, :, :200, :200], megabytes=1)
    assert 0.5e6 < len(page.html) < 1.2e6 and "shrunk to" in page.losses[0]
    images = [decoded(layer["views"][0]) for layer in stored(page.html)]
    shares = [image.width / width for image, width in zip(images, (150, 600, 200), strict=True)]
    assert {image.format for image in images} == {"JPEG"} and max(shares) - min(shares) < 0.01


def test_the_command_encodes_both_sides_alike_and_its_advice_loses_nothing(tmp_path, capsys):
    lfr.save(views := torch.rand(3, 5, 3, 80, 100), source := tmp_path / "scene", bits=8)

    def written(megabytes):
        with pytest.raises(SystemExit, match=r"^0$"):
            main(
                [
                    "view",
                    *[str(source)] * 2,
                    "-o",
                    str(page := tmp_path / f"{megabytes}.html"),
                    "--megabytes",
                    megabytes,
                ]
            )
        first, second = stored(page.read_text("utf-8"))
        assert first["views"] == second["views"]
        return decoded(first["views"][0]), capsys.readouterr().err

    image, note = written("0.8")
    assert image.format == "JPEG" and "stored as JPEG" in note
    image, note = written(re.search(r"--megabytes (\d+)", note)[1])
    assert np.array_equal(image, levels(views[0, 0])) and not note
