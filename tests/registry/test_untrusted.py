"""A weights file is data: whatever its record says, nothing is run or fetched, and a wrong one is a plain error."""

import json
from pathlib import Path

import pytest
import safetensors.torch
import torch

import lfrestore as lfr


@pytest.fixture(autouse=True)
def in_a_folder_with_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("package").mkdir()
    for file in ("net.py", "package/__init__.py"):
        Path(file).write_text("open('ran', 'w').close()")
    yield
    assert not Path("ran").exists()


def written(model, arguments, **fields):
    metadata = {"model": model, "arguments": json.dumps(arguments), "format_version": "1"}
    safetensors.torch.save_file({}, "odd.safetensors", metadata | fields)
    return "odd.safetensors"


def nested(model, **arguments):
    return {"model": model, "arguments": arguments}


@pytest.mark.parametrize("code", ["net.py", "net.py:Net", "package", "./package"])
def test_no_argument_runs_a_file(code):
    lfr.register_model("wrapper", "paired")(lambda parts=(): torch.nn.Sequential(*map(lfr.create_model, parts)))
    for model, arguments in [
        ("oht_t", {"disparity": code}),
        ("oht_t", {"disparity": nested(code)}),
        ("oht_t", {"disparity": nested("oht_s", disparity=code)}),
        ("wrapper", {"parts": ["bicubic", code]}),
    ]:
        with pytest.raises(ValueError, match=r"odd\.safetensors"):
            lfr.load_model(written(model, arguments))


def test_a_backbone_comes_from_the_caller(monkeypatch):
    fetched = []

    def fetching(backbone="usual/net"):
        fetched.append(backbone)
        return torch.nn.Identity()

    monkeypatch.setattr("lfrestore.models.geodiff.turbo._load", lambda _, backbone, __: fetching(backbone))
    lfr.register_model("fetching", "paired")(fetching)
    lfr.register_model("holder", "paired")(lambda part=None: torch.nn.Sequential(part))
    for model, arguments in [
        ("geodiff_lf", {"backbone": "other/net"}),
        ("fetching", {"backbone": "other/net"}),
        ("oht_t", {"disparity": nested("geodiff_lf")}),
        ("holder", {"part": nested("fetching", backbone="other/net")}),
    ]:
        with pytest.raises(ValueError, match=r"odd\.safetensors.*backbone="):
            lfr.load_model(written(model, arguments))
    assert fetched == []
    lfr.load_model("odd.safetensors", backbone="mine/net")
    lfr.load_model(written("fetching", {"backbone": "other/net"}), backbone="other/net")
    lfr.load_model(written("fetching", {"backbone": "usual/net"}))
    assert fetched == ["mine/net", "other/net", "usual/net"]


@pytest.mark.parametrize(
    ("model", "arguments"),
    [
        ("oht_t", {"scale": 3000}),
        ("oht_t", {"disparity": nested("oacc", grid=[30_000, 30_000])}),
        ("distgssr", {"grid": [1001, 1001]}),
        ("deep", {"depth": 10**9}),
    ],
)
def test_sizes_far_past_the_files_own_are_refused_before_they_are_allocated(model, arguments, monkeypatch):
    monkeypatch.setattr("lfrestore.utils.untrusted._SPARE_BYTES", 2**24)
    lfr.register_model("deep", "paired")(lambda depth=1: torch.nn.Sequential(*(torch.nn.PReLU() for _ in range(depth))))
    with pytest.raises(ValueError, match=r"odd\.safetensors.*far larger"):
        lfr.load_model(written(model, arguments))


def test_the_callers_own_arguments_are_not_limited(monkeypatch):
    def with_table(side=1):
        model = torch.nn.Identity()
        model.register_buffer("table", torch.zeros(side, side), persistent=False)
        return model

    monkeypatch.setattr("lfrestore.utils.untrusted._SPARE_BYTES", 0)
    lfr.register_model("with_table", "paired")(with_table)
    with pytest.raises(ValueError, match="pass its arguments yourself"):
        lfr.load_model(written("with_table", {"side": 100}))
    assert len(lfr.create_model("with_table", weights="odd.safetensors", side=100).table) == 100


@pytest.mark.parametrize(
    ("model", "arguments", "fields"),
    [
        *[("bicubic", wrong, {}) for wrong in ([], None, "x", {"scale": "big"}, {"scale": [2]}, {"other": 1})],
        *[("oacc", {"grid": wrong}, {}) for wrong in ([0, 0], [-1, 2], [5], 5, None)],
        ("lft", {"grid": "ab"}, {}),
        ("oht_t", {"disparity": {"model": [], "arguments": {}}}, {}),
        ("oht_t", {"disparity": {"model": "oacc", "arguments": 3}}, {}),
        *[("bicubic", {}, {"format_version": wrong}) for wrong in ("one", "", "0", "[1]")],
        *[("bicubic", {}, {key: "{"}) for key in ("recipe", "scores")],
        ("bicubic", {}, {"scores": "[1]"}),
        ("bicubic", {}, {"recipe": "[" * 100_000}),
        ("bicubic", {"scale": json.loads("[" * 200 + "]" * 200)}, {}),
        ("bicubic", {}, {"precision_loss": '{"bf16": "none"}'}),
    ],
)
def test_a_record_of_the_wrong_shape_names_its_file(model, arguments, fields):
    with pytest.raises(ValueError, match=r"odd\.safetensors"):
        lfr.load_model(written(model, arguments, **fields))
