import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

from lfrestore import ops
from lfrestore.degradations import Camera
from lfrestore.degradations.optics import blur_and_downsample
from lfrestore.tasks import Clean
from lfrestore.tasks.captures import random_capture
from lfrestore.utils.random import BatchRandom

PLAIN = {"blur": (0, 0), "defects": 0, "vignetting": 0, "jpeg": 0}


def correlation(noise, dim):
    length = noise.shape[dim] - 1
    return float((noise.narrow(dim, 0, length) * noise.narrow(dim, 1, length)).mean() / noise.square().mean())


@pytest.mark.parametrize("scale", [1, 2, 3, 4])
def test_the_lens_is_scipys_gaussian_then_bicubic(scale):
    views, sigma = torch.rand(1, 2, 3, 2, 24, 36), torch.rand(1, 2, 3, 2) + 0.7
    blurred = views.numpy().copy()
    for view in np.ndindex(1, 2, 3):
        blurred[view] = gaussian_filter(blurred[view], sigma[view].tolist(), radius=6, axes=(1, 2))
    expected = ops.resize(torch.from_numpy(blurred), 1 / scale)
    torch.testing.assert_close(blur_and_downsample(views, sigma, 2, scale), expected)


def test_a_seed_gives_each_scene_its_camera_whatever_the_batch():
    camera, views = Camera(scale=2, jpeg=0.5), torch.rand(3, 2, 3, 3, 13, 18)
    captured = camera(views, seed=4)
    assert captured.shape == (3, 2, 3, 3, 6, 9)
    assert 0 <= captured.min() <= captured.max() <= 1
    torch.testing.assert_close(camera(views[:1], seed=4), captured[:1])
    assert not torch.allclose(camera(views, seed=5), captured)
    assert camera(views[:, :1, :1, :1]).shape == (3, 1, 1, 1, 6, 9)


def test_noise_has_its_level_and_is_shared_between_views_or_between_pixels():
    noise = Camera(noise=(6, 6), **PLAIN)(torch.full((12, 4, 5, 3, 24, 32), 0.5)) - 0.5
    assert (255 * noise.std((1, 2, 3, 4, 5))).tolist() == pytest.approx([6] * 12, rel=0.25)
    lenslets = [correlation(scene, 1) > 0.1 for scene in noise]
    assert 0 < sum(lenslets) < 12
    assert all(correlation(scene, 4) > 0.1 for scene, shared in zip(noise, lenslets, strict=True) if not shared)


def test_hot_pixels_are_rare_and_bright():
    camera = Camera(noise=(0.1, 0.1), **PLAIN | {"defects": 0.01})
    error = camera(torch.full((8, 3, 4, 3, 32, 40), 0.3)) - 0.3
    assert error.max() > 0.3
    assert (error.abs() > 0.02).float().mean() < 0.05


def test_views_darken_towards_the_rim():
    camera = Camera(noise=(0.1, 0.1), **PLAIN | {"vignetting": 1})
    brightness = camera(torch.full((16, 9, 7, 3, 4, 6), 0.5)).mean((0, 3, 4, 5))
    assert brightness[::8, ::6].max() < 0.95 * brightness[4, 3]


def test_a_training_capture_is_its_noiseless_views_and_noise_with_no_bias():
    views = ops.resize(torch.rand(24, 2, 3, 3, 4, 5) / 2 + 0.25, 8)
    noisy, sharp, noiseless = random_capture(Clean(views, None, 4, BatchRandom(0, 24, views.device)))
    assert sharp.shape == views.shape
    torch.testing.assert_close(noiseless.mean((4, 5)), sharp.mean((4, 5)), atol=5e-3, rtol=0)
    errors = (noisy - noiseless).flatten(1)
    assert errors.mean().abs() < 3e-3
    assert errors.std(1).min() == 0
    assert errors.std(1).max() > 0.1


@pytest.mark.parametrize("arguments", [{"scale": 0}, {"noise": (0, 3)}, {"blur": (2, 1)}, {"jpeg": 2}])
def test_impossible_cameras_are_refused(arguments):
    with pytest.raises(ValueError, match="got Camera"):
        Camera(**arguments)
