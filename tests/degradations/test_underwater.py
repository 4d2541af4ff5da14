"""Simulated water, the scores and baselines for it, and the shipped weights."""

import math

import numpy as np
import pytest
import scipy.io
import torch
from scipy import ndimage
from skimage import color

import lfrestore as lfr
from lfrestore import metrics, ops
from lfrestore.data import SceneSettings, Water, add_water, render_scenes
from lfrestore.geometry import plane_sweep
from lfrestore.geometry.disparity import project_disparity
from lfrestore.ops.blur import gaussian_blur
from lfrestore.tasks import underwater

CALM = {"blur": 0, "particles": 0, "noise": 0}


@pytest.fixture(scope="module")
def rendered():
    return render_scenes(1, (3, 4), (72, 88), seed=3, settings=SceneSettings(disparity=(3, 3)))


@pytest.fixture(scope="module")
def scene(rendered):
    return lfr.LightField(rendered.views[0], rendered.center_disparity[0])


@pytest.fixture
def offline(monkeypatch):
    def missing(name):
        raise FileNotFoundError("its weights could not be downloaded")

    monkeypatch.setattr(underwater, "learned_metric", missing)
    monkeypatch.delenv(underwater.FADE_VARIABLE, raising=False)


def linear(views):
    return color.rgb2xyz(views.movedim(-3, -1).numpy()) @ np.linalg.inv(color.colorconv.xyz_from_rgb).T


def test_light_follows_beers_law_in_depth_and_distance():
    grey = torch.full((1, 1, 3, 4, 6), 0.8)
    near, far, deep = (
        linear(add_water(grey, Water("II", depth, (distance, distance), veil=0, **CALM)).center)[0, 0]
        for depth, distance in ((0, 1), (0, 3), (4, 1))
    )
    np.testing.assert_allclose(far / linear(grey)[0, 0, 0, 0], (near / linear(grey)[0, 0, 0, 0]) ** 3, rtol=1e-4)
    np.testing.assert_allclose(deep / near, np.exp(-4 * (np.array([0.26, 0.076, 0.068]) - 0.068)), rtol=1e-4)


def test_the_ocean_is_blue_the_coast_green_and_far_things_fade_into_the_veil():
    black = lfr.LightField(torch.zeros(1, 1, 3, 4, 200), torch.linspace(-1, 1, 200).expand(4, -1))
    ocean, coast = (add_water(black, Water(kind, **CALM)).center[:, 0] for kind in ("I", "3C"))
    assert (ocean.argmax(0) == 2).all() and (coast.argmax(0) == 1).all()
    assert (ocean.diff() <= 0).all() and ocean[2, 0] > ocean[2, -1] + 0.1


def test_other_views_get_the_renderers_own_disparity(rendered):
    steps = torch.cartesian_prod(torch.arange(3) - 1, torch.arange(4) - 2)
    errors = (project_disparity(rendered.center_disparity, steps) - rendered.disparity.flatten(1, 2)).abs()
    unmoved = (rendered.center_disparity[:, None] - rendered.disparity.flatten(1, 2)).abs()
    assert (errors > 0.1).float().mean() < 0.5 * (unmoved > 0.1).float().mean()


def test_water_and_its_particles_are_consistent_across_views_and_repeat_from_a_seed(scene):
    flat = lfr.LightField(torch.zeros(3, 3, 1, 60, 80), torch.zeros(60, 80))
    specks = add_water(flat, Water(particles=1e-3, noise=0)).data
    assert specks.std((3, 4)).min() > 1e-3 and (specks - specks[1, 1]).abs().max() < 0.5 * (specks - specks.min()).max()
    wet = add_water(scene, Water(**CALM)).data[None]
    assert (ops.warp_to_center(wet, scene.disparity[None]) - wet[:, 1, 2]).abs().median() < 0.003
    first, again, other = (add_water(scene, "ocean", seed=seed).data for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert (add_water(scene.data, "ocean", seed=1).data - first).abs().median() < 0.02


def test_a_mirrored_capture_gets_the_same_water(scene):
    plain, mirrored = (add_water(views, Water(**CALM)).data for views in (scene.data, scene.data.flip(0)))
    torch.testing.assert_close(mirrored.flip(0), plain)


def test_the_blur_is_scipys():
    x = torch.rand(2, 3, 9)
    np.testing.assert_allclose(gaussian_blur(x, 2), ndimage.gaussian_filter(x, 2, truncate=3, axes=(1, 2)), atol=1e-6)


def test_delta_e_is_scikit_images():
    first, second = torch.rand(2, 2, 3, 3, 30, 40, dtype=torch.float64)
    first[0, 0] = first[0, 0, :1]
    expected = color.deltaE_ciede2000(*(color.rgb2lab(x.movedim(2, -1).numpy()) for x in (first, second)))
    np.testing.assert_allclose(metrics.delta_e(first, second, reduction="none"), expected.mean((2, 3)), atol=2e-3)


def test_uiqm_and_uciqe_on_images_with_known_answers():
    red = torch.tensor([200, 50, 50])[:, None, None].expand(3, 16, 24) / 255
    assert metrics.uiqm(red).item() == pytest.approx(0.0282 * -0.0268 * math.hypot(150, 75), abs=1e-5)
    lightness, a, b = color.rgb2lab(red[:, 0, 0].numpy())
    assert metrics.uciqe(red).item() == pytest.approx(0.2576 * math.hypot(a, b) / math.hypot(lightness, a, b), abs=1e-4)
    # Every block spans the same two greys, and one-pixel stripes have a Sobel edge at the border alone.
    stripes = torch.tensor([60, 180]).repeat(3, 8, 400) / 255
    ratio = (1026 * 120 / (1026 - 60)) / (240 - 60 * 180 / 1026)
    sharpness = 2 * (math.log(60) + math.log(180)) / 100
    assert metrics.uiqm(stripes).item() == pytest.approx(
        -3.5753 * ratio * math.log(ratio) + 0.2953 * sharpness, abs=1e-4
    )


def test_water_lowers_the_scores_without_a_reference(scene, tmp_path):
    for kind, level in (("fogfree", 1.0), ("foggy", 0.2)):
        values = {f"mu_{kind}param": np.full((1, 12), level), f"cov_{kind}param": np.eye(12)}
        scipy.io.savemat(tmp_path / f"natural_{kind}_image_features_ps8.mat", values)
    wet = add_water(scene, Water(depth=0, veil=0.6))
    for metric in (metrics.uciqe, lambda views: metrics.ccf(views, tmp_path)):
        assert metric(wet) < metric(scene)
    with pytest.raises(FileNotFoundError, match="FADE's release"):
        metrics.ccf(scene, tmp_path / "absent")


def test_the_baselines_take_the_cast_away(scene):
    wet = add_water(scene, "coastal")
    assert lfr.restore(wet, "gray_world", clamp=False, tile=30).center.mean((1, 2)).std() < 2e-3
    fused = lfr.restore(wet, "fusion", tile=30)
    assert fused.center.mean((1, 2)).std() < 0.6 * wet.center.mean((1, 2)).std()
    assert metrics.ssim(fused, scene, luma=False, data_range=1) > metrics.ssim(wet, scene, luma=False, data_range=1)


def test_bench_paired_simulated_and_unpaired(scene, tmp_path, offline):
    lfr.save(scene, tmp_path / "clear/a.h5")
    lfr.save(add_water(scene, "II"), tmp_path / "wet/a", bits=8)
    models = ["unchanged", "gray_world"]
    paired = lfr.evaluate(models, tmp_path / "wet", reference=tmp_path / "clear")
    assert list(paired["unchanged"].mean) == ["psnr", "ssim", "delta_e", "disparity_error", "uiqm", "uciqe"]
    assert [note.split()[0] for note in paired.notes] == ["LPIPS", "CCF", "BRISQUE", "NIMA"]
    simulated = lfr.evaluate(models, tmp_path / "clear", water="II", metrics=["psnr"])
    assert simulated["gray_world"].mean == {"psnr": pytest.approx(paired["gray_world"].mean["psnr"], abs=1e-3)}
    assert "simulated" in repr(simulated) and "DELTA_E" in paired.to_markdown()
    blind = lfr.evaluate(models, tmp_path / "wet")["gray_world"].mean
    assert blind == {name: paired["gray_world"].mean[name] for name in ("uiqm", "uciqe")}


@pytest.mark.parametrize(("grid", "size"), [((1, 1), (61, 83)), ((3, 2), (72, 88))])
def test_the_shipped_weights_clear_any_grid_and_size(scene, grid, size):
    clear = lfr.LightField(scene.central(grid).data[..., : size[0], : size[1]], scene.disparity[: size[0], : size[1]])
    wet = add_water(clear, "coastal")
    for steps in ([500], [500, 300, 100]):
        restored = lfr.restore(wet, lfr.create_model("geodiff_lf_tiny", pretrained=True, steps=steps))
        assert metrics.delta_e(restored, clear) < 0.7 * metrics.delta_e(wet, clear)


def test_real_photographs_lose_their_cast_and_tiles_do_not_show(real_data):
    model = lfr.create_model("geodiff_lf_tiny", pretrained=True)
    for number in (1, 12, 25):
        photo = lfr.load(real_data / f"underwater/U45/{number}.png")
        whole, tiled, halved = (lfr.restore(photo, model, tile=tile) for tile in (None, 64, 128))
        assert whole.center.mean((1, 2)).std() < 0.5 * photo.center.mean((1, 2)).std()
        assert metrics.psnr(tiled, whole, luma=False) > 52 and (tiled.data - halved.data).abs().max() < 2 / 255


def test_adding_water_leaves_pytorchs_generator_alone_at_every_moment(monkeypatch):
    """Scenes get their water on one thread while a diffusion model draws noise on another."""
    views, states = lfr.data.example_scene(grid=(2, 3), size=(24, 32)).data, []
    cost, before = plane_sweep.matching_cost, torch.manual_seed(5).get_state()
    monkeypatch.setattr(plane_sweep, "matching_cost", lambda *x: states.append(torch.get_rng_state()) or cost(*x))
    lfr.data.add_water(views, "II")
    assert states and all(torch.equal(state, before) for state in states)


def haze(clear):
    """The veil that water lays over each pixel of the centre view: what a change of distance alone would alter."""
    water = {"type": "3C", "blur": 0, "particles": 0, "noise": 0}
    hazy, plain = (add_water(clear, lfr.data.Water(**water, veil=veil)) for veil in (0.3, 0))
    return (hazy.center**2.2 - plain.center**2.2).mean(0)


@pytest.mark.parametrize("own_disparity", [False, True])
@pytest.mark.parametrize("turned", [lambda x: x.flip(0, 1), lambda x: x.transpose(0, 1)])
def test_haze_lies_on_far_things_in_any_order_of_the_views(turned, own_disparity):
    scene = lfr.data.example_scene(grid=(5, 5), size=(96, 112))
    views = turned(scene.data)
    sign = -1 if torch.equal(views[0, 0], scene.data[-1, -1]) else 1
    veil = haze(lfr.LightField(views, sign * scene.disparity if own_disparity else None))
    assert torch.corrcoef(torch.stack([veil.flatten(), scene.disparity.flatten()]))[0, 1] < -0.6


def test_haze_lies_on_the_wall_behind_the_lego_knights(real_data):
    veil = haze(lfr.load(real_data / "scenes/lego_knights", views=(5, 5)))
    assert veil[:80].mean() > 1.5 * veil[-30:].mean()
