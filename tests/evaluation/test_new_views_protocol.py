"""`evaluate`, `bench` and `train` for models that make new views."""

import json

import numpy as np
import pytest
import torch
from skimage import color, metrics
from torch import nn

import lfrestore as lfr
from lfrestore.cli import main
from lfrestore.evaluation import Report

HCI_NEW = "bedroom", "bicycle", "dishes", "herbs"


class OwnModel(nn.Module):
    """Mixes 2x2 views into 3x5, and leaves its scale to be measured."""

    spec = lfr.ModelSpec("new_views", to_views=(3, 5))

    def __init__(self):
        super().__init__()
        self.mix = nn.Parameter(torch.zeros(3, 5, 2, 2))

    def forward(self, x):
        return torch.einsum("uvij,bijchw->buvchw", self.mix, x)


def scene(grid=(7, 7), size=(56, 60)):
    return torch.rand(3, *size) / 2 + torch.rand(*grid, 3, *size) / 10


def run(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code


def test_scores_are_scikit_images_on_the_new_views_inside_the_border():
    dense = scene((9, 7))
    luma = color.rgb2ycbcr(dense[1:8].movedim(2, -1).double().numpy())[..., 22:-22, 22:-22, 0] / 255
    shares, scores = np.stack([np.linspace(1, 0, 7), np.linspace(0, 1, 7)], 1), []
    blended = np.einsum("ui,vj,ijhw->uvhw", shares, shares, luma[::6, ::6])
    for u, v in np.ndindex(7, 7):
        if u % 6 or v % 6:
            pair, window = (luma[u, v], blended[u, v]), {"gaussian_weights": True, "use_sample_covariance": False}
            psnr = metrics.peak_signal_noise_ratio(*pair, data_range=1)
            scores.append([psnr, metrics.structural_similarity(*pair, data_range=2, **window)])
    (result,) = lfr.evaluate("blend_views", dense, to_views=(7, 7)).runs
    assert result.protocol == "distgasr"
    assert [result.mean["psnr"], result.mean["ssim"]] == pytest.approx(np.mean(scores, 0), abs=1e-4)


def test_blending_has_its_known_score_on_a_real_scene(real_data):
    report = lfr.evaluate("blend_views", real_data / "scenes/boxes", metrics=["psnr"])
    assert report["blend_views"].mean["psnr"] == pytest.approx(29.08, abs=0.01)


@pytest.mark.parametrize(
    ("names", "grids", "is_published"),
    [
        (HCI_NEW, {}, True),
        (("bedroom", "bicycle", "herbs", "origami"), {}, False),  # BasicLFSR's HCI_new.
        (HCI_NEW, {"to_views": (5, 5)}, False),
        (HCI_NEW, {"views": (3, 3)}, False),
    ],
)
def test_published_rows_are_only_for_their_scenes_and_grids(names, grids, is_published, tmp_path):
    for name in names:
        lfr.save(lfr.LightField(scene(size=(45, 46))[:, :, :1]), tmp_path / f"data/HCI_new/{name}.h5")
    lfr.evaluate("blend_views", tmp_path / "data", metrics=["psnr"], **grids).save(tmp_path / "scores.json")
    table = Report.load(tmp_path / "scores.json").to_markdown()
    assert ("DistgASR (published)" in table and "34.70" in table) == is_published


def test_bench_takes_both_grids_and_writes_the_new_views(tmp_path, capsys):
    lfr.save(lfr.LightField(dense := scene((3, 5))), tmp_path / "data/a.h5")
    flags = ["--views", "2x3", "--to-views", "3x5", "--save-views", tmp_path / "out", "--json", tmp_path / "s.json"]
    assert run("bench", tmp_path / "data", "--model", "blend_views", *flags) == 0
    assert "2x3 to 3x5 views, distgasr protocol" in capsys.readouterr().out
    (result,) = json.loads((tmp_path / "s.json").read_text())["runs"]
    assert result["mean"] == lfr.evaluate("blend_views", dense, views=(2, 3), to_views=(3, 5)).runs[0].mean
    assert lfr.load(tmp_path / "out/blend_views/data/a").grid == (3, 5)


def test_reports_of_other_grids_do_not_merge():
    first, second = (lfr.evaluate("blend_views", scene((5, 5)), to_views=(side, side)) for side in (3, 5))
    with pytest.raises(ValueError, match="differ in to_views"):
        first.merge(second)


def test_what_cannot_be_scored_says_why():
    with pytest.raises(ValueError, match="makes no new views"):
        lfr.evaluate("bicubic", scene(), to_views=(7, 7))
    with pytest.raises(ValueError, match="evenly spaced"):
        lfr.evaluate("blend_views", scene(), views=(3, 3), to_views=(6, 6))
    with pytest.warns(match="cuts 22 pixels"):
        lfr.evaluate("blend_views", scene(size=(20, 24)))
    with pytest.warns(match="no new view to score"):
        lfr.evaluate("blend_views", scene(), to_views=(2, 2))


@pytest.mark.parametrize("own_scenes", [False, True])
def test_a_users_model_trains_and_is_scored(own_scenes, tmp_path):
    data = {"data": [scene((3, 5))]} if own_scenes else {"textures": 1, "texture_side": 64}
    settings = {"steps": 12, "batch": 1, "patch": 8, "grids": {"2x2": 1}, "optimizer": "adam", "learning_rate": 0.035}
    model = lfr.train(OwnModel(), out=tmp_path, **settings, **data)
    before, after = (result.mean["psnr"] for result in lfr.evaluate([OwnModel(), model], scene((3, 5))).runs)
    assert after > before + 6
