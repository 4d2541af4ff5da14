"""What users are shown must run: the notebooks, the README, the plug-in, the built wheel and the benchmarks."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat
import pytest
import torch
from nbclient import NotebookClient
from PIL import Image

import lfrestore as lfr
from benchmarks import report, run
from lfrestore.checkpoints import foreign_state
from lfrestore.cli import main

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", str(torch.get_num_threads()))


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return [code for kind, code in found if kind == language]


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.ipynb")), ids=lambda path: path.stem)
def test_notebook(path):
    cells = NotebookClient(nbformat.read(path, 4), timeout=300).execute().cells
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    assert any({"text/html", "image/png"} & output.get("data", {}).keys() for output in outputs)
    assert not [output.text for output in outputs if "Warning" in output.get("text", "")]


@pytest.mark.parametrize(("page", "made"), [("README.md", "out"), ("docs/viewing.md", "figure")])
def test_python_on_a_page(page, made):
    names = {"__name__": "page"}
    exec("\n".join(blocks(page, "python")), names)
    assert made in names


def test_the_readmes_commands():
    for folder in ("capture", "dive", "datasets/HCI/test/scene"):
        lfr.save(lfr.data.example_scene((5, 5), (24, 32)), folder)
    lfr.save(lfr.data.example_scene((2, 2), (24, 32)), "rig")
    torch.save({"state_dict": foreign_state(lfr.create_model("epit"))}, "EPIT_5x5_4x_model.pth")
    lines = [line for code in blocks("README.md", "") for line in code.splitlines() if line.startswith("lfrestore ")]
    assert len(lines) >= 4
    for line in lines:
        shortened = ["steps=1", "batch=1", "patch=8", "textures=1"] if " train " in line else []
        with pytest.raises(SystemExit, match=r"^0$"):
            main([*shlex.split(line, comments=True)[1:], *shortened])


def test_links_in_the_manual_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)# ]*)#?([^) ]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
                assert anchor in slugs, f"{page.name}: {anchor}"


def installed(source, *parts):
    """An environment whose path has the wheel that is built from these parts of `source`."""
    for part in parts:
        Path("source").mkdir(exist_ok=True)
        (shutil.copytree if (source / part).is_dir() else shutil.copy)(source / part, Path("source", part))
    build = "from setuptools.build_meta import build_wheel; build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd="source", check=True, capture_output=True)
    with zipfile.ZipFile(next(Path().glob("*.whl"))) as wheel:
        wheel.extractall("site")
    return os.environ | {"PYTHONPATH": str(Path("site").resolve())}


def test_the_plug_in_registers_its_model_through_its_entry_point():
    environment = installed(ROOT / "examples/plugin", "pyproject.toml", "view_average.py")
    lfr.save(0.5 + 0.1 * torch.randn(3, 4, 3, 16, 20), "noisy.h5")
    command = [sys.executable, "-m", "lfrestore", "restore", "noisy.h5", "-o", "calm.h5", "--model", "view_average"]
    subprocess.run(command, env=environment, check=True)
    assert (lfr.load("calm.h5").data - 0.5).square().mean() < 0.05**2


def test_the_wheel_runs_the_demo_offline_and_keeps_an_earlier_picture():
    environment = installed(ROOT, "pyproject.toml", "README.md", "LICENSE", "lfrestore")
    assert Path("site/lfrestore/py.typed").exists() and Path("site/lfrestore/training/recipes/default.yaml").exists()
    program = """
import socket, lfrestore.cli
socket.socket.connect = socket.getaddrinfo = None
assert lfrestore.__file__.split("lfrestore")[-2][:-1].endswith("site")
lfrestore.cli.main(["demo", "-o", "."])
"""
    Path("demo.png").write_text("mine")
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    bicubic, epifold, wet, cleared = map(float, re.findall(r"PSNR ([\d.]+) dB", printed))
    assert epifold > bicubic + 3 and cleared > wet + 3
    assert Path("demo.png").read_text() == "mine"
    assert Image.open("demo-2.png").width > 2 * 384 and "data-viewer" in Path("demo-2.html").read_text()


def test_the_benchmarks_rivals_agree_with_us():
    run.main(
        ["--small", "--no-compile", "--device", "cpu", "--only", "Ops|OHT|PSNR|PNGs|mat file", "--json", "times.json"]
    )
    rows = json.loads(Path("times.json").read_text("utf-8"))["rows"]
    assert rows["plane_conv uh"]["seconds"].keys() == {"ours", "usual code"}


def test_the_speed_page_is_drawn_from_the_recorded_results():
    assert report.page() == (ROOT / "docs/speed.md").read_text("utf-8")
