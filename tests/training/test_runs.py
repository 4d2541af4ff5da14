"""A run's life: killed, resumed, damaged, shared between processes."""

import argparse
import functools
import itertools
import shutil
import signal
import subprocess
import sys
import time

import filelock
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import lfrestore as lfr
from lfrestore.weights import read_record, read_state

NETWORK = """
import torch, lfrestore as lfr

@lfr.register_model("run_net", "super_resolution", scale=2)
class Net(torch.nn.Module):
    def __init__(self, stateful=False):
        super().__init__()
        self.first, self.last = lfr.ops.PlaneConv(1, 6, "uh", activation="relu"), lfr.ops.PlaneConv(6, 4, "vw")
        self.between = torch.nn.Sequential(*[torch.nn.BatchNorm2d(6), torch.nn.Dropout(0.2)] * stateful)

    def forward(self, x):
        features = self.between(self.first(x).flatten(0, 2)).unflatten(0, x.shape[:3])
        return lfr.ops.resize(x, 2) + torch.pixel_shuffle(self.last(features), 2)
"""
RECIPE = """
model: net.py:run_net
data: [rendered, scenes]
patch: 8
grids: {2x3: 1}
textures: 1
scenes: {layers: 2}
ema: 0.9
batch: 2
"""
LAUNCHER = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
TWO_PROCESSES = [*LAUNCHER, "--nproc-per-node=2"]


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", str(torch.get_num_threads()))
    (tmp_path / "net.py").write_text(NETWORK)
    (tmp_path / "recipe.yaml").write_text(RECIPE)
    for name in "abc":
        lfr.save(lfr.ops.resize(torch.rand(2, 3, 3, 8, 9), 4).clamp(0, 1), f"scenes/{name}.npy")


def train(out, **settings):
    return lfr.train(recipe="recipe.yaml", out=out, device="cpu", **settings)


def command(out, *overrides):
    return ["-m", "lfrestore", "train", "recipe.yaml", "-o", out, "--device", "cpu", *overrides]


def logged(folder):
    path = folder / "log.csv"
    return [line.split(",")[::3] for line in path.read_text().splitlines()[1:]] if path.exists() else []


def test_a_killed_run_ends_with_the_weights_of_an_unbroken_one(tmp_path):
    train("whole", steps=60, arguments={"stateful": True})
    line = [sys.executable, *command("broken", "steps=60", "arguments.stateful=true", "checkpoint_seconds=0.03")]
    for steps, stop in ((7, signal.SIGKILL), (22, signal.SIGINT)):
        with subprocess.Popen(line) as process:
            while len(logged(tmp_path / "broken")) < steps and process.poll() is None:
                time.sleep(0.003)
            process.send_signal(stop)
        assert process.returncode != 0
    train("broken", steps=60, arguments={"stateful": True})
    for name in ("last.safetensors", "best.safetensors"):
        torch.testing.assert_close(*(read_state(f"{run}/{name}") for run in ("whole", "broken")), atol=0, rtol=0)
    assert logged(tmp_path / "broken") == logged(tmp_path / "whole")
    assert not list((tmp_path / "broken").glob(".lfrestore*"))


def test_two_processes_and_accumulation_match_one_at_twice_the_batch():
    train("one", steps=6, batch=4, validation="scenes")
    train("accumulated", steps=6, accumulate=2, validation="scenes")
    subprocess.run([*TWO_PROCESSES, *command("two", "steps=6", "validation=scenes")], check=True)
    for run in ("two", "accumulated"):
        torch.testing.assert_close(
            *(read_state(f"{name}/last.safetensors") for name in ("one", run)), atol=2e-5, rtol=0
        )
        records = [read_record(f"{name}/best.safetensors") for name in ("one", run)]
        assert records[1].scores[0]["psnr"] == pytest.approx(records[0].scores[0]["psnr"], abs=0.01)
        assert records[1].training_data == records[0].training_data


def test_a_finished_run_is_returned_extended_or_refused(tmp_path):
    first = train("run", steps=3)
    with pytest.warns(UserWarning, match="finished already"):
        torch.testing.assert_close(train("run", steps=3).state_dict(), first.state_dict())
    train("run", steps=5)
    assert [step for step, _ in logged(tmp_path / "run")] == list("12345")
    with pytest.raises(FileExistsError, match=r"learning_rate=0\.001, not 0\.1"):
        train("run", steps=5, learning_rate=0.1)
    with pytest.raises(FileExistsError, match="batch x accumulate x processes=2, not 4"):
        train("run", steps=9, accumulate=2)
    with pytest.raises(FloatingPointError):
        train("run", steps=9, overwrite=True, loss=lambda output, _: output.sum() * torch.nan)
    assert read_record("run/last.safetensors").recipe["steps"] == 5
    with filelock.FileLock("run/.lock"), pytest.raises(FileExistsError, match="another process"):
        train("run", steps=9)
    (tmp_path / "run/notes.txt").write_text("mine")
    train("run", steps=1, learning_rate=0.1, overwrite=True)
    assert len(logged(tmp_path / "run")) == 1 and (tmp_path / "run/notes.txt").exists()


@pytest.mark.parametrize("damage", ["cut", "flipped bit"])
def test_a_damaged_checkpoint_stops_the_run_and_the_one_before_still_serves(tmp_path, damage):
    settings = {"steps": 6, "validate_every": 4}
    expected = train("run", **settings).state_dict()
    path = tmp_path / "run/checkpoint.pt"
    content = bytearray(path.read_bytes())
    content[content.index(expected["last.weight"].numpy().tobytes())] ^= 1
    path.write_bytes(content[:999] if damage == "cut" else content)
    before = {file: file.read_bytes() for file in (tmp_path / "run").glob("*.*")}
    with pytest.raises(ValueError, match=r"checkpoint\.pt is damaged.*checkpoint\.previous\.pt"):
        train("run", **settings)
    assert {file: file.read_bytes() for file in before} == before
    path.unlink()
    torch.testing.assert_close(train("run", **settings).state_dict(), expected, atol=0, rtol=0)


@pytest.mark.parametrize("fault", ["loss", "gradient"])
def test_nan_keeps_the_last_good_state(fault):
    calls = itertools.count(1)

    def loss(output, target):
        error = (output - target).abs().mean()
        if not torch.is_grad_enabled() or next(calls) != 3:
            return error
        return error * torch.nan if fault == "loss" else (error * 0).sqrt()

    with pytest.raises(FloatingPointError, match=f"{fault} became nan at step 3"):
        train("run", steps=9, loss=loss, checkpoint_seconds=0)
    assert all(weight.isfinite().all() for weight in read_state("run/last.safetensors").values())
    assert torch.load("run/checkpoint.pt")["progress"]["steps"] == 2
    train("run", steps=9, loss=loss, learning_rate=1e-4, batch=1, accumulate=2)
    assert read_record("run/last.safetensors").recipe["steps"] == 9


def test_a_run_that_ends_while_another_starts_is_not_wiped():
    def loss(output, target):
        if torch.is_grad_enabled():
            train("run", steps=3)
        return (output - target).abs().mean()

    with pytest.raises(FileExistsError, match="while this one started"):
        train("run", steps=2, loss=loss)
    assert read_record("run/last.safetensors").recipe["steps"] == 3


def test_a_gradient_that_no_fp16_scale_makes_finite_stops_the_run():
    with pytest.raises(FloatingPointError, match="at any scale"):
        train("run", steps=40, data="scenes", precision="fp16", loss=lambda output, _: (output * 0).sqrt().mean())


def test_validation_picks_the_best_and_tensorboard_shows_it():
    train("run", steps=8, validate_every=2, validation="scenes", learning_rate=0.3, schedule="constant", ema=None)
    events = EventAccumulator("run/tensorboard").Reload()
    curve = {event.step: event.value for event in events.Scalars("validation/psnr")}
    best = read_record("run/best.safetensors")
    assert list(curve) == [2, 4, 6, 8] and best.recipe["steps"] == max(curve, key=curve.get)
    scored = lfr.evaluate("run/best.safetensors", "scenes", views=(2, 3), protocol="full-frame", precision="fp32")
    assert scored.runs[0].mean["psnr"] == pytest.approx(best.scores[0]["psnr"], abs=1e-3)
    assert len(events.Scalars("training/loss")) == 8 and events.Images("validation/centre view")


def test_the_saved_weights_are_the_average_and_the_callers_randomness_is_untouched():
    state = torch.get_rng_state()
    plain, averaged = (train(str(ema), steps=8, ema=ema).last.weight for ema in (None, 0.9))
    assert torch.equal(torch.load("0.9/checkpoint.pt")["learner"]["model"]["last.weight"], plain)
    assert 0 < (averaged - plain).abs().max() < 0.01
    assert torch.equal(torch.get_rng_state(), state)


def test_a_budget_in_epochs_with_a_stepped_rate(tmp_path):
    # Each scene shrinks to 16x18, which holds 3x3 patches of 8 at a stride of 4.
    settings = {"data": "scenes", "batch": 9, "schedule": "step", "step_epochs": 1, "warm_up": 0}
    train("run", epochs=2, **settings)
    rates = [float(line.split(",")[2]) for line in (tmp_path / "run/log.csv").read_text().splitlines()[1:]]
    assert rates == [0.001] * 3 + [0.0005] * 3


def test_a_budget_in_minutes_ends():
    train("run", minutes=0.003)
    assert torch.load("run/checkpoint.pt")["progress"]["seconds"] >= 0.18


class Weighted(torch.nn.Module):
    def __init__(self, weight):
        super().__init__()
        self.inner, self.calls = torch.nn.SmoothL1Loss(beta=0.5), 0
        self.register_buffer("weight", torch.full((9,), weight))

    def forward(self, output, target):
        self.calls += 1
        return self.weight.mean() * self.inner(output, target)


def closure(weight):
    return lambda output, target: weight * (output - target).abs().mean()


def configured(weight, steps=1):
    options = argparse.Namespace(weight=weight, steps=steps)
    return lambda output, target: options.weight * (output - target).abs().mean()


@pytest.mark.parametrize(
    ("make", "first", "second"),
    [
        (Weighted, 1.0, 2.0),
        (closure, 1.0, 2.0),
        (configured, 1.0, 2.0),
        (lambda beta: torch.nn.SmoothL1Loss(beta=beta), 1.0, 0.1),
        (lambda named: functools.partial(torch.nn.functional.huber_loss, **named), {}, {"delta": 0.1}),
        (lambda text: eval(f"lambda x, y: {text}"), "(x - y).abs().mean() * 2", "(x - y).abs().mean() * 3"),
        (lambda text: eval(f"lambda x, y: {text}"), "(x - y).abs().mean() * 2", "(x - y).abs().mean() / 2"),
    ],
)
def test_a_run_resumes_only_with_the_same_loss_settings(make, first, second):
    loss, settings = make(first), {"data": "scenes", "validation": "scenes"}
    train("run", steps=1, loss=loss, **settings)
    for steps in (1, 2):
        with pytest.raises(FileExistsError, match="holds a run with loss"):
            train("run", steps=steps, loss=make(second), **settings)
    train("run", steps=2, loss=loss, **settings)
    train("run", steps=3, loss=configured(first, steps=3) if make is configured else make(first), **settings)
    assert read_record("run/last.safetensors").recipe["steps"] == 3


def test_test_scenes_pick_the_best_weights_only_when_they_are_named(tmp_path):
    for place in ("A/training", "A/test", "B/test"):
        shutil.copytree("scenes", f"sets/{place}")
    with pytest.raises(ValueError, match="no validation folder"):
        train("run", steps=1, data="sets/A", validation="sets")
    assert not (tmp_path / "run").exists()
    train("named", steps=1, data="sets/A", validation="sets/A/test")
    shutil.copytree("scenes", "sets/A/val")
    with pytest.warns(UserWarning, match="leaves out the 3 scenes in test folders"):
        train("run", steps=1, data="sets/A", validation="sets")


def test_several_processes_on_a_mac_use_the_cpu_and_end_their_group_at_exit(tmp_path):
    (tmp_path / "script.py").write_text(
        "import atexit, os, torch\n"
        "from lfrestore.training import distributed as processes\n"
        "atexit.register(lambda: os._exit(3) if torch.distributed.is_initialized() else None)\n"
        "processes.choose_device = lambda _: torch.device('mps')\n"
        "for _ in range(2):\n"
        "    group = processes.DistributedContext(None)\n"
        "    assert group.gathered([group.rank]) == [0, 1] and group.device.type == 'cpu'\n"
    )
    subprocess.run([*TWO_PROCESSES, "script.py"], check=True)


def test_the_weights_say_how_long_they_trained_on_what(monkeypatch):
    for steps, name in ((1, "first"), (2, "first"), (3, "second")):
        monkeypatch.setattr("lfrestore.training.distributed.device_name", lambda _, name=name: name)
        train("run", steps=steps, data="scenes")
    times = read_record("run/last.safetensors").training_time
    assert [(t["device"], t["processes"], t["threads"]) for t in times] == [
        (name, 1, torch.get_num_threads()) for name in ("first", "second")
    ]
    seconds = torch.load("run/checkpoint.pt")["progress"]["seconds"]
    assert sum(entry["seconds"] for entry in times) == pytest.approx(seconds, abs=0.02)
