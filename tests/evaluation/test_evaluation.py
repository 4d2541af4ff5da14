import csv
import io
import itertools
import json
import zipfile

import numpy as np
import pytest
import torch
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import lfrestore as lfr
from lfrestore import ops
from lfrestore.data import find_scenes
from lfrestore.evaluation import write_submission
from lfrestore.evaluation.models import evaluated_models
from lfrestore.evaluation.scenes import SceneSet
from lfrestore.evaluation.scoring import describe_run, score_scenes


class Blur(torch.nn.Module):
    """Its answer depends on a whole patch, and on the patch's orientation."""

    spec = lfr.ModelSpec(scale=2)

    def forward(self, x):
        return ops.resize(0.9 * x + 0.1 * x.roll(1, -1), 2) + 0.1 * (x.mean((-2, -1), keepdim=True) - 0.5)


def smooth(grid=(5, 5), size=(26, 42), channels=3):
    return ops.resize(torch.rand(*grid, channels, 5, 7), size=size).clamp(0, 1)


def tree(root, *names):
    for name in names:
        lfr.save(smooth(), root / name)
    return root


def test_the_basiclfsr_protocol_step_by_step(tmp_path):
    views = smooth((6, 7), (43, 70))
    lfr.save(views, tmp_path / "set/scene.mat")
    sharp = ops.rgb_to_luma(views[:5, 1:6, :, :40, :68])
    padded = np.pad(ops.resize(sharp, 1 / 2).numpy(), [(0, 0)] * 3 + [(8, 23)] * 2, "symmetric")
    rows = [
        torch.cat(
            [Blur()(torch.tensor(padded[..., y : y + 32, x : x + 32]))[..., 16:48, 16:48] for x in (0, 16, 32)], -1
        )
        for y in (0, 16)
    ]
    pairs = list(
        zip(sharp.flatten(0, 2).numpy(), torch.cat(rows, -2)[..., :40, :68].flatten(0, 2).numpy(), strict=True)
    )
    expected = {
        "psnr": np.mean([peak_signal_noise_ratio(*pair, data_range=1) for pair in pairs]),
        "ssim": np.mean([structural_similarity(*pair, gaussian_weights=True, data_range=2) for pair in pairs]),
    }
    assert lfr.evaluate(Blur(), tmp_path)["Blur"].datasets == {"set": pytest.approx(expected, abs=2e-5)}


def test_full_frame_is_restore_and_self_ensemble_is_symmetric(tmp_path):
    views = smooth(size=(24, 40))
    lfr.save(views, tmp_path / "a.h5")
    small = ops.resize(views, 1 / 2)
    restored = lfr.restore(small, Blur(), clamp=False, self_ensemble=True, orientation="keep")
    run = lfr.evaluate(Blur(), tmp_path, protocol="full-frame", self_ensemble=True).runs[0]
    assert run.mean["psnr"] == pytest.approx(lfr.metrics.psnr(restored, views).item(), abs=1e-3)
    turned = lfr.restore(
        small.flip(1, 4).permute(1, 0, 2, 4, 3), Blur(), clamp=False, self_ensemble=True, orientation="keep"
    )
    torch.testing.assert_close(turned.data, restored.data.flip(1, 4).permute(1, 0, 2, 4, 3))


def test_names_take_the_scale_of_the_other_models_and_means_go_by_set(tmp_path):
    report = lfr.evaluate(["bicubic", Blur(), "bicubic"], tree(tmp_path, "A/x", "A/y.mat", "B/z.npz"))
    assert [(run.model, run.scale) for run in report.runs] == [("bicubic", 2), ("Blur", 2), ("bicubic (2)", 2)]
    x, y, z = (scene.metrics["psnr"] for scene in report["Blur"].scenes)
    assert report["Blur"].mean["psnr"] == pytest.approx(((x + y) / 2 + z) / 2)
    stored = json.loads(report.to_json())
    assert stored["version"] == 1 and stored["runs"][1]["datasets"]["B"]["psnr"] == z
    assert stored["runs"][1]["scenes"][0].keys() == {"dataset", "scene", "seconds", "metrics"}
    with pytest.raises(ValueError, match="at x4"):
        lfr.evaluate([Blur(), "bicubic"], tmp_path, scale=4)


@pytest.mark.parametrize(
    ("files", "root", "expected"),
    [
        (["d/A/test/a.mat", "d/A/training/b.mat", "d/B/training/c.mat"], "d", ["A/a"]),
        (["S/test/0.png", "S/test/1.png", "S/a.mat"], "S", ["S/a", "S/test"]),
        (["d/A/test/a.mat"], "d/A/test", ["A/a"]),
        (["d/A/test/a.mat"], "d/A/test/a.mat", ["A/a"]),
        (["SR_5x5_2x/A/a.h5", "SR_5x5_4x/A/b.h5", "SR_3x3_4x/A/c.h5"], ".", ["A/b"]),
        (
            ["S/a/0.png", "S/a/1.png", "S/a/depth.npy", "S/b.mat", "S/thumb1.png", "S/._b.mat", "__MACOSX/b.mat"],
            "S",
            ["S/a", "S/b"],
        ),
        (["S/a.mat", "S/a.h5", "S/empty/notes.txt"], ".", ["S/a.h5", "S/a.mat", "S/empty"]),
        (["S/IMG_1_eslf.png", "S/IMG_2_eslf.png", "S/IMG_1_thumb.png"], ".", ["S/IMG_1_eslf", "S/IMG_2_eslf"]),
    ],
)
@pytest.mark.filterwarnings("ignore:passing over")
def test_finding_scenes(tmp_path, files, root, expected):
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert [f"{scene.dataset}/{scene.name}" for scene in find_scenes(tmp_path / root, scale=4)] == expected


def test_what_a_split_hides_is_named(tmp_path):
    tree(tmp_path, "A/test/a.mat", "A/extra/b.mat", "B/val/c.mat")
    with (
        pytest.warns(UserWarning, match="not extra beside it"),
        pytest.warns(UserWarning, match="B, which has no test"),
    ):
        assert [scene.name for scene in find_scenes(tmp_path)] == ["a"]


def test_an_unreadable_scene_is_named_and_its_set_gets_no_mean(tmp_path):
    tree(tmp_path, "A/good.mat", "B/fine.mat")
    (tmp_path / "A/bad.mat").write_bytes(b"junk")
    with pytest.warns(UserWarning, match="A/bad was not scored.*damaged"):
        report = lfr.evaluate("bicubic", tmp_path)
    assert (list(report.runs[0].datasets), report.runs[0].mean) == (["B"], None)
    assert repr(report).count("incomplete") == 2
    assert all("A/bad" in text for text in (report.to_markdown(), report.to_latex(), report._repr_html_()))


def test_published_rows_stand_only_beside_whole_sets(tmp_path):
    assert "published" not in repr(lfr.evaluate("bicubic", tree(tmp_path, "HCI_old/a.mat")))
    assert "37.677/0.9737" in repr(lfr.evaluate("bicubic", tree(tmp_path, "HCI_old/b.mat")))


def test_names_stay_text_in_every_format(tmp_path):
    report = lfr.evaluate({"<b>a|b_&": "bicubic"}, tree(tmp_path, "=1+1/@scene.mat"))
    row = next(csv.DictReader(io.StringIO(report.to_csv())))
    assert (row["dataset"], row["scene"], float(row["psnr"])) == ("'=1+1", "'@scene", report.runs[0].mean["psnr"])
    assert "<b>" not in report._repr_html_()
    assert r"\<b\>a\|b\_\&" in report.to_markdown()
    assert r"\textless{}b\textgreater{}a\textbar{}b\_\&" in report.to_latex()


def test_flops_count_two_for_each_multiply_add(tmp_path):
    model = ops.PlaneConv(1, 1, "uh")
    run = lfr.evaluate(model, tree(tmp_path, "a.mat")).runs[0]
    assert (run.parameters, run.flops) == (10, 2 * 9 * 25 * 32 * 32)


def test_views_and_error_maps_on_request(tmp_path):
    data, outputs = tree(tmp_path / "data", "S/a.v1.h5"), {"save_views": tmp_path / "v", "error_maps": tmp_path / "e"}
    lfr.evaluate("bicubic", data, scale=2, **outputs)
    saved, truth = lfr.load(tmp_path / "v/bicubic/S/a.v1"), lfr.load(data / "S/a.v1.h5").data[..., :24, :40]
    assert lfr.metrics.psnr(saved, truth, luma=False) > 30
    assert Image.open(tmp_path / "e/bicubic/S/a.v1.png").size == (40, 24)
    with pytest.raises(FileExistsError):
        lfr.evaluate("bicubic", data, **outputs)


def test_inputs_against_references(tmp_path):
    model = torch.nn.Identity()
    model.spec, clean = lfr.ModelSpec("paired"), smooth((2, 3)) * 0.8
    for name, views in {"in/a.h5": clean + 0.1, "in/b.h5": clean + 0.01, "gt/a.npz": clean, "gt/b.mat": clean}.items():
        lfr.save(views, tmp_path / name)
    assert lfr.evaluate(model, tmp_path / "in", reference=tmp_path / "gt").runs[0].mean["psnr"] == pytest.approx(
        30, abs=1e-3
    )
    with pytest.raises(ValueError, match="--reference"):
        lfr.evaluate(model, tmp_path / "in")


def test_an_ntire_submission(tmp_path):
    tree(tmp_path / "data", "NTIRE_Val_Real/inference/one.mat", "NTIRE_Val_Synth/inference/two.mat", "EPFL/test/x.mat")
    assert write_submission("bicubic", tmp_path / "data", tmp_path / "s.zip") == 2
    with zipfile.ZipFile(tmp_path / "s.zip") as archive:
        names = {f"{scene}/View_{u}_{v}.bmp" for scene in ("Real/one", "Synth/two") for u, v in np.ndindex(5, 5)}
        assert set(archive.namelist()) == names
        view = np.asarray(Image.open(archive.open("Synth/two/View_1_3.bmp"))) / 255
    expected = lfr.restore(lfr.load(tmp_path / "data/NTIRE_Val_Synth/inference/two.mat"), "bicubic").data[1, 3]
    assert np.abs(view - expected.movedim(0, -1).numpy()).mean() < 0.01


@pytest.mark.parametrize(
    ("scale", "rows"), [(4, [(32.576, 0.9344), (31.688, 0.9256)]), (2, [(37.686, 0.9785), (36.243, 0.9709)])]
)
def test_the_published_interpolation_rows(real_data, scale, rows):
    report = lfr.evaluate(["bicubic", "bilinear"], real_data / "test", scale=scale)
    assert [(round(run.mean["psnr"], 3), round(run.mean["ssim"], 4)) for run in report.runs] == rows


@pytest.mark.parametrize("model", ["EPIT", "LFT", "DistgSSR"])
def test_basiclfsrs_checkpoints_give_its_outputs_and_scores(real_data, model):
    root = real_data / "basiclfsr"
    network, patches = lfr.load_model(root / f"checkpoints/{model}_5x5_4x_epoch_01_model.pth"), {}
    forward = network.forward

    def remembering(x):
        """Both folders must give the network the same patches, so the second need not run it again."""
        for seen, output in patches.items():
            if seen.shape == x.shape and torch.allclose(seen, x, atol=2e-6, rtol=0):
                return output
        return patches.setdefault(x, forward(x))

    network.forward = remembering
    expected = json.loads((root / "expected/scores.json").read_text())[f"{model}_x4"]
    for folder in ("datasets", "data_for_test"):
        with evaluated_models(
            network, scale=4, protocol=None, device=None, precision="fp32", tile=None, self_ensemble=False
        ) as ready:
            run, scenes = describe_run(ready[0], None, None), SceneSet.find(root / folder, None, ready, None, 0, {})
            for scored in score_scenes(scenes, ready, [run], False):
                output = np.load(root / f"expected/{model}_x4_{scored.scene.name}.npy")
                np.testing.assert_allclose(scored.output[:, :, 0].cpu(), output, atol=1e-4, rtol=0)
        assert [f"{scene.dataset}/{scene.scene}" for scene in run.scenes] == list(expected)
        for scene, scores in zip(run.scenes, expected.values(), strict=True):
            assert scene.metrics["psnr"] == pytest.approx(scores["psnr"], abs=0.002)
            assert scene.metrics["ssim"] == pytest.approx(scores["ssim"], abs=0.0001)


def test_a_depth_file_beside_each_view_is_no_scene(tmp_path):
    tree(tmp_path, "S/room")
    for u, v, suffix in itertools.product(range(5), range(5), ("npy", "mat")):
        (tmp_path / f"S/room/depth_{u}_{v}.{suffix}").touch()
    lfr.save(smooth(), tmp_path / "S/mosaic.png")
    assert [scene.name for scene in find_scenes(tmp_path)] == ["mosaic", "room"]
