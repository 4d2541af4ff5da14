import csv

import pytest
import torch

import lfrestore as lfr
from lfrestore import ops
from lfrestore.training import load_recipe, validation
from lfrestore.training.recipe import SHIPPED_RECIPES
from lfrestore.weights import read_record

SMALL = {"batch": 2, "patch": 8, "textures": 2, "texture_side": 48, "grids": {"2x3": 1}, "device": "cpu"}


@lfr.register_model("small_net", task="super_resolution")
class SmallNet(torch.nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.body = ops.ConvStack([1, width, width, 1], "uh")

    def forward(self, x):
        return self.body(ops.resize(x, 2))


@pytest.fixture(autouse=True)
def _few_validation_patches(monkeypatch):
    monkeypatch.setattr(validation, "_PATCHES", 2)


def losses(folder):
    with (folder / "log.csv").open() as file:
        return torch.tensor([float(row["loss"]) for row in csv.DictReader(file)])


@pytest.mark.parametrize("optimizer", ["muon", "adam"])
def test_a_users_network_learns_and_is_saved_with_its_recipe(tmp_path, optimizer):
    model = lfr.train(SmallNet(), out=tmp_path, steps=60, learning_rate=0.02, optimizer=optimizer, **SMALL)
    assert len(losses(tmp_path)) == 60
    assert losses(tmp_path)[-10:].mean() < 0.3 * losses(tmp_path)[0]
    torch.testing.assert_close(lfr.load_model(tmp_path / "last.safetensors").state_dict(), model.state_dict())
    assert read_record(tmp_path / "last.safetensors").recipe["optimizer"] == optimizer
    with pytest.raises(FileExistsError):
        lfr.train(model, out=tmp_path, steps=1, **SMALL)


def test_a_seed_repeats_a_run(tmp_path):
    first, again, other = (
        lfr.train("small_net", out=tmp_path / str(run), steps=3, seed=seed, **SMALL).body.convs[0].weight
        for run, seed in enumerate((1, 1, 2))
    )
    assert torch.equal(first, again) and not torch.equal(first, other)


def test_any_callable_as_the_loss_and_nan_stops_the_run(tmp_path):
    with pytest.raises(FloatingPointError, match="nan at step 1"):
        lfr.train("small_net", out=tmp_path, steps=3, loss=lambda output, _: output.sum() * torch.nan, **SMALL)
    assert not (tmp_path / "last.safetensors").exists()


def test_ctrl_c_keeps_the_weights(tmp_path):
    calls = []

    def loss(output, target):
        calls.extend([None] * torch.is_grad_enabled())
        if len(calls) == 3:
            raise KeyboardInterrupt
        return (output - target).abs().mean()

    with pytest.raises(KeyboardInterrupt):
        lfr.train("small_net", out=tmp_path, steps=9, loss=loss, **SMALL)
    assert read_record(tmp_path / "last.safetensors").recipe["steps"] == 2


@pytest.mark.parametrize("path", sorted(SHIPPED_RECIPES.glob("[!g]*.yaml")), ids=lambda path: path.stem)
def test_shipped_recipes_run(tmp_path, path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("datasets/Set/training", "captures", "inputs", "targets"):
        lfr.save(torch.rand(5, 5, 3, 24, 28), f"{folder}/scene.npy")
    small = ["steps=1", "batch=2", "accumulate=1", "patch=6", "textures=1", "texture_side=48", "scenes.layers=2"]
    recipe = load_recipe(path.stem, [*small, f"pool={min(2, load_recipe(path.stem).pool)}"])
    tmp_path /= "run"
    lfr.train(
        recipe.model or ("oht_t" if recipe.pretrained else "small_net"), recipe=recipe, out=tmp_path, device="cpu"
    )
    assert read_record(tmp_path / "last.safetensors").recipe["scenes"]["layers"] == 2
    assert losses(tmp_path).isfinite().all()


@pytest.mark.parametrize(("recipe", "heads"), [("captures", [True, True, True]), ("pairs", [False, False, True])])
def test_epifold_real_is_fine_tuned_at_the_scales_that_the_data_has(tmp_path, monkeypatch, recipe, heads):
    monkeypatch.chdir(tmp_path)
    start = lfr.create_model("epifold_real", folds=2, channels=8, hidden=8, shared=8)
    lfr.save_model(start, "start.safetensors")
    clean = ops.resize(torch.rand(2, 3, 3, 8, 9), 4).clamp(0, 1)
    for folder, views in (("captures", clean), ("targets", clean), ("inputs", clean + 0.02 * torch.randn_like(clean))):
        lfr.save(views.clamp(0, 1), f"{folder}/scene.npy")
    lfr.train(recipe=f"epifold_real_{recipe}", weights="start.safetensors", out="run", steps=2, **SMALL)
    tuned = lfr.create_model("epifold_real", weights="run/last.safetensors", scale=2)
    moved = (tuned.head.weight - start.head.weight).split([3 * scale**2 for scale in (4, 2, 1)])
    assert [bool(part.abs().max() > 1e-6) for part in moved] == heads
    assert lfr.restore(clean, tuned).size == (64, 72)


def test_a_run_starts_from_weights_of_another_scale(tmp_path):
    start = lfr.create_model("oht_t", scale=4)
    lfr.save_model(start, tmp_path / "x4.safetensors")
    settings = {"arguments": {"scale": 2}, "start_from": tmp_path / "x4.safetensors", "learning_rate": 1e-9}
    model = lfr.train("oht_t", out=tmp_path / "run", steps=1, optimizer="adam", **settings, **SMALL)
    torch.testing.assert_close(model.blocks.state_dict(), start.blocks.state_dict())
    assert read_record(tmp_path / "run/last.safetensors").recipe["start_from"] == "x4.safetensors"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("learning_rte=1", "did you mean 'learning_rate'"),
        ("scenes.layer=1", "did you mean 'layers'"),
        ("batch=many", "recipe key batch"),
        ("batch=0", "greater than 0"),
        ("data=[{path: a, shar: 2}]", "did you mean 'share'"),
        ("data=[{path: a, share: -1}]", r"recipe key data\.0\.share"),
        ("optimizer=lyon", "did you mean 'lion'"),
        ("epochs=.inf", "finite"),
        ("batch", "key=value"),
        ("grids={5x5", "not valid YAML"),
    ],
)
def test_recipe_mistakes_are_explained(override, message):
    with pytest.raises(ValueError, match=message):
        load_recipe("oht_t_x4", [override])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("steps: 5\nbatch: 2\nsteps: 9", "line 3 repeats the key steps"),
        ("scenes: {layers: 2, layers: 3}", "repeats the key layers"),
        ("model:\xa0oht_t\nsteps: 5", "no-break spaces"),
        ("# nothing", "lines, got none"),
    ],
)
def test_mistakes_in_a_recipe_file_are_explained(tmp_path, text, message):
    (tmp_path / "recipe.yaml").write_text(text, "utf-8")
    with pytest.raises(ValueError, match=message):
        load_recipe(tmp_path / "recipe.yaml")


def test_numbers_as_people_write_them():
    recipe = load_recipe("oht_t_x4", ["learning_rate=1e-4", "arguments.gain=1e-4", "degradation=[noise: 5E-1]"])
    assert recipe.learning_rate == recipe.arguments["gain"] == 0.0001 and recipe.degradation == [{"noise": 0.5}]


@pytest.mark.parametrize("override", ["arguments.scale='2'", "degradation=[downsample: '4']"])
def test_a_number_in_quotes_is_named(tmp_path, override):
    with pytest.raises(ValueError, match=r"got '[24]'"):
        lfr.train(recipe=load_recipe("oht_t_x4", [override]), out=tmp_path, steps=1, **SMALL)
