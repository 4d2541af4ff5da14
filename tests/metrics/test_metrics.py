from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage import color
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import lfrestore as lfr
from lfrestore import metrics
from lfrestore.metrics import learned


@given(height=st.integers(11, 30), width=st.integers(11, 30), channels=st.sampled_from([1, 3]), span=st.integers(1, 2))
def test_psnr_and_ssim_are_scikit_images(height, width, channels, span):
    truth = torch.rand(2, 3, channels, height, width)
    noisy = lfr.LightField(truth + 0.2 * torch.rand(2, 3, 1, 1, 1) * torch.randn_like(truth))
    psnr = metrics.psnr(noisy, truth, reduction="none")
    ssim = metrics.ssim(noisy, truth, data_range=span, reduction="none")
    for view in np.ndindex(2, 3):
        pair = [image[view].double().numpy() for image in (truth, noisy.data)]
        if channels == 3:
            pair = [color.rgb2ycbcr(image, channel_axis=0) / 255 for image in pair]
        a, b = pair[0][0], pair[1][0]
        assert psnr[view] == pytest.approx(peak_signal_noise_ratio(a, b, data_range=1), abs=1e-3)
        assert ssim[view] == pytest.approx(
            structural_similarity(a, b, gaussian_weights=True, data_range=span), abs=1e-5
        )
    assert metrics.psnr(noisy, truth) == pytest.approx(psnr.mean())


@pytest.mark.parametrize(
    ("model", "scale", "published"),
    [("bicubic", 4, (32.576, 0.9344)), ("bicubic", 2, (37.686, 0.9785)), ("bilinear", 4, (31.688, 0.9256))],
)
def test_published_rows_of_hci_old(real_data, model, scale, published):
    scores = []
    for scene in sorted((real_data / "test/HCI_old").iterdir()):
        truth = lfr.ops.rgb_to_luma(lfr.load(scene).data)
        enlarged = lfr.restore(lfr.ops.resize(truth, 1 / scale), lfr.create_model(model, scale=scale), clamp=False)
        scores.append([metrics.psnr(enlarged, truth), metrics.ssim(enlarged, truth)])
    psnr, ssim = np.mean(scores, 0, dtype=float)
    assert (round(psnr, 3), round(ssim, 4)) == published


def test_disparity_scores_leave_out_the_border_and_unknown_truth():
    truth = torch.zeros(32, 35)
    estimate = torch.full((32, 35), 9.0)
    estimate[15:17, 15:20] = torch.tensor([0.0, 0.06, -0.08, 0.2, 5.0])
    truth[:, 19] = torch.nan
    assert metrics.badpix(estimate, truth) == 50
    assert metrics.badpix(estimate, truth, 0.1) == 25
    assert metrics.mse_x100(estimate, truth) == pytest.approx(25 * (0.06**2 + 0.08**2 + 0.2**2))


def test_a_nan_estimate_is_a_bad_pixel():
    assert metrics.badpix(torch.full((2, 3), torch.nan), torch.zeros(2, 3), border=0) == 100


def test_inputs_that_cannot_be_scored():
    with pytest.raises(ValueError, match="one shape"):
        metrics.psnr(torch.zeros(2, 1, 4, 4), torch.zeros(1, 1, 4, 4))
    with pytest.raises(ValueError, match="11x11"):
        metrics.ssim(torch.zeros(1, 8, 20), torch.zeros(1, 8, 20))
    with pytest.raises(ValueError, match="border="):
        metrics.badpix(torch.zeros(20, 40), torch.zeros(20, 40))


@pytest.mark.parametrize("metric", [metrics.psnr, metrics.ssim, metrics.delta_e, lambda x, _: metrics.uiqm(x)])
@pytest.mark.parametrize("white", [100, 255, 65535])
def test_levels_are_refused_even_on_a_black_ground(metric, white):
    views = torch.rand(2, 3, 3, 16, 20)
    views[..., :14] = 0
    for pair in ((white * views, white * views), (white * views, views), (lfr.LightField(white * views), views)):
        with pytest.raises(ValueError, match=r"\[0, 1\]"):
            metric(*pair)
    with pytest.raises(ValueError, match=r"\[0, 1\]"):
        metrics.psnr(views, white * views)


@given(sigma=st.floats(0.1, 0.6), level=st.sampled_from([0.0, 0.5, 1.0]))
def test_heavy_noise_is_scored(sigma, level):
    clean = torch.full((2, 3, 3, 24, 32), level)
    noisy = clean + sigma * torch.randn_like(clean)
    assert metrics.psnr(noisy, clean, luma=False) == pytest.approx(-20 * np.log10(sigma), abs=0.3)


def test_ssim_takes_levels_with_their_range_and_anything_as_a_loss():
    x, y = torch.rand(2, 1, 16, 20)
    assert metrics.ssim(255 * x[None], 255 * y[None], data_range=255) == pytest.approx(
        metrics.ssim(x[None], y[None], data_range=1).item(), abs=1e-5
    )
    wild = (50 * x[None]).requires_grad_()
    assert torch.autograd.grad(metrics.ssim(wild, y[None]), wild)[0].abs().sum() > 0


class Judge(torch.nn.Conv2d):
    """A stand-in for BRISQUE, with a float64 buffer as it has."""

    def __init__(self):
        super().__init__(3, 1, 3)
        self.register_buffer("offset", torch.ones(1, dtype=torch.float64))

    def forward(self, x):
        return super().forward(x).mean((1, 2, 3)) + self.offset


@pytest.fixture
def judge(monkeypatch):
    network = Judge()
    monkeypatch.setitem(learned._MAKERS, "brisque", ("torch", lambda _: network))
    return network


def test_a_learned_metric_is_not_rounded_by_autocast(judge):
    metric, views = metrics.learned_metric("brisque"), torch.rand(2, 3, 3, 8, 9)
    with torch.autocast("cpu", torch.bfloat16):
        inside = metric(views)
    assert inside == metric(views)


def test_a_learned_metric_with_float64_buffers_leaves_mps(judge, monkeypatch):
    class OnMps(torch.Tensor):
        device = SimpleNamespace(type="mps")

        def to(self, device, *rest):
            return self.as_subclass(OnMps if device is OnMps.device else torch.Tensor)

    views, real = torch.rand(2, 3, 8, 9), torch.Tensor.to
    expected = metrics.learned_metric("brisque")(views)
    monkeypatch.setattr(
        torch.Tensor, "to", lambda x, *to, **named: x if to[:1] == (OnMps.device,) else real(x, *to, **named)
    )
    monkeypatch.setattr(learned, "score_views", lambda inputs, _, __, score: score(inputs[0].as_subclass(OnMps)).mean())
    assert metrics.learned_metric("brisque")(views) == pytest.approx(expected.item())
