"""Making new views: the models, and `restore` with them."""

import pytest
import torch
import torch.nn.functional as F

import lfrestore as lfr
from lfrestore.cli import main
from lfrestore.geometry.cell_matching import occupied_planes
from lfrestore.geometry.orientation import OrientationWarning
from lfrestore.models.new_views.cells import cell_at

WARPING = ["warp_views", "epifold_views"]


def texture(seed, size):
    noise = torch.rand(1, 3, size[0] // 3, size[1] // 3, generator=torch.Generator().manual_seed(seed))
    return 0.2 + 0.6 * F.interpolate(noise, size, mode="bilinear")[0]


def card_scene(grid, near, far, size=(48, 64)):
    """A card before a wall, each moved by whole pixels from view to view, so that every view is exact."""
    wall, card, mask = texture(0, size), texture(1, size), torch.zeros(size, dtype=torch.bool)
    mask[size[0] // 3 : -size[0] // 3, size[1] // 3 : -size[1] // 3] = True

    def view(u, v):
        def moved(x, disparity):
            return x.roll((disparity * (grid[0] // 2 - u), disparity * (grid[1] // 2 - v)), (-2, -1))

        return torch.where(moved(mask, near), moved(card, near), moved(wall, far))

    return torch.stack([torch.stack([view(u, v) for v in range(grid[1])]) for u in range(grid[0])])


def psnr_inside(output, target, border):
    return float(-10 * (output - target)[..., border:-border, border:-border].square().mean().log10())


def test_blending_is_linear_interpolation_over_the_grid():
    x = torch.rand(2, 3, 3, 5, 6)
    expected = F.interpolate(x.flatten(2).permute(2, 0, 1)[None], (4, 5), mode="bilinear", align_corners=True)
    output = lfr.restore(x, "blend_views", to_views=(4, 5)).data
    torch.testing.assert_close(output, expected[0].permute(1, 2, 0).view_as(output))


@pytest.mark.parametrize("name", WARPING)
@pytest.mark.parametrize(("given", "dense"), [((2, 2), (3, 3)), ((3, 2), (5, 3)), ((1, 2), (1, 5)), ((2, 1), (3, 1))])
def test_new_views_follow_parallax_and_given_ones_are_unchanged(name, given, dense):
    scene = card_scene(dense, near=2, far=2)
    places = [slice(None, None, max(1, (m - 1) // max(1, n - 1))) for n, m in zip(given, dense, strict=True)]
    model = lfr.create_model(name, pretrained=True, reach=10)
    output = lfr.restore(lfr.LightField(scene[*places], bits=16), model, to_views=dense)
    assert output.bits == 16
    assert torch.equal(output.data[*places], scene[*places])
    assert psnr_inside(output.data, scene, 10) > 45


@pytest.mark.parametrize("name", WARPING)
def test_occlusions_are_handled(name):
    scene, model = card_scene((3, 3), near=2, far=-1), lfr.create_model(name, pretrained=True, reach=6)
    warped, blended = (lfr.restore(scene[::2, ::2], m, to_views=(3, 3)).data for m in (model, "blend_views"))
    assert psnr_inside(warped, scene, 6) > psnr_inside(blended, scene, 6) + 10


@pytest.mark.parametrize("name", WARPING)
@pytest.mark.parametrize(("near", "far"), [(10, 7), (-7, -10)])
def test_twenty_pixels_between_the_given_views(name, near, far):
    scene = card_scene((3, 3), near, far, size=(84, 96))
    output = lfr.restore(scene[::2, ::2], name, to_views=(3, 3)).data
    assert psnr_inside(output, scene, 20) > 35


def test_only_the_planes_that_a_scene_spans_are_swept():
    planes = occupied_planes(cell_at(card_scene((2, 2), 9, 3, size=(90, 120))[None], 0, 0), 32)
    assert -6 <= planes[0] <= 3
    assert 9 <= planes[-1] <= 18


@pytest.mark.parametrize("name", WARPING)
def test_tiles_give_what_the_whole_frame_does(name):
    given = card_scene((1, 2), near=3, far=-2, size=(36, 200))
    model = lfr.create_model(name, pretrained=True, reach=4)
    whole, tiled = (lfr.restore(given, model, to_views=(1, 3), tile=tile).data for tile in (200, 64))
    assert psnr_inside(tiled, whole, 1) > 50


@pytest.mark.parametrize("disorder", [lambda x: x.flip(0), lambda x: x.flip(0, 1), lambda x: x.transpose(0, 1)])
def test_views_come_back_in_the_order_given(disorder):
    given, model = lfr.data.example_scene((3, 3), (96, 108)).data, lfr.create_model("warp_views", reach=4)
    expected = disorder(lfr.restore(given, model, to_views=(3, 5)).data)
    with pytest.warns(OrientationWarning):
        output = lfr.restore(disorder(given), model, to_views=tuple(expected.shape[:2]))
    assert torch.equal(output.data, expected)


@pytest.mark.parametrize("name", WARPING)
def test_a_blank_grey_scene_of_any_size_stays_as_it_is(name):
    output = lfr.restore(lfr.LightField(torch.full((2, 2, 1, 3, 5), 0.4)), name, to_views=(3, 4)).data
    torch.testing.assert_close(output, torch.full((3, 4, 1, 3, 5), 0.4), atol=1e-4, rtol=0)


def test_self_ensemble_keeps_a_grid_that_is_not_square():
    x = torch.rand(2, 2, 3, 5, 6)
    plain, ensembled = (lfr.restore(x, "blend_views", to_views=(3, 5), self_ensemble=on).data for on in (False, True))
    torch.testing.assert_close(ensembled, plain)


@pytest.mark.parametrize(
    ("model", "given", "dense", "message"),
    [
        ("blend_views", (3, 3), (6, 6), "evenly spaced.*such as 5x5, 7x7, 9x9"),
        ("blend_views", (1, 2), (7, 7), "such as 1x3"),
        ("blend_views", (5, 5), (3, 3), "take fewer with views="),
        ("blend_views", (1, 1), (1, 1), "two views or more"),
        ("bicubic", (2, 2), (7, 7), "makes no new views"),
    ],
)
def test_another_grid_is_a_clear_error(model, given, dense, message):
    with pytest.raises(ValueError, match=message):
        lfr.restore(torch.rand(*given, 3, 8, 6), model, to_views=dense)


@pytest.mark.parametrize("with_disparity", [False, True])
def test_every_weight_learns_with_and_without_true_disparity(with_disparity):
    model, scene = lfr.create_model("epifold_views", reach=4), card_scene((3, 3), 1, 1, size=(18, 21))[None]
    terms = model.training_loss((scene[:, ::2, ::2], scene, *[torch.ones(1, 2, 2, 18, 21)] * with_disparity))
    assert ("disparity" in terms) == with_disparity
    sum(terms.values()).backward()
    assert [name for name, weight in model.named_parameters() if not weight.grad.abs().sum() > 0] == []


def test_the_command_makes_new_views_with_the_shipped_model(tmp_path):
    lfr.save(lfr.LightField(card_scene((2, 2), 2, 0, size=(18, 21))), tmp_path / "rig.h5")
    with pytest.raises(SystemExit, match="0"):
        main(["restore", str(tmp_path / "rig.h5"), "-o", str(tmp_path / "dense.h5"), "--to-views", "3x4"])
    expected = lfr.restore(lfr.load(tmp_path / "rig.h5"), "epifold_views", to_views=(3, 4))
    assert torch.equal(lfr.load(tmp_path / "dense.h5").data, expected.data)


def test_the_shipped_model_beats_warping_on_a_real_lattice(real_data):
    crate = lfr.load(real_data / "scenes/boxes")[::3, ::3, 300:440, 120:280].data
    warped, learned = (lfr.restore(crate[::2, ::2], name, to_views=(3, 3)).data for name in WARPING)
    assert psnr_inside(learned, crate, 16) > psnr_inside(warped, crate, 16) + 1
