"""BasicLFSR's checkpoints and model files. The files here are written for the tests, in its conventions."""

import sys
from fractions import Fraction

import pytest
import torch

import lfrestore as lfr
from lfrestore.checkpoints import foreign_state
from lfrestore.registry.metadata import name_of, spec_of

OPTION = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--task", default="{task}")
parser.add_argument("--gain", default={gain})
args = parser.parse_args()
"""
MOSAIC_MODEL = """
import torch
from option import args as options
from utils.utils import enlarged

class get_model(torch.nn.Module):
    def __init__(self, args):
        super().__init__()
        self.scale, self.side = args.scale_factor, args.angRes_in
        self.offset = torch.nn.Parameter(torch.zeros(()))

    def forward(self, x, info):
        assert x.shape[1:] == (1, 32 * self.side, 32 * self.side) and info == [self.side] * 2
        return enlarged(x, self.scale) * options.gain + self.offset

class get_loss(torch.nn.Module):
    def __init__(self, args):
        super().__init__()

    def forward(self, out, truth, info):
        return (out["SR"] - truth).square().mean()

def weights_init(module):
    torch.nn.init.constant_(module.offset, 0.25)
"""
PLUS_MODEL = """
import torch

class get_model(torch.nn.Module):
    def __init__(self, args):
        super().__init__()
        self.scale, self.offset = args.scale_factor, torch.nn.Parameter(torch.zeros(3, 1, 1, 1, 1))

    def forward(self, x, info=None):
        batch, colors, u, v, h, w = x.shape
        return {"SR": x.repeat_interleave(self.scale, -1).repeat_interleave(self.scale, -2) + self.offset}
"""


def checkout(root, gain=1):
    files = {
        "option.py": OPTION.format(task="SR", gain=gain),
        "utils/utils.py": "def enlarged(x, n):\n    return x.repeat_interleave(n, -1).repeat_interleave(n, -2)",
        "model/SR/Near.py": MOSAIC_MODEL,
        "model/SR/Packaged/__init__.py": "from .inner import get_model",
        "model/SR/Packaged/inner.py": MOSAIC_MODEL,
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root / "model/SR"


def doubled(x):
    return x.repeat_interleave(2, -1).repeat_interleave(2, -2)


@pytest.mark.parametrize("file", ["Near.py", "Packaged", "Packaged/__init__.py"])
def test_a_model_file_runs_on_patches_and_leaves_no_trace(tmp_path, file):
    folder, weights = checkout(tmp_path / "my checkout"), tmp_path / "Near_3x3_2x_epoch_01_model.pth"
    torch.save({"epoch": 1, "state_dict": {"module.offset": torch.tensor(0.0)}}, weights)
    before = sys.argv[:], sys.path[:], sorted(tmp_path.rglob("*"))
    model = lfr.create_model(folder / file, weights=weights)
    assert (sys.argv, sys.path, sorted(tmp_path.rglob("*"))) == before and "option" not in sys.modules
    views = torch.rand(3, 3, 1, 7, 37)
    torch.testing.assert_close(lfr.restore(views, model).data, doubled(views))
    with pytest.raises(ValueError, match="made with scale=2"):
        lfr.create_model(folder / file, weights=weights, scale=4)


def test_two_checkouts_keep_their_own_options(tmp_path):
    models = [lfr.create_model(checkout(tmp_path / str(gain), gain) / "Near.py", scale=1) for gain in (1, 2)]
    assert [model(torch.ones(1, 5, 5, 1, 32, 32)).mean().item() for model in models] == [1.25, 2.25]


def test_two_files_keep_their_own_helpers(tmp_path):
    for slope in (1, 2):
        (tmp_path / str(slope)).mkdir()
        (tmp_path / f"{slope}/blocks.py").write_text(f"SLOPE = {slope}")
        (tmp_path / f"{slope}/net.py").write_text(
            "import torch, blocks\nleaky = lambda: torch.nn.LeakyReLU(blocks.SLOPE)"
        )
    assert [lfr.create_model(f"{tmp_path}/{slope}/net.py:leaky").negative_slope for slope in (1, 2)] == [1, 2]


def test_a_model_for_basiclfsr_plus_gets_rgb(tmp_path):
    (tmp_path / "Plus.py").write_text(PLUS_MODEL)
    model, views = lfr.create_model(tmp_path / "Plus.py", scale=2, grid=(2, 2)), torch.rand(2, 2, 3, 19, 9)
    assert spec_of(model).color == "rgb"
    assert torch.equal(lfr.restore(views, model).data, doubled(views))


def test_a_model_file_trains_with_its_own_loss_and_its_weights_never_run_it(tmp_path):
    file = checkout(tmp_path) / "Near.py"
    settings = {"arguments": {"scale": 2, "grid": [2, 2]}, "batch": 1, "textures": 1, "optimizer": "adam"}
    model = lfr.train(file, out=tmp_path / "run", steps=10, learning_rate=0.02, **settings)
    assert 0 < model.network.offset < 0.2
    again = lfr.create_model(file, weights=tmp_path / "run/last.safetensors")
    assert again.network.offset == model.network.offset
    assert str(tmp_path).encode() not in (tmp_path / "run/last.safetensors").read_bytes()
    record = lfr.weights.WeightsRecord(str(file), {})
    lfr.weights.write_weights(tmp_path / "sly.safetensors", {}, record)
    with pytest.raises(ValueError, match="not registered"):
        lfr.load_model(tmp_path / "sly.safetensors")


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("x = 1", "", "has no get_model"),
        ("import absent_package", "", "imports absent_package"),
        ("\n1 / 0", "", r"net\.py, line 2: ZeroDivisionError"),
        ("def broken(:", "", "SyntaxError"),
        ("class MyNet: ...", ":MyNett", "did you mean 'MyNet'"),
    ],
)
def test_faults_in_a_model_file_are_one_line(tmp_path, text, name, message):
    (tmp_path / "net.py").write_text(text)
    with pytest.raises(ValueError, match=message):
        lfr.create_model(f"{tmp_path / 'net.py'}{name}")


@pytest.mark.parametrize("name", [":file_net", ":Net", ""])
def test_a_users_file_by_registered_name_or_class(tmp_path, name):
    (tmp_path / "mine.py").write_text(
        "import torch, lfrestore\n@lfrestore.register_model('file_net', 'paired')\nclass Net(torch.nn.Identity): ..."
    )
    assert name_of(lfr.create_model(f"{tmp_path / 'mine.py'}{name}")) == "file_net"


@pytest.mark.parametrize(("name", "count"), [("epit", 1_470_080), ("lft", 1_163_392), ("distgssr", 3_581_568)])
def test_checkpoints_are_recognised_by_their_keys(tmp_path, name, count):
    assert sum(weight.numel() for weight in lfr.create_model(name, scale=4).parameters()) == count
    model = lfr.create_model(name, scale=2)
    torch.save({"state_dict": {f"module.{k}": v for k, v in foreign_state(model).items()}}, tmp_path / "a.pth")
    loaded = lfr.load_model(tmp_path / "a.pth")
    assert (name_of(loaded), spec_of(loaded).scale) == (name, 2)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), atol=0, rtol=0)


def test_a_checkpoint_that_does_not_fit_is_an_error_that_names_its_keys(tmp_path):
    state, path = foreign_state(lfr.create_model("epit")), tmp_path / "a.pth"
    state["extra.weight"] = state.pop("conv_init.2.weight")
    state["upsampling.3.weight"] = torch.zeros(2)
    torch.save(state, path)
    with pytest.raises(ValueError, match=r"missing \(conv_init.2.weight.*\(extra.weight.*shape \(upsampling.3.weight"):
        lfr.load_model(path)
    with pytest.raises(ValueError, match="do not fit"):
        lfr.create_model("lft", weights=path)
    for content, message in [
        ({"a": torch.ones(1)}, "no known model"),
        ({"a": Fraction(1)}, "can run code"),
        ([], "no state"),
    ]:
        torch.save(content, path)
        with pytest.raises(ValueError, match=message):
            lfr.load_model(path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(ValueError, match="damaged"):
        lfr.load_model(path)
