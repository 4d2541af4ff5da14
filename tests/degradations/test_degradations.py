"""Blur, downsampling and noise against outside oracles, and what all degradations share."""

import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.ndimage import gaussian_filter

import lfrestore as lfr
from lfrestore.degradations import Blur, Camera, Compose, Downsample, Noise, Water, as_degradation
from lfrestore.utils.random import BatchRandom

ALL = [Blur((0.5, 3)), Downsample(2), Noise((5, 50)), Camera(2), Water("3C"), Compose(Downsample(2), Water(), Noise(9))]


def views(*shape):
    return torch.rand(*shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("size", [(24, 31), (7, 3), (1, 2)])
@pytest.mark.parametrize("sigma", [0, 0.2, 1.5, 4.5])
def test_blur_is_scipys_with_21_taps_and_reflected_edges(sigma, size):
    x = views(1, 2, 3, 3, *size)
    expected = gaussian_filter(x.numpy(), sigma, mode="mirror", radius=10, axes=(-2, -1))
    np.testing.assert_allclose(Blur(sigma)(x), expected, atol=1e-6)


def test_blur_is_one_square_kernel_over_reflection_padding():
    x, squares = views(1, 1, 2, 1, 16, 19), torch.arange(-10, 11.0) ** 2
    kernel = (-(squares[:, None] + squares) / 18).exp()
    expected = F.conv2d(F.pad(x[0, 0], (10,) * 4, "reflect"), (kernel / kernel.sum())[None, None])
    torch.testing.assert_close(Blur(3)(x)[0, 0], expected)


def test_noise_is_in_8_bit_steps_unclipped_and_independent():
    noise = Noise(50)(torch.zeros(1, 2, 3, 3, 96, 80))
    assert 255 * noise.std() == pytest.approx(50, rel=0.01)
    assert noise.min() < -0.5
    assert (torch.corrcoef(noise.view(18, -1)) - torch.eye(18)).abs().max() < 0.05
    levels = 255 * Noise((10, 30))(torch.zeros(16, 1, 1, 1, 64, 64)).flatten(1).std(1)
    assert 9.5 < levels.min() < 15 < 25 < levels.max() < 31


@pytest.mark.parametrize("degradation", ALL, ids=lambda each: type(each).__name__)
def test_a_scene_depends_on_its_seed_and_place_and_not_on_its_batch(degradation):
    x, disparity = views(2, 2, 3, 3, 16, 24), views(2, 16, 24)
    before, both = x.clone(), degradation(x, 5, disparity)
    assert torch.equal(x, before)
    assert both.shape == (2, 2, 3, 3, 16 // degradation.scale, 24 // degradation.scale)
    second = pickle.loads(pickle.dumps(degradation)).apply(x[1:], BatchRandom(5, 1, x.device, 1), disparity[1:])
    torch.testing.assert_close(both[1:], second, atol=1e-4, rtol=0)
    assert torch.equal(degradation(x, 6, disparity), both) == isinstance(degradation, Downsample)
    assert degradation(x.bfloat16(), 5, disparity).dtype == torch.bfloat16


def test_degrade_applies_a_list_in_turn_and_keeps_what_stays_true():
    scene = lfr.LightField(views(2, 3, 3, 16, 24), views(16, 24), bits=8)
    small = lfr.degrade(scene, [Blur(1.5), Downsample(4), Noise(15)], seed=3)
    expected = Noise(15)(lfr.ops.resize(Blur(1.5)(scene.data[None]), 1 / 4), seed=3)
    assert torch.equal(small.data, expected[0])
    assert (small.bits, small.disparity) == (8, None)
    assert torch.equal(lfr.degrade(scene, Noise(15)).disparity, scene.disparity)
    assert torch.equal(lfr.degrade(scene, Water("III"), seed=2).data, lfr.data.add_water(scene, "III", seed=2).data)


def test_a_plain_function_is_seeded_and_measured_and_cannot_harm_its_input():
    def coarse(x):
        return x.add_(torch.randn_like(x))[..., ::2, ::2]

    scene, state = views(2, 3, 1, 8, 12), torch.get_rng_state()
    first, again, other = (lfr.degrade(scene, [coarse], seed=seed).data for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(scene, views(2, 3, 1, 8, 12))
    assert torch.equal(torch.get_rng_state(), state)
    assert as_degradation([coarse, Downsample(2)]).scale == 4


@pytest.mark.parametrize(
    "make",
    [
        lambda: Blur(-1),
        lambda: Blur(float("nan")),
        lambda: Noise((20, 10)),
        lambda: Noise("15"),
        lambda: Downsample(0.25),
        lambda: as_degradation(Noise),
        lambda: as_degradation(["noise"]),
        lambda: Noise(1)(torch.rand(3, 3, 3, 8, 8)),
        lambda: lfr.degrade(torch.rand(3, 3, 3, 8, 8), lambda x: x[0]),
    ],
)
def test_mistakes_are_refused(make):
    with pytest.raises(ValueError, match=r"must be|expect"):
        make()
