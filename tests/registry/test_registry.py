import copy
import json
import os
import subprocess
import sys

import pytest
import safetensors.torch
import torch

import lfrestore as lfr
from lfrestore.registry.metadata import describe, spec_of, weights_of
from lfrestore.weights import SHIPPED_FOLDER, read_record


def define_gain():
    @lfr.register_model("gain", task="paired", color="any")
    class Gain(torch.nn.Module):
        def __init__(self, count=2, shape=(1,), **options):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.rand(count))

        def forward(self, x):
            return x * self.weight.mean()

    return Gain


def test_registering_again_replaces_a_model_but_never_a_built_in_one():
    first, second = define_gain(), define_gain()
    assert type(lfr.create_model("gain")) is second is not first
    assert "gain" in lfr.list_models("paired") and "gain" not in lfr.list_models("disparity")
    with pytest.raises(ValueError, match="built-in"):
        lfr.register_model("oht_t", task="super_resolution")(first)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lfr.create_model("OHT-T"), "did you mean 'oht_t'"),
        (lambda: lfr.create_model("zzz"), "choose from: .*bicubic"),
        (lambda: lfr.create_model("oht_t", scael=2), "did you mean 'scale'"),
        (lambda: lfr.create_model("oht_t", sasep="conv3"), "did you mean 'conv3d'"),
        (lambda: lfr.create_model("oht_t", scale=3, pretrained=True), r"no weights ship for oht_t\(scale=3\)"),
        (lambda: lfr.create_model("oht_t", mix="none", pretrained=True), "no weights ship"),
        (lambda: lfr.create_model("oacc", width="published", pretrained=True), "no weights ship"),
        (lambda: lfr.list_models("superresolution"), "did you mean 'super_resolution'"),
        (lambda: lfr.register_model("x", task="paired", color="yuv"), "luma, rgb, any"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_model_built_directly_describes_itself(tmp_path):
    model = copy.deepcopy(define_gain()(3, (4, 5), extra="x"))
    lfr.save_model(model, tmp_path / "w.safetensors", licence="MIT", scores=[{"psnr": 1.5}])
    record = read_record(tmp_path / "w.safetensors")
    assert (record.model, record.arguments) == ("gain", {"count": 3, "shape": [4, 5], "extra": "x"})
    assert (record.licence, record.scores, record.format_version) == ("MIT", [{"psnr": 1.5}], 1)
    assert torch.equal(lfr.load_model(tmp_path / "w.safetensors").weight, model.weight)
    assert lfr.create_model("gain", shape=(4, 5), weights=tmp_path / "w.safetensors").weight.shape == (3,)
    with pytest.raises(FileExistsError):
        lfr.save_model(model, tmp_path / "w.safetensors")


def test_a_compiled_model_keeps_its_spec_and_name():
    compiled = torch.compile(lfr.create_model("bicubic", scale=3))
    assert (spec_of(compiled).scale, describe(compiled)["model"]) == (3, "bicubic")


def test_subclasses_and_wrappers_keep_the_spec():
    class Child(define_gain()):
        pass

    assert (
        spec_of(Child())
        == spec_of(torch.nn.DataParallel(lfr.create_model("gain")))
        == lfr.ModelSpec("paired", color="any")
    )
    with pytest.raises(ValueError, match="Child has no name"):
        describe(Child())


def test_one_class_under_two_names_with_a_fixed_scale():
    class Net(torch.nn.Module):
        pass

    for color in ("luma", "rgb"):
        lfr.register_model(f"net_{color}", "super_resolution", scale=2, color=color)(Net)
    model = lfr.create_model("net_luma", scale=2)
    assert (describe(model)["model"], spec_of(model).color) == ("net_luma", "luma")
    with pytest.raises(ValueError, match="scale 2 only"):
        lfr.create_model("net_luma", scale=4)


def test_ohts_file_holds_its_disparity_model(tmp_path):
    disparity = lfr.create_model("oacc", grid=(3, 2), max_disparity=1)
    model = lfr.create_model("oht_t", scale=2, disparity=disparity).eval()
    lfr.save_model(model, tmp_path / "w.safetensors")
    loaded = lfr.load_model(tmp_path / "w.safetensors")
    x = torch.rand(1, 3, 4, 1, 6, 7)
    assert torch.equal(loaded.disparity.matching, disparity.matching)
    assert torch.equal(loaded(x), model(x))
    assert disparity.matching.requires_grad


def test_weights_that_do_not_fit_are_refused(tmp_path):
    path = tmp_path / "w.safetensors"
    lfr.save_model(define_gain()(3), path)
    with pytest.raises(ValueError, match="holds weights for 'gain', not 'oht_t'"):
        lfr.create_model("oht_t", weights=path)
    with pytest.raises(ValueError, match="count=3, not 4"):
        lfr.create_model("gain", count=4, weights=path)
    header = {"model": "gain", "arguments": "{}", "format_version": "1"}
    for tensors, metadata, message in [
        ({"other": torch.ones(2)}, header, r"1 missing \(weight\); 1 unexpected \(other\)"),
        ({"weight": torch.ones(5)}, header, r"1 of another shape \(weight\)"),
        ({"weight": torch.ones(2)}, None, "does not say which model"),
        ({"weight": torch.ones(2)}, header | {"format_version": "2"}, "upgrade"),
    ]:
        safetensors.torch.save_file(tensors, path, metadata)
        with pytest.raises(ValueError, match=message):
            lfr.load_model(path)
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(ValueError, match="not a whole safetensors file"):
        lfr.load_model(path)


@pytest.mark.parametrize("path", sorted(SHIPPED_FOLDER.glob("*.safetensors")), ids=lambda path: path.stem)
def test_shipped_weights_are_complete_fp16_records(path):
    record = read_record(path)
    assert record.recipe and record.training_data and record.licence and record.scores
    assert {tensor.dtype for tensor in safetensors.torch.load_file(path).values()} <= {torch.float16, torch.int64}

    def holds(now, stored):
        """A model may have gained arguments since the file was written."""
        return all(holds(now[key], stored[key]) for key in stored) if isinstance(stored, dict) else now == stored

    assert holds(json.loads(json.dumps(describe(lfr.load_model(path))["arguments"])), record.arguments)


def test_plug_ins_are_found_through_entry_points_even_beside_a_broken_one(tmp_path):
    (tmp_path / "their_models.py").write_text(
        "import lfrestore, torch\nlfrestore.register_model('theirs', 'paired')(lambda: torch.nn.Identity())\n"
    )
    (tmp_path / "theirs-1.0.dist-info").mkdir()
    (tmp_path / "theirs-1.0.dist-info/METADATA").write_text("Name: theirs\nVersion: 1.0\n")
    (tmp_path / "theirs-1.0.dist-info/entry_points.txt").write_text(
        "[lfrestore.models]\nbroken = no_such_module\ntheirs = their_models\n"
    )
    search_path = os.pathsep.join([str(tmp_path), *sys.path])
    done = subprocess.run(
        [sys.executable, "-c", "import lfrestore; print(lfrestore.create_model('theirs'))"],
        env=os.environ | {"PYTHONPATH": search_path},
        capture_output=True,
        text=True,
    )
    assert done.stdout.strip() == "Identity()"
    assert "'no_such_module' failed to load" in done.stderr


def test_one_weights_file_serves_every_value_of_a_free_argument(tmp_path):
    @lfr.register_model("any_scale", "super_resolution")
    class AnyScale(torch.nn.Identity):
        free_arguments = ("scale",)

        def __init__(self, scale=4):
            super().__init__()

    losses = {"bf16": 0, "bf16 with scale=1": 0.5}
    lfr.save_model(AnyScale(3), path := tmp_path / "w.safetensors", precision_loss=losses)
    models = lfr.load_model(path), *(lfr.create_model("any_scale", weights=path, scale=scale) for scale in (2, 1))
    assert [spec_of(model).scale for model in models] == [3, 2, 1]
    assert [weights_of(model).precision_loss for model in models] == [losses, {}, {"bf16": 0.5}]


def test_a_users_own_backbone_argument_is_stored(tmp_path):
    lfr.register_model("backboned", "paired")(lambda backbone=2: torch.nn.Linear(backbone, 1))
    lfr.save_model(lfr.create_model("backboned", backbone=5), tmp_path / "w.safetensors")
    assert lfr.load_model(tmp_path / "w.safetensors").in_features == 5
