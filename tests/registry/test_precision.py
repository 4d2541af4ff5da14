"""bf16 is a CPU's default only for weights that were measured to lose nothing by it."""

import copy

import pytest
import torch

import lfrestore as lfr
from benchmarks import bf16_loss
from lfrestore.registry.precision import precision_for
from lfrestore.utils.memory import CPU
from lfrestore.weights import read_record, read_state


def stored(path, **record):
    lfr.register_model("dimmer", "paired", color="any")(lambda: torch.nn.PReLU())
    lfr.save_model(lfr.create_model("dimmer"), path / "w.safetensors", **record)
    return lfr.load_model(path / "w.safetensors")


@pytest.mark.parametrize(
    ("instructions", "loss", "expected"),
    [(True, {"bf16": 0.01}, "bf16"), (True, {"bf16": 0.011}, "fp32"), (True, {}, "fp32"), (False, {"bf16": 0}, "fp32")],
)
def test_the_default_follows_the_cpu_and_the_record(tmp_path, monkeypatch, instructions, loss, expected):
    monkeypatch.setattr("lfrestore.registry.precision.has_fast_bf16", lambda: instructions)
    model = stored(tmp_path, precision_loss=loss)
    assert precision_for(model, None, CPU) == precision_for(copy.deepcopy(model), "auto", CPU) == expected
    assert precision_for(model, "fp32", CPU) == precision_for(model, None, torch.device("mps")) == "fp32"


def test_changed_weights_are_no_longer_measured(tmp_path, monkeypatch):
    monkeypatch.setattr("lfrestore.registry.precision.has_fast_bf16", lambda: True)
    model = stored(tmp_path, precision_loss={"bf16": 0})
    model.weight.data += 0.1
    assert precision_for(model, None, CPU) == "fp32"


def test_measuring_records_the_loss_and_changes_no_tensor(tmp_path):
    lfr.register_model("smoother", "super_resolution", scale=1)(lambda: lfr.ops.PlaneConv(1, 1))
    lfr.save_model(lfr.create_model("smoother"), path := tmp_path / "w.safetensors", half=True, licence="MIT")
    lfr.save(lfr.data.example_scene((5, 5), (16, 20)), tmp_path / "data/scene.h5")
    before = read_state(path)
    bf16_loss.main([str(tmp_path / "data"), str(path)])
    assert 0 < read_record(path).precision_loss["bf16"] < 1 and read_record(path).licence == "MIT"
    torch.testing.assert_close(read_state(path), before, atol=0, rtol=0)


@pytest.mark.parametrize("scale", [4])
def test_shipped_oht_runs_in_bf16_and_loses_nothing(scale, monkeypatch):
    monkeypatch.setattr("lfrestore.registry.precision.has_fast_bf16", lambda: True)
    model = lfr.create_model("oht_t", scale=scale, pretrained=True)
    truth = lfr.data.render_scenes(1, (3, 4), (24 * scale, 32 * scale), seed=5).views[0]
    small = lfr.ops.resize(truth, 1 / scale)
    fast, exact = (lfr.restore(small, model, device="cpu", precision=each).data for each in (None, "fp32"))
    assert not torch.equal(fast, exact)
    assert abs(lfr.metrics.psnr(fast, truth) - lfr.metrics.psnr(exact, truth)) < 0.01
