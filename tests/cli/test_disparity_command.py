import shutil
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pytest
import torch
from PIL import Image

import lfrestore as lfr
from lfrestore.cli import main


@pytest.fixture
def disparity(tmp_path, monkeypatch, capfd):
    """Runs the command on a small scene, and returns its exit status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    lfr.save(lfr.data.example_scene((2, 3), (34, 40)), "scene")

    def command(flags):
        with pytest.raises(SystemExit) as stop:
            main(["disparity", "scene", *flags.split()])
        return stop.value.code, "".join(capfd.readouterr())

    return command


def test_every_format_holds_the_default_estimators_map(disparity):
    status, said = disparity("-o d.pfm -o d.npy -o d.png --colormap turbo --color-limits -1 2 --confidence c.png")
    expected = lfr.estimate_disparity(lfr.load("scene"), "sweepnet", orientation="keep")
    assert status == 0 and "in turbo from -1.00 to 2.00" in said and "BadPix" in said
    assert torch.equal(lfr.load("d.pfm"), expected.disparity) and np.array_equal(np.load("d.npy"), expected.disparity)
    colors = mpl.cm.ScalarMappable(mpl.colors.Normalize(-1, 2), "turbo").to_rgba(expected.disparity.numpy())
    with Image.open("d.png") as picture, Image.open("c.png") as confidence:
        np.testing.assert_allclose(np.asarray(picture) / 255, colors[..., :3], atol=1 / 255)
        np.testing.assert_allclose(np.asarray(confidence)[..., 0] / 255, expected.confidence, atol=2 / 255)
        assert picture.info["Comment"] == "'turbo' from -1 to 2"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("-o d.jpg", ".pfm, .npy, .png"),
        ("-o d.png --colormap virdis", "viridis"),
        ("-o d.pfm -o d.png --color-limits 2 1", "_r"),
        ("-o d.pfm --colormap gray", "for a picture"),
        ("-o d.npy --confidence ./d.npy", "another file"),
        ("-o d.npy --confidence c.npy --model plane_sweep", "no confidence"),
        ("-o d.npy --range 1 1", "expected a range"),
        ("-o d.npy --range -1 1 --model oacc", "--range"),
        ("-o d.npy --confidence kept.png", "--overwrite"),
        ("-o scene/view_01_01.png", "of the input"),
    ],
)
def test_a_wrong_flag_is_refused_before_anything_is_written(disparity, flags, words):
    shutil.copy("scene/disparity.pfm", "kept.png")
    status, said = disparity(flags)
    assert status != 0 and words in said
    assert {path.name for path in Path().iterdir()} == {"scene", "kept.png"}
