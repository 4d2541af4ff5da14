import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import lfrestore as lfr
from lfrestore import ops
from lfrestore.geometry.orientation import find_order
from lfrestore.inference import is_one_scene
from lfrestore.ops.blur import gaussian_blur


class Shear(torch.nn.Module):
    """Gives another answer for any other order of the views."""

    spec = lfr.ModelSpec("paired", scale=1, color="any")

    def forward(self, x):
        return (x + x.roll((1, 1), (1, 2)) * torch.linspace(0, 1, x.shape[2])[:, None, None, None]) / 2


@pytest.fixture(scope="module")
def scene():
    settings = lfr.data.SceneSettings(disparity=(2, 2))
    return lfr.data.render_scenes(1, (4, 5), (80, 96), seed=3, settings=settings)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_mirrored_axis_is_corrected_and_views_keep_their_order(scene, axis):
    views = scene.views[0]
    with pytest.warns(lfr.OrientationWarning, match="mirrored"):
        restored = lfr.restore(views.flip(axis), Shear())
    torch.testing.assert_close(restored.data, Shear()(views[None])[0].flip(axis))
    kept = lfr.restore(views.flip(axis), Shear(), orientation="keep")
    torch.testing.assert_close(kept.data, Shear()(views.flip(axis)[None])[0])


def plane(grid, size, disparity, seed=0):
    """Views of a textured plane, cut from one wall at a whole disparity."""
    reach = abs(disparity) * max(grid)
    wall = torch.rand(1, size[0] + 2 * reach, size[1] + 2 * reach, generator=torch.Generator().manual_seed(seed))
    wall = 0.5 + 3 * (gaussian_blur(wall, 1.2) - 0.5)
    starts = [[reach + disparity * step for step in range(count)] for count in grid]
    return torch.stack([torch.stack([wall[:, y : y + size[0], x : x + size[1]] for x in starts[1]]) for y in starts[0]])


def stored(views, flips=(), transposed=False, sweep=None):
    """The views as a rig might number them."""
    views = (views.transpose(0, 1) if transposed else views).flip(flips)
    if sweep == "rows":
        views[1::2] = views[1::2].flip(1)
    if sweep == "columns":
        views[:, 1::2] = views[:, 1::2].flip(0)
    return views


storage = st.tuples(
    st.sampled_from([(), (0,), (1,), (0, 1)]), st.booleans(), st.sampled_from([None, "rows", "columns"])
)


@settings(max_examples=60)
@given(
    storage=storage,
    grid=st.tuples(st.integers(2, 7), st.integers(2, 7)),
    disparity=st.sampled_from([-5, -1, 1, 2, 3]),
    seed=st.integers(0, 99),
)
def test_every_order_of_a_plane_is_found_up_to_the_sign_of_disparity(storage, grid, disparity, seed):
    views = plane(grid, (64, 80), disparity, seed)
    order = find_order(lfr.LightField(given_views := stored(views, *storage)))
    found = order.apply(given_views)
    assert torch.equal(found, views) or torch.equal(found, views.flip(0, 1))
    assert torch.equal(order.undo(found), given_views)
    assert order.changes != (torch.equal(given_views, views) or torch.equal(given_views, views.flip(0, 1)))


@pytest.mark.filterwarnings("ignore::lfrestore.OrientationWarning")
@given(storage=storage.filter(lambda storage: storage != ((0, 1), False, None)))
def test_occlusions_settle_the_sign_and_views_return_as_given(scene, storage):
    views = scene.views[0]
    restored = lfr.restore(stored(views, *storage), Shear())
    torch.testing.assert_close(restored.data, stored(Shear()(views[None])[0], *storage))


@settings(max_examples=60)
@given(
    grid=st.tuples(st.integers(1, 6), st.integers(1, 6)),
    disparity=st.integers(-9, 9),
    contrast=st.sampled_from([0, 0.02, 1]),
    noise=st.sampled_from([0, 0.01, 0.2]),
    seed=st.integers(0, 99),
)
def test_flat_noisy_and_uneven_views_in_order_are_left_so(grid, disparity, contrast, noise, seed):
    torch.manual_seed(seed)
    views = 0.5 + contrast * (plane(grid, (56, 72), disparity, seed) - 0.5)
    views = views * (0.95 + 0.1 * torch.rand(*grid, 1, 1, 1)) + noise * torch.randn(views.shape)
    assert not find_order(lfr.LightField(views)).changes


def test_a_column_of_views_given_as_a_row():
    assert lfr.survey(plane((4, 1), (64, 80), 1).transpose(0, 1)).orientation == "transposed"


def test_a_model_for_one_grid_takes_it_transposed(scene):
    model = Shear()
    model.spec = lfr.ModelSpec("paired", scale=1, color="any", grid=(4, 5))
    with pytest.warns(lfr.OrientationWarning, match="transposed"):
        assert lfr.restore(scene.views[0].transpose(0, 1), model).grid == (5, 4)


@pytest.mark.parametrize("storage", [((0,), False, None), ((), True, "columns")])
def test_a_disparity_model_returns_the_views_that_its_map_fits(scene, storage):
    with pytest.warns(lfr.OrientationWarning, match="as are the views"):
        found = lfr.restore(stored(scene.views[0], *storage), "plane_sweep")
    assert torch.equal(found.data, scene.views[0])
    assert (found.disparity - scene.center_disparity[0]).abs().median() < 0.05


@pytest.mark.parametrize("axis", [0, 1])
def test_with_no_occlusions_the_rows_are_reversed(axis):
    assert lfr.survey(plane((3, 5), (64, 80), 2).flip(axis)).orientation == "rows reversed"


def test_crops_of_dice_get_the_sign_of_its_whole_frame(real_data):
    dice = lfr.load(real_data / "scenes/dice")
    crops = [dice[:, :, y : y + 200, x : x + 260] for y in (40, 200, 360) for x in (60, 290, 520)]
    assert {find_order(each, stable_sign=True).name for each in (dice, *crops)} == {"rows reversed"}


def test_the_survey_names_two_reversed_axes(scene):
    upright, reversed_ = (lfr.survey(scene.views[0].flip(axes)) for axes in ((), (0, 1)))
    assert (upright.both_reversed, reversed_.both_reversed) == (False, True)
    assert upright.description == "consistent" and "both angular axes" in reversed_.description


def test_unrelated_pictures_are_not_one_scene(scene):
    pictures = lfr.data.render_scenes(6, (1, 1), (80, 96), seed=1).views.view(2, 3, 3, 80, 96)
    assert not is_one_scene(lfr.LightField(pictures))
    noisy = scene.views[0] / 4 + 0.1 * torch.randn(scene.views[0].shape)
    wide, swept = plane((2, 3), (64, 80), 14), stored(scene.views[0], sweep="rows")
    for views in (noisy, wide, swept, pictures[:1, :1], torch.rand(3, 2, 3, 40, 50), torch.zeros(3, 2, 1, 40, 50)):
        assert is_one_scene(lfr.LightField(views))


def test_weak_evidence_changes_nothing(scene):
    still = scene.views[0, :1, :1].expand(5, 5, -1, -1, -1)
    for views in (torch.rand(5, 5, 1, 64, 64), still + 0.02 * torch.randn(still.shape), scene.views[0, :1]):
        assert lfr.survey(lfr.LightField(views)).orientation == "unclear"
    assert lfr.survey(lfr.LightField(scene.views[0].flip(0, 1))).orientation == "consistent"


def test_the_survey_finds_the_disparity_range_and_dark_corners(scene):
    views = scene.views[0].clone()
    views[0, 0] *= 0.2
    found = lfr.survey(lfr.LightField(views))
    assert (found.dark_views, found.bright_grid) == ([(0, 0)], (3, 3))
    truth = scene.center_disparity.quantile(torch.tensor([0.02, 0.98]))
    torch.testing.assert_close(torch.tensor(found.disparity), truth, atol=0.3, rtol=0)


@pytest.mark.parametrize(
    "name", ["boxes", "general_11", "lytro_2067", "lego_knights", "Tarot Cards S", "dice", "colour_chart", "bikes_rim"]
)
def test_real_scenes(real_data, name):
    found = lfr.survey(lfr.load(real_data / "scenes" / name, views=(5, 5)))
    assert found.orientation.endswith("reversed" if name == "dice" else "consistent")
    assert (max(map(abs, found.disparity)) > 6) == (name == "dice")
    assert found.both_reversed == (name == "lego_knights")


@pytest.mark.filterwarnings("ignore::lfrestore.OrientationWarning")
def test_mirroring_boxes_costs_nothing(real_data):
    sharp = lfr.load(real_data / "scenes/boxes", views=(3, 3)).data[..., 128:384, 128:384]
    plain, *mirrored = (
        lfr.metrics.psnr(lfr.restore(ops.resize(views, 1 / 4), "oht_t"), views)
        for views in (sharp, sharp.flip(0), sharp.flip(1))
    )
    assert max(abs(score - plain) for score in mirrored) < 0.02
