"""`evaluate` and `bench` with degradations, with data in memory, and with a user's metric."""

import json

import pytest
import torch
import torch.nn.functional as F

import lfrestore as lfr
from lfrestore.cli import main
from lfrestore.degradations import Blur, Downsample, Noise


def scene(seed=0, grid=(5, 5)):
    coarse = torch.rand(3, 6, 8, generator=torch.Generator().manual_seed(seed))
    return lfr.LightField((0.2 + 0.6 * lfr.ops.resize(coarse, 8)).expand(*grid, -1, -1, -1).contiguous())


def run(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code


@pytest.fixture
def hci(tmp_path):
    for seed, name in enumerate("ab"):
        lfr.save(scene(seed), tmp_path / f"data/HCI_old/{name}.h5")
    return tmp_path / "data"


def test_bench_follows_lf_dmnets_protocol_beside_its_rows(hci, tmp_path, capsys):
    flags = ["--model", "bicubic", "--label", "Mine", "--blur", "1.5", "--noise", "15", "--json"]
    assert run("bench", hci, *flags, tmp_path / "s.json") == 0
    (result,) = json.loads((tmp_path / "s.json").read_text())["runs"]
    assert (result["model"], result["protocol"], result["scale"]) == ("Mine", "lf-dmnet", 4)
    assert result["degradation"] == "Blur(sigma=1.5), Downsample(scale=4), Noise(level=15.0)"
    small = lfr.degrade(scene(), [Blur(1.5), Downsample(4), Noise(15)]).data.flatten(0, 1)
    error = F.interpolate(small, scale_factor=4, mode="bicubic") - scene().data.flatten(0, 1)
    luma = torch.einsum("nchw,c->nhw", error, torch.tensor([65.481, 128.553, 24.966]) / 255)
    expected = -10 * luma.square().mean((1, 2)).log10().mean()
    assert result["scenes"][0]["metrics"]["psnr"] == pytest.approx(expected.item(), abs=1e-3)
    table = capsys.readouterr().out
    assert "33.87/0.942" in next(line for line in table.splitlines() if "LF-DMnet (published)" in line)
    assert "EPIT" not in table


@pytest.mark.parametrize(
    ("degradation", "shown"),
    [
        ([Downsample(4), Noise(50)], "32.42"),
        ([Blur(3), Downsample(4), Noise(0)], "35.10"),
        ([Blur(2), Downsample(4)], None),
        ([Noise(15), Downsample(4)], None),
        ([Downsample(2), Noise(15)], None),
        (Downsample(4), "EPIT"),
    ],
)
def test_published_rows_appear_only_for_their_own_degradation(hci, degradation, shown):
    table = repr(lfr.evaluate("bicubic", hci, degradation=degradation))
    assert shown in table if shown else "published" not in table


def test_luma_alone_gets_the_noise_that_rgb_would():
    grey = scene().data[:, :, :1]
    runs = [
        lfr.evaluate("bicubic", x, degradation=[Downsample(4), Noise(15)]).runs[0]
        for x in (grey, grey.repeat(1, 1, 3, 1, 1))
    ]
    assert runs[0].mean == pytest.approx(runs[1].mean)


def test_denoising_is_scored_on_rgb_and_takes_models_of_either_task(hci, capsys):
    same = torch.nn.Identity()
    same.spec = lfr.ModelSpec("paired", scale=1)
    report = lfr.evaluate(["bicubic", same], hci, degradation=Noise(10))
    assert [each.mean["psnr"] for each in report.runs] == pytest.approx([28.13] * 2, abs=0.03)  # 20·log10(255 / 10)
    assert run("bench", hci, "--model", "bicubic", "--scale", 1, "--noise", 10) == 0
    assert "PSNR on RGB" in capsys.readouterr().out


def test_a_degradation_must_fit_the_model_and_the_data(hci):
    with pytest.raises(ValueError, match=r"Downsample\(2\)"):
        lfr.evaluate(lfr.create_model("bicubic", scale=2), hci, degradation=Noise(15))
    with pytest.raises(ValueError, match="in place of reference="):
        lfr.evaluate("bicubic", hci, reference=hci, degradation=Noise(15))
    assert run("bench", hci, "--model", "bicubic", "--label", "a", "--label", "b") == 1


def test_every_form_of_data_scores_as_its_files_do(hci):
    class Pairs(torch.utils.data.Dataset):
        def __len__(self):
            return 2

        def __getitem__(self, index):
            return lfr.ops.resize(scene(index).data, 1 / 4), scene(index).data

    class LumaPairs(Pairs):
        luma = True

        def __getitem__(self, index):
            return tuple(map(lfr.ops.rgb_to_luma, super().__getitem__(index)))

    def scores(data, **options):
        return [each.metrics["psnr"] for each in lfr.evaluate("bicubic", data, **options).runs[0].scenes]

    expected = pytest.approx(scores(hci), abs=1e-3)
    stacked = torch.stack([scene(0).data, scene(1).data])
    paths = [hci / "HCI_old/a.h5", str(hci / "HCI_old/b.h5")]
    for data in ([scene(0), scene(1).numpy()], {"x": scene(0), "y": scene(1)}, stacked, paths, Pairs(), LumaPairs()):
        assert scores(data) == expected
    assert scores(torch.utils.data.TensorDataset(stacked)) == expected
    assert scores(lfr.ops.resize(stacked, 1 / 4), reference=stacked) == expected
    assert scores(scene(0, (2, 3))) == pytest.approx(scores(hci)[:1], abs=1e-3)
    for data, message in (([], "at least one"), (iter([]), "__len__"), ([hci, hci], "scored as HCI_old/a")):
        with pytest.raises(ValueError, match=message):
            scores(data)


def test_a_users_metric_stands_beside_the_tasks():
    def worst(output, target):
        assert output.shape == target.shape == (2, 3, 1, 48, 64)
        return (output - target).abs().max()

    data = scene(0, (2, 3))
    listed = lfr.evaluate("bicubic", data, metrics=["psnr", worst]).runs[0].mean
    assert list(listed) == ["psnr", "worst"]
    assert 0 < listed["worst"] < 0.2
    named = lfr.evaluate("bicubic", data, metrics={"max": lambda *pair: float(worst(*pair))}).runs[0].mean
    assert named == {"max": listed["worst"]}
    with pytest.warns(lfr.evaluation.ScoreWarning, match="one number"):
        lfr.evaluate("bicubic", data, metrics=torch.sub)


def test_degrade_and_crop_on_the_command_line(tmp_path, capsys):
    lfr.save(source := scene(0, (2, 3)), path := tmp_path / "in.h5")
    assert (
        run("degrade", path, "-o", tmp_path / "a.h5", *["--noise", "50", "--scale", "2", "--blur", "1", "--seed", "4"])
        == 0
    )
    expected = lfr.degrade(source, [Blur(1), Downsample(2), Noise(50)], seed=4)
    assert torch.equal(lfr.load(tmp_path / "a.h5").data, expected.data)
    assert run("degrade", path, "-o", tmp_path / "b.h5", "--camera", "--scale", 2) == 0
    assert torch.equal(lfr.load(tmp_path / "b.h5").data, lfr.degradations.Camera(2)(source.data[None])[0])
    assert run("restore", path, "-o", tmp_path / "c.h5", "--model", "bicubic", "--crop", 3, 50, 9, 14) == 0
    assert torch.equal(lfr.load(tmp_path / "c.h5").data, lfr.restore(source[:, :, 3:12, 50:], "bicubic").data)
    for crop in ((3, 51, 9, 14), (-1, 0, 4, 4), (0, 0, 0, 4)):
        assert run("restore", path, "-o", tmp_path / "d.h5", "--model", "bicubic", "--crop", *crop) == 1
        assert "48x64" in capsys.readouterr().err
