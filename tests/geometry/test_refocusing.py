"""Photographs from light fields, against dense grids, SciPy's shifts and real captures."""

import numpy as np
import pytest
import scipy.ndimage
import torch
from PIL import Image

import lfrestore as lfr
from lfrestore.cli import main
from lfrestore.geometry.aperture import Aperture
from lfrestore.geometry.autofocus import disparity_at
from lfrestore.geometry.refocusing import Refocuser
from lfrestore.geometry.view_order import ViewOrder


def texture(size, seed=0, channels=3):
    noise = scipy.ndimage.gaussian_filter(np.random.default_rng(seed).random((channels, *size)), (0, 1, 1), mode="wrap")
    return (0.5 + 0.12 * (noise - 0.5) / noise.std()).clip(0, 1)


def seen(image, disparity, grid):
    """The views of a flat picture at one disparity."""
    shifts = [
        [(0, -disparity * (u - grid[0] // 2), -disparity * (v - grid[1] // 2)) for v in range(grid[1])]
        for u in range(grid[0])
    ]
    spectrum = np.fft.fft2(image)
    views = [[np.fft.ifft2(scipy.ndimage.fourier_shift(spectrum, shift)).real for shift in row] for row in shifts]
    return torch.tensor(np.array(views), dtype=torch.float32)


def card(grid, near=2, far=-1, box=np.s_[20:44, 28:56], size=(64, 88)):
    """A card before a wall."""
    mask = np.zeros((1, *size))
    mask[0][box] = 1
    cover = seen(mask, near, grid).clamp(0, 1)
    return torch.lerp(seen(texture(size), far, grid), seen(texture(size, 1), near, grid), cover).clamp(0, 1)


def error(first, second, box=np.s_[:, :]):
    return float((first - second)[:, *box].square().mean().sqrt())


CARD, WALL = np.s_[24:40, 32:52], np.s_[4:60, 72:84]


@pytest.mark.parametrize("grid", [(3, 5), (4, 6), (1, 5), (5, 1), (1, 2)])
def test_the_chosen_object_is_sharp_and_the_other_is_blurred(grid):
    scene = lfr.LightField(card(grid))
    for at, sharp, blurred in (((32, 42), CARD, WALL), ((30, 78), WALL, CARD)):
        photo = lfr.refocus(scene, at=at).center
        assert error(photo, scene.center, sharp) < 0.01 and error(photo, scene.center, blurred) > 0.06


def test_autofocus_is_exact_between_pixels_and_keeps_the_detail():
    scene = lfr.LightField(seen(texture((48, 64)), 0.63, (5, 7)))
    assert Refocuser(scene).disparity_at((20, 30)) == pytest.approx(0.63, abs=0.02)
    ours, bilinear = lfr.refocus(scene, at=(20, 30)).center, lfr.ops.refocus(scene.data[None], 0.63)[0]
    inside = np.s_[4:-4, 4:-4]
    assert error(ours, scene.center, inside) < 0.3 * error(bilinear, scene.center, inside)


def test_a_thin_object_is_sharp_too():
    scene = lfr.LightField(card((5, 5), box=np.s_[8:56, 40:43]))
    assert Refocuser(scene).disparity_at((30, 41)) == pytest.approx(2, abs=0.1)
    assert error(lfr.refocus(scene, at=(30, 41)).center, scene.center, np.s_[12:52, 41:42]) < 0.02


def test_a_blank_noisy_patch_is_focused_by_what_surrounds_it():
    wall = texture((96, 112))
    wall[:, 28:68, 36:76] = 0.5
    views = seen(wall, 1.3, (3, 5))
    aperture = Aperture.of(lfr.LightField(views + 0.03 * torch.randn_like(views)))
    wrong_map = torch.full((96, 112), -2.0)
    assert disparity_at(aperture, wrong_map, 48, 56) == pytest.approx(1.3, abs=0.2)


@pytest.mark.parametrize("aperture", [None, 1, 1.5, 0])
def test_a_dense_grid_gives_the_mean_of_the_shifted_views_within_the_aperture(aperture):
    views = seen(texture((40, 56)), 0.5, (3, 5))
    steps = [(u, v) for u in (-1, 0, 1) for v in range(-2, 3) if aperture is None or np.hypot(u, v) <= aperture]
    expected = torch.stack([views[u + 1, v + 2].roll((u, v), (1, 2)) for u, v in steps]).mean(0)
    assert error(lfr.refocus(views, disparity=1, aperture=aperture).center, expected, np.s_[2:-2, 2:-2]) < 1e-3


@pytest.mark.parametrize("focus", [1, -1 / 3])
def test_a_sparse_grid_blurs_as_a_dense_one_does(focus):
    dense = card((9, 15), near=1, far=-1 / 3)
    sparse, inside = dense[1::3, 1::3], np.s_[10:-10, 10:-10]
    expected = seen_through(dense, focus)
    ghosts = error(seen_through(sparse, 3 * focus), expected, inside)
    assert error(lfr.refocus(sparse, disparity=3 * focus).center, expected, inside) < 0.45 * ghosts


def seen_through(views, focus):
    """Shift and add, in the Fourier domain."""
    rows, columns = views.shape[:2]
    spectra = np.fft.fft2(views.numpy())
    shifted = [
        scipy.ndimage.fourier_shift(spectra[u, v], (0, focus * (u - rows // 2), focus * (v - columns // 2)))
        for u, v in np.ndindex(rows, columns)
    ]
    return torch.tensor(np.fft.ifft2(np.mean(shifted, 0)).real)


@pytest.mark.parametrize(
    "order", [ViewOrder(reversed_axes=(0,)), ViewOrder(reversed_axes=(0, 1)), ViewOrder(None, True), ViewOrder(0)]
)
def test_any_order_of_views_gives_the_same_photograph(order):
    views = card((5, 7), size=(96, 128))
    expected = lfr.refocus(views, at=(32, 42)).center
    assert error(lfr.refocus(order.undo(views), at=(32, 42)).center, expected) < 0.004


def test_a_mirrored_even_grid_is_seen_from_its_own_centre_view():
    scene = lfr.LightField(card((4, 6), size=(96, 128)).flip(0))
    assert error(lfr.refocus(scene, at=(32, 42)).center, scene.center, CARD) < 0.01


def test_dark_and_dim_views_do_not_dim_it():
    views = card((5, 7))
    clean, dimmed = views[2, 3], 0.75 * views
    dimmed[1:-1, 1:-1] = views[1:-1, 1:-1]
    dimmed[::4, ::6] = 1.0 * (torch.rand(2, 2, *clean.shape) < 0.05)
    assert error(lfr.refocus(dimmed, at=(32, 42)).center, clean, CARD) < 0.01
    assert error(lfr.refocus(dimmed, all_in_focus=True).center, clean) < 0.015


def test_all_in_focus_is_sharp_everywhere_and_has_less_noise():
    views = card((5, 5))
    noisy = views + 0.02 * torch.randn_like(views)
    assert error(lfr.refocus(noisy, all_in_focus=True).center, views[2, 2]) < 0.012


def test_a_stored_disparity_is_used_and_a_stack_spans_it():
    disparity = torch.full((64, 88), -1.0)
    disparity[20:44, 28:56] = 2
    scene = lfr.LightField(card((3, 5)), disparity)
    stack = lfr.focal_stack(scene, 4)
    assert list(stack) == pytest.approx([-1, 0, 1, 2])
    assert torch.equal(stack[2].data, lfr.refocus(scene, at=(32, 42)).data)


@pytest.mark.parametrize("views", [torch.zeros(3, 5, 3, 20, 24), torch.ones(2, 3, 1, 1, 1), torch.ones(1, 2, 3, 2, 40)])
def test_blank_and_tiny_light_fields_come_back_as_they_are(views):
    for focus in ({"at": (0, 0)}, {"disparity": 300.5}, {"all_in_focus": True}):
        torch.testing.assert_close(lfr.refocus(lfr.LightField(views), **focus).center, views[0, 0])
    assert len(lfr.focal_stack(lfr.LightField(views), 3)) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "one of at="),
        ({"at": (1, 1), "disparity": 0}, "got 2"),
        ({"at": (20, 3)}, "row comes first"),
        ({"at": 3}, r"at=\(y, x\)"),
        ({"disparity": float("nan")}, "per view step"),
        ({"disparity": 0, "aperture": -1}, "zero or more"),
    ],
)
def test_bad_arguments_are_explained(options, message):
    with pytest.raises(ValueError, match=message):
        lfr.refocus(torch.rand(3, 5, 3, 12, 24), **options)


def run(*arguments):
    with pytest.raises(SystemExit) as end:
        main(["refocus", *map(str, arguments)])
    return end.value.code


def test_the_command_writes_plain_images_of_the_inputs_depth_and_loses_nothing(tmp_path, capsys):
    lfr.save(card((3, 5))[:, :, :1], source := tmp_path / "scene", bits=16)
    photo = tmp_path / "photo.png"
    assert run(source, "-o", photo, "--at", 32, 42, "--aperture", 1) == 0
    assert float(capsys.readouterr().out.split("disparity")[-1]) == pytest.approx(2, abs=0.05)
    expected = lfr.refocus(lfr.load(source), at=(32, 42), aperture=1).center[0]
    np.testing.assert_allclose(np.asarray(Image.open(photo)) / 65535, expected, atol=1e-5)
    assert run(source, "-o", photo, "--all-in-focus") == run(source, "-o", tmp_path / "other.png") == 1
    (tmp_path / "photo_03.png").write_text("mine")
    assert run(source, "-o", photo, "--stack", 3) == 1 and not (tmp_path / "photo_01.png").exists()
    assert run(source, "-o", photo, "--stack", 2) == run(source, "-o", tmp_path / "a.jpg", "--disparity", -1) == 0
    assert Image.open(tmp_path / "photo_02.png").size == (88, 64)
    assert run(photo, "-o", tmp_path / "b.png", "--disparity", 0) == 1 and "two views" in capsys.readouterr().err


def test_a_lytro_capture_with_its_rim_is_as_bright_as_its_centre_and_sharp_where_chosen(real_data):
    scene = lfr.load(real_data / "scenes/bikes_rim")
    # The tip of a spoke, and a saddle that is nearer.
    spoke, saddle = np.s_[58:80, 80:94], np.s_[2:11, 2:20]
    on_spoke, on_saddle = (lfr.refocus(scene, at=at).center for at in ((66, 86), (9, 14)))
    assert abs(on_spoke.mean() / scene.center.mean() - 1) < 0.03
    assert error(on_spoke, scene.center, spoke) < error(on_saddle, scene.center, spoke)
    assert error(on_saddle, scene.center, saddle) < 0.5 * error(on_spoke, scene.center, saddle)
