"""The viewer, in a real browser with no network."""

import base64
import io
import shutil

import pytest
import torch
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import lfrestore as lfr
from lfrestore import viz

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(offline=True, viewport={"width": 900, "height": 900}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
    yield page
    page.close()
    assert not faults


def coded(grid=(3, 5), size=(24, 32), blue=0):
    """Red tells the view's row and green its column. The last row and column of pixels are white."""
    views = torch.full((*grid, 3, *size), blue / 255)
    views[:, :, 0] = 50 / 255 * torch.arange(grid[0])[:, None, None, None]
    views[:, :, 1] = 50 / 255 * torch.arange(grid[1])[:, None, None]
    views[..., -1, :] = views[..., -1] = 1
    return views


def opened(page, viewer, folder):
    viewer.save(folder / "page.html")
    page.goto((folder / "page.html").as_uri())
    expect(page.locator(".hint").first).to_contain_text("View")
    return page.locator(".stage").first


def color(page, part, down, across):
    read = "(c, [y, x]) => [...c.getContext('2d').getImageData(x * c.width, y * c.height, 1, 1).data].slice(0, 3)"
    return page.locator(f".{part} canvas").evaluate(read, [down, across])


def test_the_pointer_and_the_keys_move_the_viewpoint_and_the_epis_follow(page, tmp_path):
    stage = opened(page, viz.viewer(coded()), tmp_path)
    assert color(page, "stage", 0.5, 0.5) == [50, 100, 0]
    stage.hover(position={"x": stage.bounding_box()["width"] - 3, "y": 3})
    assert color(page, "stage", 0.5, 0.5) == [0, 200, 0]
    assert [color(page, "below", down, 0.5) for down in (0.1, 0.9)] == [[0, 0, 0], [0, 200, 0]]
    assert [color(page, "beside", 0.5, across) for across in (0.1, 0.9)] == [[0, 200, 0], [100, 200, 0]]
    for key in ("ArrowDown", "ArrowLeft", "ArrowDown", "ArrowDown"):
        stage.press(key)
    assert color(page, "stage", 0.5, 0.5) == [100, 150, 0]
    stage.click(position={"x": 3, "y": stage.bounding_box()["height"] - 3})
    expect(page.locator(".hint")).to_contain_text("y=23, x=0")
    assert color(page, "below", 0.5, 0.5) == [255, 255, 255] and color(page, "beside", 0.5, 0.5) == [50, 0, 0]


def test_the_slider_parts_two_light_fields_of_other_grids_and_sizes(page, tmp_path):
    opened(page, viz.viewer(coded(), coded((3, 3), (48, 64), blue=200)), tmp_path)
    assert [color(page, "stage", 0.5, across) for across in (0.3, 0.7)] == [[50, 100, 0], [50, 50, 200]]
    page.locator("input").fill("0.2")
    assert color(page, "stage", 0.5, 0.3) == [50, 50, 200]


def test_names_stay_text(page, tmp_path):
    names = ['"><b id=made>&amp;', "</title></script><b id=made>'`${1}\\ \u00e9\u6c34"]
    opened(page, viz.viewer(dict.fromkeys(names, coded())), tmp_path)
    assert page.locator(".name").all_text_contents() == names and page.title() == ", ".join(names)
    assert page.locator("#made").count() == 0


def test_a_notebooks_output_works_twice_in_one_page(page):
    output = lfr.LightField(coded())._repr_mimebundle_()["text/html"]
    page.evaluate("output => { document.body.innerHTML = output + output }", output)
    expect(page.locator(".hint")).to_contain_text(["View (1, 2)", "View (1, 2)"])


def test_without_scripts_a_still_remains(browser):
    bundle = lfr.LightField(coded())._repr_mimebundle_()
    page = browser.new_page(java_script_enabled=False, offline=True)
    page.set_content(bundle["text/html"])
    assert page.locator("img").bounding_box()["width"] == 32
    assert Image.open(io.BytesIO(base64.b64decode(bundle["image/jpeg"]))).size == (32, 24)


def test_a_large_light_field_is_shrunk_to_the_budget_and_says_so():
    views = torch.rand(7, 9, 3, 200, 300)
    views[3, 4] = 0  # The centre view must not speak for all.
    shown = viz.viewer(views, megabytes=1).html
    assert 0.5e6 < len(shown) < 1.1e6 and "JPEG at" in shown
