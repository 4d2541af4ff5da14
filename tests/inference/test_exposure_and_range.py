"""What `restore` estimates once for a frame: a gain, the views' exposures, and the range of disparity."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import lfrestore as lfr
from lfrestore import metrics, ops
from lfrestore.geometry.exposure import exposure_gain
from lfrestore.ops.blur import gaussian_blur


class Squared(torch.nn.Module):
    """Gives another answer at any other brightness."""

    spec = lfr.ModelSpec(scale=2, tile_margin=2)

    def forward(self, x):
        return ops.resize(x * x, 2)


def wall(disparity, grid=(5, 5), size=(64, 80), contrast=3.0):
    """RGB views of a textured plane."""
    reach = abs(disparity) * max(grid)
    texture = 0.5 + contrast * (gaussian_blur(torch.rand(3, size[0] + 2 * reach, size[1] + 2 * reach), 1.2) - 0.5)
    ys, xs = ([reach + disparity * step for step in range(count)] for count in grid)
    return torch.stack([torch.stack([texture[:, y : y + size[0], x : x + size[1]] for x in xs]) for y in ys])


@given(halvings=st.integers(2, 12), tile=st.sampled_from([None, 8]), channels=st.sampled_from([1, 3]))
def test_dark_data_is_restored_as_bright_data_is(halvings, tile, channels):
    views = wall(1, (2, 3), (20, 24))[:, :, :channels].clamp(0, 1)
    views[..., :12] /= 8  # Tiles that chose their own gains would differ.
    dark = lfr.restore(views / 2**halvings, Squared(), tile=tile, clamp=False)
    torch.testing.assert_close(dark.data * 2**halvings, lfr.restore(views, Squared(), clamp=False).data)


def test_ordinary_black_and_sparse_scenes_get_no_gain():
    spot = torch.zeros(3, 2, 1, 40, 50)
    spot[..., 7:10, 7:10] = 0.8
    assert [exposure_gain(views) for views in (0.4 * wall(0), spot, 0 * spot, spot[..., :1, :1])] == [1] * 4


def test_a_hot_pixel_neither_stops_the_gain_nor_is_lost():
    clean = wall(0, (2, 3), (20, 24)).clamp(0, 1) / 16
    hot = clean.clone()
    hot[..., 4, 5] = 1
    with_it, without = (lfr.restore(views, Squared()).data for views in (hot, clean))
    torch.testing.assert_close(with_it[..., 20:, :], without[..., 20:, :])
    assert with_it[..., 8:10, 10:12].min() > 0.6


@pytest.mark.parametrize("model", ["bicubic", "plane_sweep"])
def test_results_keep_the_inputs_bit_depth(model):
    source = lfr.LightField(torch.rand(2, 3, 3, 8, 9), bits=16)
    assert lfr.restore(source, model).bits == lfr.data.add_water(source).bits == 16


@pytest.mark.parametrize(
    ("model", "grid", "disparity", "tile"),
    [("plane_sweep", (3, 2), 13, None), ("plane_sweep", (1, 3), -17, 32), ("oacc", (5, 5), -6, None)],
)
def test_disparity_past_a_models_range(model, grid, disparity, tile):
    found = lfr.restore(wall(disparity, grid, (72, 88)), model, tile=tile).disparity
    assert metrics.badpix(found, torch.full_like(found, disparity), 0.3) < 8


def test_a_near_thing_far_outside_the_range_of_its_ground():
    views, near = wall(-1, (3, 3), (80, 96)), torch.rand(3, 30, 30)
    for u in range(3):
        for v in range(3):
            top, left = 25 - 14 * (u - 1), 30 - 14 * (v - 1)
            views[u, v, :, top : top + 30, left : left + 30] = near
    found = lfr.restore(views, "plane_sweep").disparity
    assert found[28:52, 33:57].median() == pytest.approx(14, abs=0.1)
    assert found[:20].median() == pytest.approx(-1, abs=0.1)


def test_a_stated_range_is_obeyed():
    model = lfr.create_model("plane_sweep", min_disparity=-2, max_disparity=2)
    assert lfr.restore(wall(6, (2, 3)), model).disparity.abs().max() <= 2


@pytest.mark.parametrize("change", ["gain", "colour", "offset", "gamma", "dark"])
def test_disparity_survives_a_rigs_differences(change):
    views, spread = wall(2, (3, 4), contrast=0.5), 0.1 * (torch.rand(3, 4, 3, 1, 1) - 0.5)
    uneven = {
        "gain": views * (1 + spread[:, :, :1]),
        "colour": views * (1 + spread),
        "offset": views + spread / 2,
        "gamma": views ** (1 + spread),
        "dark": views * (1 + spread) / 64,
    }[change]
    found = lfr.restore(uneven, "plane_sweep", tile=40)
    assert torch.equal(found.data, uneven)
    assert metrics.badpix(found.disparity, torch.full(found.size, 2.0), 0.1) < 1


def test_even_views_within_the_range_get_the_models_own_answer():
    views, model = lfr.data.example_scene((3, 5), (64, 80)).data, lfr.create_model("plane_sweep")
    torch.testing.assert_close(lfr.restore(views, model).disparity, model(ops.rgb_to_luma(views)[None])[0])


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("oacc", {"grid": (0, 5)}), ("oacc", {"max_disparity": 10**6}), ("plane_sweep", {"step": 1e-9})],
)
def test_sizes_that_cannot_run_are_refused(name, arguments):
    with pytest.raises(ValueError, match="expected"):
        lfr.create_model(name, **arguments)
