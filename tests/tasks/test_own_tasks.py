"""A user's task and degradation, through `restore`, `train` and `bench`."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

import lfrestore as lfr
from lfrestore.cli import main
from lfrestore.tasks import get_task, registry

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def own_registries(monkeypatch):
    monkeypatch.setattr(registry, "_tasks", dict(registry._tasks))
    yield
    sys.modules.pop("flicker", None)


def test_the_manuals_task_and_degradation_train_score_and_restore(tmp_path, monkeypatch):
    page = (ROOT / "docs/extending.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    for name, code in re.findall(r"here in `(\w+\.py)`:\n\n```python\n(.*?)```", page, re.DOTALL):
        Path(name).write_text(code, "utf-8")
    clean = lfr.data.example_scene(grid=(3, 4), size=(40, 48))
    lfr.save(clean, "scenes/room.h5")
    lfr.save(lfr.LightField(clean.data * torch.linspace(0.5, 1, 12).view(3, 4, 1, 1, 1)), "capture.h5")
    commands = [shlex.split(line)[1:] for line in page.splitlines() if line.startswith("lfrestore ")]
    assert [command[0] for command in commands] == ["train", "bench", "restore"]
    for command, more in zip(commands, (["grids={3x4: 1}"], ["--json", "scores.json"], []), strict=True):
        with pytest.raises(SystemExit) as stop:
            main([*command, *more])
        assert stop.value.code == 0

    flicker = get_task("deflickering").default_degradation(1)
    untreated = lfr.metrics.psnr(lfr.degrade(clean, flicker), clean, luma=False)
    (run,) = json.loads(Path("scores.json").read_text())["runs"]
    assert run["task"] == "deflickering"
    assert run["mean"]["psnr"] > untreated + 5
    before, after = (F.l1_loss(lfr.load(name).data, clean.data) for name in ("capture.h5", "even.h5"))
    assert after < before
    trained = lfr.create_model("deflicker.py:equalizer", weights="run/last.safetensors")
    assert 0.5 < trained.amount < 1.5  # It starts at 0, and 1 evens the views out.
    torch.testing.assert_close(lfr.load("even.h5").data, trained(lfr.load("capture.h5").data[None])[0].clamp(0, 1))
    # The degradation also serves a task that is not its own.
    report = lfr.evaluate("bicubic", clean, degradation=flicker)
    assert report.runs[0].mean["psnr"] == pytest.approx(float(untreated), abs=1e-3)


def test_all_the_python_of_that_page_runs(tmp_path, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text("utf-8"), re.DOTALL)
    (tmp_path / "flicker.py").write_text(next(code for code in blocks if "class Flicker" in code), "utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    exec("\n".join(blocks), names := {"__name__": __name__})
    assert lfr.restore(torch.rand(2, 3, 3, 8, 6), names["MyNet"]()).size == (16, 12)
    assert names["enlarged"].shape == (1, 5, 5, 3, 80, 120)


class InBetween(lfr.Task):
    name = "in_between"

    def output_grid(self, grid):
        return 2 * grid[0] - 1, 2 * grid[1] - 1

    def input_views(self, views):
        return views[:, ::2, ::2]

    def default_degradation(self, scale):
        return []


class Blend(torch.nn.Module):
    def __init__(self, **spec):
        super().__init__()
        self.spec = lfr.ModelSpec("in_between", **{"tile_margin": 2} | spec)
        self.gain = torch.nn.Parameter(torch.ones(()))

    def forward(self, x):
        images, grid = x.flatten(3).movedim(3, 1), (2 * x.shape[1] - 1, 2 * x.shape[2] - 1)
        dense = F.interpolate(images, grid, mode="bilinear", align_corners=True)
        return self.gain * dense.movedim(1, 3).unflatten(3, x.shape[3:])


def linear_in_the_views(grid):
    """Return a light field whose views a linear blend of every second one gives exactly."""
    first, down, across = torch.rand(3, 3, 20, 26, generator=torch.Generator().manual_seed(0)) / 4
    u, v = torch.linspace(0, 1, grid[0]).view(-1, 1, 1, 1, 1), torch.linspace(0, 1, grid[1]).view(-1, 1, 1, 1)
    return 0.2 + first + u * down + v * across


@pytest.mark.parametrize("spec", [{}, {"color": "luma"}, {"color": "luma", "patch": 12}, {"blend": True}])
@pytest.mark.parametrize("options", [{}, {"tile": 8, "self_ensemble": True}])
def test_restore_gives_the_tasks_own_grid(spec, options):
    lfr.register_task(InBetween())
    dense = linear_in_the_views((3, 5))
    restored = lfr.restore(dense[::2, ::2], Blend(**spec), orientation="keep", **options)
    torch.testing.assert_close(restored.data, dense, atol=1e-5, rtol=0)


def test_a_transposed_capture_gets_the_tasks_grid_in_its_own_order():
    lfr.register_task(InBetween())
    scenes = lfr.data.render_scenes(1, (3, 4), (96, 112), settings=lfr.data.SceneSettings(disparity=(2, 2)))
    views = scenes.views[0].transpose(0, 1)
    with pytest.warns(lfr.OrientationWarning, match="transposed"):
        restored = lfr.restore(views, Blend())
    torch.testing.assert_close(restored.data[::2, ::2], views.clamp(0, 1))


def test_evaluate_reads_the_outputs_grid(tmp_path):
    lfr.register_task(InBetween())
    lfr.save(linear_in_the_views((5, 7)), tmp_path / "set/scene.h5")
    for data in (tmp_path, linear_in_the_views((5, 7))):
        assert lfr.evaluate(Blend(grid=(2, 3)), data).runs[0].mean["psnr"] > 100


def test_a_tasks_own_degradation_gets_the_disparity_that_it_needs():
    class Fog(lfr.Degradation):
        needs_disparity = True

        def apply(self, views, random, disparity):
            assert disparity.shape == (1, 20, 26)
            return views + 0.1

    class Defogging(lfr.Task):
        name = "defogging"

        def default_degradation(self, scale):
            return Fog()

    lfr.register_task(Defogging())
    same = torch.nn.Identity()
    same.spec = lfr.ModelSpec("defogging")
    assert lfr.evaluate(same, linear_in_the_views((2, 3))).runs[0].mean["psnr"] == pytest.approx(20, abs=1e-3)


def test_a_task_is_registered_by_object_or_by_function():
    lfr.register_task("denoising", lambda clean: (clean.views + 0.1, clean.views), loss=F.mse_loss)
    same = torch.nn.Identity()
    same.spec = lfr.ModelSpec("denoising")
    assert lfr.evaluate(same, linear_in_the_views((2, 3))).runs[0].mean["psnr"] == pytest.approx(20, abs=1e-3)
    assert get_task("denoising").loss(torch.tensor(3.0), torch.tensor(1.0)) == 4
    for mistake, message in ((InBetween, r"MyTask\(\)"), (lfr.Task(), "no name"), (lfr.tasks.Paired(), "built-in")):
        with pytest.raises(ValueError, match=message):
            lfr.register_task(mistake)
