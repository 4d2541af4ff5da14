"""Losses, optimisers, degradations and data of a user's own, and fine-tuning."""

import csv
import math
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

import lfrestore as lfr
from lfrestore.cli import main
from lfrestore.degradations import Blur, Degradation, Downsample, Noise
from lfrestore.registry.metadata import weights_of
from lfrestore.tasks import Task
from lfrestore.training import load_recipe, validation
from lfrestore.training.start import combine_training_data
from lfrestore.weights import read_record, read_state

SCENES = list(lfr.ops.resize(torch.rand(2, 2, 3, 3, 6, 7, generator=torch.Generator().manual_seed(0)), 4).clamp(0, 1))


@lfr.register_model("research_net", "super_resolution", scale=2)
class Net(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.body = lfr.ops.ConvStack([1, width, 1], "uh")

    def forward(self, x):
        return lfr.ops.resize(x + self.body(x), 2)


class Uncertain(nn.Module):
    def __init__(self, weight=0.5):
        super().__init__()
        self.weight, self.log_scale = weight, nn.Parameter(torch.zeros(()))
        self.notes = "/home/me/private"

    def forward(self, output, target):
        return {"pixel": (output - target).abs().mean() / self.log_scale.exp(), "prior": self.weight * self.log_scale}


class RandomCrops(torch.utils.data.Dataset):
    def __len__(self):
        return 3

    def __getitem__(self, index):
        top, left = random.randrange(8), np.random.randint(8)
        target = SCENES[index % 2][..., top : top + 8, left : left + 8]
        return lfr.ops.resize(target, 0.5) + 0.01 * torch.randn(2, 3, 3, 4, 4), target


class Fade(Degradation):
    def __init__(self, amount=0.5):
        self.amount = amount

    def apply(self, views, random, disparity):
        return views * self.amount


@pytest.fixture(autouse=True)
def _quick(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(validation, "_PATCHES", 2)


def train(out="run", model="research_net", **settings):
    defaults = {"data": SCENES, "grids": {"2x3": 1}, "patch": 4, "batch": 2, "steps": 4, "device": "cpu"}
    return lfr.train(model, out=out, **defaults | settings)


def column(name):
    with Path("run/log.csv").open() as file:
        return [float(row[name] or "nan") for row in csv.DictReader(file)]


def assert_same_weights(first, second, atol=0):
    torch.testing.assert_close(*(read_state(f"{run}/last.safetensors") for run in (first, second)), atol=atol, rtol=0)


def test_a_losss_terms_are_logged_its_settings_recorded_and_its_parameters_trained_and_resumed():
    whole, resumed = Uncertain(), Uncertain()
    train("whole", loss=whole, schedule="constant")
    train(loss=Uncertain(), schedule="constant", steps=2)
    train(loss=resumed, schedule="constant")
    assert whole.log_scale < 0 and whole.log_scale == resumed.log_scale
    assert_same_weights("whole", "run")
    assert np.add(column("loss/pixel"), column("loss/prior")) == pytest.approx(column("loss"), abs=1e-5)
    assert len(EventAccumulator("whole/tensorboard").Reload().Scalars("training/loss/prior")) == 4
    recipe = read_record("run/last.safetensors").recipe
    assert (recipe["loss"], recipe["loss_settings"]) == ("Uncertain", {"weight": 0.5})
    assert load_recipe("run/recipe.yaml").steps == 4


def test_a_term_may_come_late_and_a_total_is_not_counted_twice():
    calls = []

    def loss(output, target):
        calls.extend([None] * torch.is_grad_enabled())
        error = (output - target).abs().mean()
        return {"total": error} | ({"twice, late": 2 * error} if len(calls) > 2 else {})

    train(loss=loss)
    expected = [math.nan] * 2 + [2 * value for value in column("loss")[2:]]
    assert column("loss/twice, late") == pytest.approx(expected, nan_ok=True, rel=1e-4)
    with pytest.raises(ValueError, match="term 'map' must be one number"):
        train("other", loss=lambda output, target: {"map": output - target})


@pytest.mark.parametrize(("name", "key"), [("sgd", "momentum_buffer"), ("lion", "exp_avg"), ("adam", "exp_avg_sq")])
def test_optimisers_come_from_timm_and_cosine_is_pytorchs(name, key):
    train(optimizer=name, schedule="cosine", learning_rate=0.01, steps=6)
    assert key in torch.load("run/checkpoint.pt")["learner"]["optimizer"]["state"][0]
    oracle, rates = torch.optim.SGD([nn.Parameter(torch.zeros(1))], 0.01), []
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(oracle, 6)
    for _ in range(6):
        rates += schedule.get_last_lr()
        oracle.step()
        schedule.step()
    assert column("learning_rate") == pytest.approx(rates, rel=5e-3)


def test_a_recipes_degradations_are_the_objects_and_validation_uses_them(tmp_path):
    steps = [Blur((0.5, 2)), Fade(0.9), Downsample(2), Noise(15)]
    model = train(degradation=steps, validation=SCENES[0], validate_every=4)
    (tmp_path / "r.yaml").write_text("degradation: [{blur: [0.5, 2]}, {Fade: {amount: 0.9}}, downsample: 2, noise: 15]")
    train("written", recipe="r.yaml")
    train("again", recipe="run/recipe.yaml", validation=None)
    assert_same_weights("run", "written")
    assert_same_weights("run", "again")
    scored = lfr.evaluate(model, SCENES[0], degradation=steps, protocol="full-frame", precision="fp32")
    logged = EventAccumulator("run/tensorboard").Reload().Scalars("validation/psnr")[-1].value
    assert scored.runs[0].mean["psnr"] == pytest.approx(logged, abs=1e-3)
    with pytest.raises(FileExistsError, match="degradation"):
        train(degradation=[*steps[:3], Noise(20)], validation=SCENES[0], steps=5)


def test_a_run_resumes_only_with_the_same_function_and_light_fields():
    def shrinking(gain):
        return lambda views: gain * views[..., ::2, ::2]

    train(degradation=shrinking(0.9), steps=1)
    train(degradation=shrinking(0.9), steps=2)
    with pytest.raises(FileExistsError, match=r"gain=0\.9"):
        train(degradation=shrinking(0.8))
    with pytest.raises(FileExistsError, match="data="):
        train(degradation=shrinking(0.9), data=[SCENES[0], SCENES[0]])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"degradation": [{"blurr": 1}]}, "did you mean 'blur'"),
        ({"degradation": [{"noise": {"sigma": 1}}]}, "recipe key degradation.*sigma"),
        ({"degradation": Noise(5)}, r"Downsample\(2\)"),
        ({"degradation": Downsample(2), "data": RandomCrops()}, "makes its own inputs"),
        ({"data": lfr.data.PatchDataset(SCENES, patch=4)}, "scale=4, but the model needs scale=2"),
        ({"optimizer": "adahessian"}, "second derivatives"),
        ({"pretrained": True}, "no weights ship"),
        ({"model": Net(), "pretrained": True}, "a module is trained as it is"),
        ({"model": "oht_t", "pretrained": True, "start_from": "oht_t"}, "keep one"),
    ],
)
def test_mistakes_are_explained(settings, message):
    with pytest.raises(ValueError, match=message):
        train(**settings)


def test_a_users_random_dataset_resumes_exactly_with_or_without_workers():
    settings = {"data": RandomCrops(), "schedule": "constant"}
    train("whole", **settings)
    train(steps=2, workers=2, **settings)
    train(batch=1, accumulate=2, **settings)
    assert_same_weights("whole", "run", atol=2e-5)
    assert weights_of(train("epochs", steps=None, epochs=2, **settings)).training_data.startswith("6 samples")


def test_our_dataset_trains_as_the_same_settings_do():
    train(degradation=[Downsample(2), Noise(5)])
    train("dataset", data=lfr.data.PatchDataset(SCENES, patch=4, degradation=[Downsample(2), Noise(5)]))
    assert_same_weights("run", "dataset")


def test_two_processes_train_a_losss_parameters_on_a_users_dataset_as_one_does(tmp_path):
    (tmp_path / "script.py").write_text(
        f"import runpy\nnames = runpy.run_path({__file__!r})\n"
        "names['train']('two', loss=names['Uncertain'](), data=names['RandomCrops'](), batch=1)\n"
    )
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    subprocess.run([sys.executable, *launcher, "script.py"], check=True)
    train(loss=Uncertain(), data=RandomCrops())
    assert_same_weights("run", "two", atol=2e-5)
    one, two = (np.loadtxt(f"{run}/log.csv", delimiter=",", skiprows=1)[:, 3:] for run in ("run", "two"))
    assert one.shape == (4, 3) and two == pytest.approx(one, abs=1e-5)


@pytest.mark.parametrize("data", ["rendered", [torch.rand(3, 5, 3, 8, 9)]])
def test_a_task_whose_output_has_more_views(data):
    class MoreColumns(Task):
        name = "more_columns"

        def output_grid(self, grid):
            return grid[0], 2 * grid[1]

        def default_degradation(self, scale):
            return []

        def input_views(self, views):
            return views[:, :, ::2]

    class Repeat(nn.Module):
        spec = None

        def __init__(self):
            super().__init__()
            self.gain = nn.Parameter(torch.ones(()))

        def forward(self, x):
            return self.gain * x.repeat_interleave(2, 2)

    lfr.register_task(MoreColumns())
    Repeat.spec = lfr.ModelSpec("more_columns", scale=1)
    assert train(model=Repeat(), data=data, grids={"3x2": 1}, textures=1, pool=2).gain != 1
    views, target = lfr.data.PatchDataset(torch.rand(3, 5, 3, 8, 9), task="more_columns", patch=4, views=(3, 2))[0]
    assert torch.equal(views, target[:, ::2])


@pytest.mark.parametrize("start", [{"pretrained": True}, {"start_from": "oht_t"}])
def test_fine_tuning_starts_from_the_shipped_weights_of_that_scale(start):
    shipped = lfr.create_model("oht_t", scale=2, pretrained=True)
    for steps in (1, 2):
        tuned = train(model="oht_t", scale=2, steps=steps, learning_rate=1e-9, **start)
    torch.testing.assert_close(tuned.state_dict(), shipped.state_dict())
    data = weights_of(tuned).training_data
    assert data == f"4 crops of 2 light fields in memory, after {weights_of(shipped).training_data}"


def test_training_a_shipped_model_from_random_weights_says_so():
    with pytest.warns(UserWarning, match="oht_t starts from random weights; pretrained=True"):
        train(model="oht_t", steps=1)


def test_a_changed_model_is_told_that_it_will_not_load_by_name():
    model = Net()
    model.body = lfr.ops.PlaneConv(1, 1)
    with pytest.warns(UserWarning, match="could not be rebuilt"):
        train(model=model, steps=1)


def test_fine_tuning_a_run_keeps_its_arguments_and_degradation_and_adds_up_its_record(tmp_path):
    lfr.save(SCENES[0], "scenes/a.npy")
    first = train("first", arguments={"width": 3}, ema=0.5, degradation=[Downsample(2), Noise(5)], data="scenes")
    torch.testing.assert_close(lfr.load_model("first/checkpoint.pt").state_dict(), first.state_dict())
    line = "train finetune --weights first/checkpoint.pt --data scenes -o run batch=2 patch=4 steps="
    for steps in "12":
        with pytest.raises(SystemExit, match="0"):
            main([*f"{line}{steps}".split(), "grids={2x3: 1}"])
        (tmp_path / "first/checkpoint.pt").unlink(missing_ok=True)
    before, after = (read_record(f"{run}/last.safetensors") for run in ("first", "run"))
    assert after.arguments == {"width": 3} and after.recipe["degradation"] == before.recipe["degradation"]
    assert after.training_data == "12 crops of 1 light fields in scenes"
    own = torch.load("run/checkpoint.pt")["progress"]["seconds"]
    assert after.training_time[0]["seconds"] == pytest.approx(own + before.training_time[0]["seconds"], abs=0.02)


def test_a_run_from_before_a_default_changed_opens_and_resumes_as_it_began():
    def register(default):
        return lfr.register_model("changing", "super_resolution", scale=2)(lambda width=default: Net(width))

    register(3)
    for out, steps in (("whole", 3), ("run", 1)):
        train(out, "changing", steps=steps, schedule="constant")
    state = torch.load("run/checkpoint.pt")
    del state["record"]
    torch.save(state, "run/checkpoint.pt")
    register(5).former_defaults = {"width": 3}
    torch.testing.assert_close(lfr.load_model("run/checkpoint.pt").state_dict(), read_state("run/last.safetensors"))
    for steps in (2, 3):
        train("run", "changing", steps=steps, schedule="constant")
    assert_same_weights("whole", "run")
    for steps in (1, 2):
        train("new", "changing", steps=steps)
    assert read_record("new/last.safetensors").arguments == {"width": 5}


def test_like_data_adds_up_however_long_the_chain():
    chain = "1 scenes, after 2 scenes, after 8 at x4, after 4 scenes (by Kodak)"
    assert combine_training_data("10 scenes", chain) == "8 at x4, after 17 scenes (by Kodak)"
    assert combine_training_data("10 scenes", "") == "10 scenes"
