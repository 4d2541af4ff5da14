"""Which weights a run calls its best, and when it calls itself a failure."""

import warnings
from pathlib import Path

import pytest
import torch

import lfrestore as lfr
from lfrestore.cli import main
from lfrestore.training import Recipe
from lfrestore.weights import read_record, read_state

pytestmark = pytest.mark.filterwarnings("ignore::lfrestore.evaluation.ScoreWarning")

NETWORK = """
import torch, lfrestore as lfr

@lfr.register_model("one_gain", "paired", scale=1)
class Gain(torch.nn.Module):
    def __init__(self, start=1.0):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor([start]))

    def forward(self, x):
        return x * self.gain
"""
SETTINGS = {"batch": 1, "patch": 8, "grids": {"2x3": 1}, "optimizer": "adam", "learning_rate": 0.05}


@pytest.fixture(autouse=True)
def pairs(tmp_path, monkeypatch):
    """Each folder needs the gain in its name to become `1`."""
    monkeypatch.chdir(tmp_path)
    Path("net.py").write_text(NETWORK)
    truth = torch.rand(2, 3, 3, 12, 14)
    truth[0, 0] = 0
    for gain in ("1", "1.01", "1.2", "2"):
        lfr.save(truth / float(gain), f"{gain}/a.npy")


def train(data="2", validation=None, **settings):
    settings = SETTINGS | {"validation": validation, "validation_reference": validation and "1"} | settings
    return lfr.train("net.py:one_gain", out="run", device="cpu", data=data, reference="1", **settings)


def gain(name):
    return read_state(f"run/{name}.safetensors")["gain"].item()


def test_the_start_competes_on_scenes():
    train(validation="1.01", steps=6, validate_every=3)
    record = read_record("run/best.safetensors")
    assert gain("best") == 1 < gain("last") and record.recipe["steps"] == 0 and record.scores[0]["psnr"] > 40


def test_the_start_competes_on_patches():
    train(data="1.01", steps=1, schedule="constant", learning_rate=0.04)
    assert gain("best") == 1 < gain("last")


def test_neither_a_black_view_nor_a_scene_that_is_right_already_freezes_the_best():
    for folder in ("1", "2"):
        lfr.save(lfr.load("1/a.npy"), f"{folder}/clean.npy")
    lfr.save(lfr.load("2/a.npy"), "dim/a.npy")
    train(data="dim", validation="2", steps=8, validate_every=4)
    assert gain("best") == gain("last") > 1.1


def test_a_new_validation_scores_the_earlier_best_again():
    settings = {"validate_every": 4, "schedule": "constant", "warm_up": 0}
    train(validation="1.2", steps=12, **settings)
    lfr.save(lfr.load("1.2/a.npy"), "copy/a.npy")
    train(validation="copy", steps=16, **settings)
    assert gain("best") == pytest.approx(1.2, abs=0.02) and gain("last") > 1.7
    assert read_record("run/best.safetensors").scores[0]["validation"] == "copy"


def test_validation_that_cannot_work_costs_no_step():
    lfr.save(torch.rand(2, 3, 3, 8, 9), "small/a.npy")
    with pytest.raises(ValueError, match=r"validation failed.*11x11"):
        train(validation="small", validation_reference="small", loss=lambda *_: pytest.fail("it took a step"))
    assert not Path("run").exists()


def test_a_start_far_outside_the_range_still_trains():
    train(validation="2", arguments={"start": 30.0}, steps=3)
    assert gain("best") < 30


@pytest.mark.parametrize("validation", [[], ["validation=2", "validation_reference=1"]])
def test_a_run_that_diverged_fails_each_time_and_keeps_its_best(capsys, validation):
    line = "train default --model net.py:one_gain --data 2 --reference 1 -o run steps=1 patch=8 grids.2x3=1"
    for _ in range(2):
        with pytest.raises(SystemExit, match="1"):
            main([*line.split(), "optimizer=adam", "learning_rate=50", *validation])
        assert "diverged" in capsys.readouterr().err
    assert gain("best") == 1


def test_a_trial_within_its_warm_up_may_end_a_little_worse():
    settings = {"data": "1.01", "steps": 1, "schedule": "constant", "learning_rate": 0.2}
    train(**settings)
    with pytest.raises(FloatingPointError, match="diverged"):
        train(warm_up=1, overwrite=True, **settings)


def test_a_checkpoint_with_no_loss_settings_and_no_newer_keys_resumes():
    for folder in ("1", "2"):
        lfr.save(lfr.load(f"{folder}/a.npy"), f"sets{folder}/test/a.npy")
    train(steps=2, loss=torch.nn.L1Loss())
    state = torch.load("run/checkpoint.pt")
    del state["loss_settings"], state["recipe"]["missing_views"]
    state["progress"] = {key: state["progress"][key] for key in ("steps", "samples", "seconds", "best")}
    state["recipe"] |= {"validation": "sets2", "validation_reference": "sets1"}
    torch.save(state, "run/checkpoint.pt")
    settings = {"steps": 4, "loss": torch.nn.L1Loss(), "validation": "sets2", "validation_reference": "sets1"}
    with pytest.raises(FileExistsError, match="missing_views=0"):
        train(missing_views=0.5, **settings)
    with pytest.warns(UserWarning, match="test scenes"):
        train(**settings)
    assert read_record("run/last.safetensors").recipe["steps"] == 4


def test_a_loss_by_name_is_part_of_the_run():
    train(steps=1, loss="rmse")
    with pytest.raises(FileExistsError, match="loss='rmse', not 'l1'"):
        train(steps=2, loss="l1")


def test_paths_name_a_model_or_a_backbone():
    recipe = Recipe(model=Path("net.py:one_gain"), data=Path("2"), reference=Path("1"), **SETTINGS)
    with warnings.catch_warnings(action="error", category=UserWarning):
        lfr.train(recipe=recipe, out="run", steps=1)
    with pytest.raises(ValueError, match="backbone") as caught:
        train(backbone=Path("folder"), overwrite=True)
    assert "recipe key" not in str(caught.value)
    with pytest.raises(ValueError, match="use start_from="):
        train(arguments={"weights": 3})
