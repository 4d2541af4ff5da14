"""`estimate_disparity` with the shipped weights."""

import pytest
import torch

import lfrestore as lfr
from lfrestore.metrics import badpix
from lfrestore.ops.blur import gaussian_blur


def plane(disparity, grid, size=(48, 56), blank=None):
    """RGB views of a textured plane, at a disparity of whole or half pixels. `blank` is a part without texture."""
    step, generator = round(2 * disparity), torch.Generator().manual_seed(0)
    reach = abs(step) * (max(grid) // 2)
    texture = torch.rand(3, 2 * (size[0] + reach), 2 * (size[1] + reach), generator=generator)
    texture = 0.5 + 3 * (gaussian_blur(texture, 2.4) - 0.5)
    if blank is not None:
        texture[:, reach:, reach:][:, 2 * blank : 2 * (size[0] - blank), 2 * blank : 2 * (size[1] - blank)] = 0.5
    ys, xs = ([reach + step * (view - count // 2) for view in range(count)] for count in grid)
    views = [texture[:, y::2, x::2][:, : size[0], : size[1]] for y in ys for x in xs]
    return torch.stack(views).unflatten(0, grid)


def noisy(views, level=8):
    return (views + level / 255 * torch.randn(views.shape, generator=torch.Generator().manual_seed(1))).clamp(0, 1)


def estimate(views, *model, **options):
    return lfr.estimate_disparity(views, *model, orientation="keep", **options)


def wrong(found, disparity, threshold):
    return badpix(found.disparity, torch.full_like(found.disparity, disparity), threshold, border=8)


@pytest.mark.parametrize("grid", [(1, 2), (3, 1), (2, 3), (5, 4), (1, 11), (10, 7)])
@pytest.mark.parametrize("channels", [1, 3])
def test_a_noisy_plane_on_any_grid(grid, channels):
    found = estimate(noisy(plane(-1.5, grid, (33, 42))[:, :, :channels], 4), search_range=(-2, 1))
    assert wrong(found, -1.5, 0.25) < 5


@pytest.fixture(scope="module")
def noisy_scene():
    scene = lfr.data.example_scene((5, 5), (88, 104))
    return scene, estimate(noisy(scene.data))


def test_few_pixels_of_a_noisy_scene_are_off_by_a_pixel(noisy_scene):
    scene, found = noisy_scene
    assert badpix(found.disparity, scene.disparity, 1) < 3


def test_most_of_a_noisy_scene_is_right_and_the_confidence_tells_which(noisy_scene):
    scene, found = noisy_scene
    assert badpix(found.disparity, scene.disparity) < 35
    right = (found.disparity - scene.disparity).abs() < 0.125
    assert abs(found.confidence.mean() - right.float().mean()) < 0.1
    assert found.confidence[right].mean() > found.confidence[~right].mean() + 0.2


@pytest.mark.parametrize("search_range", [None, (-40, 12)])
def test_disparity_past_the_default_range(search_range):
    assert wrong(estimate(plane(9, (3, 2), (64, 72)), search_range=search_range), 9, 0.2) < 5


def test_a_range_is_obeyed_and_what_lies_outside_it_has_no_confidence():
    views = plane(3, (3, 4))
    found = estimate(views, search_range=(-1, 0.7))
    assert found.disparity.min() >= -1 and found.disparity.max() <= 0.7 and found.confidence.mean() < 0.2
    assert estimate(views, "plane_sweep", search_range=(-1, 0.5)).disparity.max() <= 0.5
    stated = lfr.create_model("sweepnet", pretrained=True, min_disparity=-1, max_disparity=0.7)
    assert torch.equal(lfr.restore(views, stated, orientation="keep").disparity, found.disparity)


def test_a_large_blank_is_filled_from_its_surroundings():
    views = noisy(plane(1, (3, 2), (176, 184), blank=16))
    filled, raw = (estimate(views, fill=fill, search_range=(-3, 2)) for fill in (True, False))
    assert wrong(filled, 1, 0.3) < 2 < wrong(raw, 1, 0.3)
    assert filled.confidence[70:110, 70:110].mean() < 0.3


def test_tiles_agree_with_the_whole_frame():
    views = noisy(lfr.data.example_scene((3, 2), (40, 150)).data)
    whole, tiled = (estimate(views, tile=tile) for tile in (None, 48))
    assert badpix(tiled.disparity, whole.disparity, border=0) < 3
    assert (tiled.confidence - whole.confidence).abs().mean() < 0.02


def test_the_result_fits_its_views_once_their_order_is_corrected():
    scene = lfr.data.example_scene((3, 5), (64, 72))
    with pytest.warns(lfr.OrientationWarning):
        found = lfr.estimate_disparity(lfr.LightField(scene.data.flip(1), bits=16))
    result = found.light_field
    # Occlusions blur even the true map's photograph, so that one is the measure.
    ours, true = (
        (lfr.ops.refocus(each.data[None], each.disparity[None])[0] - scene.data[1, 2]).abs().mean()
        for each in (result, scene)
    )
    assert ours <= true
    assert result.disparity_estimated and result.bits == 16


def test_self_ensemble_runs():
    found = lfr.restore(plane(1, (3, 1), (21, 26)), "sweepnet", self_ensemble=True, orientation="keep")
    assert found.disparity.median() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("grid", "options", "words"),
    [
        ((1, 1), {}, "two views"),
        ((2, 3), {"search_range": (1, -1)}, "expected a range"),
        ((5, 5), {"model": "oacc", "search_range": (-1, 1)}, "keeps the range"),
        ((2, 3), {"model": "bicubic"}, "estimates no disparity"),
    ],
)
def test_what_cannot_be_done_is_refused(grid, options, words):
    with pytest.raises(ValueError, match=words):
        lfr.estimate_disparity(torch.rand(*grid, 3, 8, 9), **options)


def test_clean_cotton(real_data):
    scene = lfr.load(real_data / "scenes/cotton")[:, :, 128:288, 96:288]
    assert badpix(estimate(scene, search_range=(-2, 2)).disparity, scene.disparity) < 3


@pytest.mark.filterwarnings("error::lfrestore.OrientationWarning")
def test_a_map_whose_nearer_things_are_lower_says_so(real_data):
    views = lfr.load(real_data / "scenes/lego_knights", views=(7, 7)).data[..., 64:, :224]
    knight, wall = (95, 40), (30, 105)
    with pytest.warns(lfr.OrientationWarning, match="nearer things have the lower disparities"):
        stored = lfr.estimate_disparity(views, search_range=(-2, 2)).disparity
    usual = lfr.estimate_disparity(views.flip(0, 1), search_range=(-2, 2)).disparity
    assert stored[knight] + 1 < stored[wall] and usual[knight] > usual[wall] + 1
