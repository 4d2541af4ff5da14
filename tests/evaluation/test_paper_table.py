"""A paper's table and figure: names, marks, columns, saved reports, and `lfrestore table`."""

import json
import math
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import lfrestore as lfr
from lfrestore import ops
from lfrestore.degradations import Downsample, Noise
from lfrestore.evaluation import LaTeX, Report, Run
from lfrestore.evaluation.labels import Identity, row_names
from lfrestore.evaluation.published import ROWS
from lfrestore.evaluation.report import SceneScore


class Net(torch.nn.Module):
    spec = lfr.ModelSpec(scale=2)

    def __init__(self, gain=1.0, offset=0.0):
        super().__init__()
        self.gain, self.offset = gain, offset

    def forward(self, x):
        return self.gain * ops.resize(x, 2) + self.offset


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def scene(seed=0, grid=(3, 5)):
    return ops.resize(torch.rand(*grid, 3, 7, 9, generator=torch.Generator().manual_seed(seed)), 4).clamp(0, 1)


def scores(models, data=None, **options):
    return lfr.evaluate(models, data or {"a": scene(0), "b": scene(1)}, scale=2, progress=False, **options)


def run_of(name, dataset="S", scenes="a", **metrics):
    scored = [SceneScore(dataset, each, 1.0, metrics) for each in scenes]
    return Run(name, "super_resolution", "basiclfsr", 4, (5, 5), False, "cpu", "fp32", 1200, None, "Photos", scored)


def names(report):
    return [run.model for run in report.runs]


def test_rows_are_named_by_the_arguments_that_differ():
    report = scores([Net(), Net(0.9), "bicubic"], save_views="views")
    assert names(report) == ["Net (gain=1)", "Net (gain=0.9)", "bicubic"]
    assert {path.name for path in Path("views").iterdir()} == set(names(report))


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ([{"arguments": dict.fromkeys("abc", 0) | one} for one in ({}, {"a": 1}, {"b": 1, "c": 2})], "|a=1|b=1, c=2"),
        ([{"recipe": {"loss": loss, "steps": 9}} for loss in ("l1", "rmse")], "loss=l1|loss=rmse"),
        ([{"weights": f"runs/{run}/best.safetensors"} for run in ("old", "new")], "old|new"),
        ([{"weights": "/run/best.pth"}, {"weights": "run/last.pth"}, {}], "/run/best|run/last|"),
        ([{}, {}, {}], "|2|3"),
    ],
)
def test_what_tells_rows_apart(facts, expected):
    found = row_names([Identity("net", **each) for each in facts], [{}] * len(facts))
    assert found == [f"net ({detail})" if detail else "net" for detail in expected.split("|")]


def test_the_best_is_bold_and_the_second_underlined_by_each_metrics_direction():
    rows = {"a": (30.001, 5, 1), "b": (30.004, 3, 2), "c": (29, 4, 3), "d": (9, 6, 4)}
    report = Report([run_of(name, psnr=p, badpix=b, own=o) for name, (p, b, o) in rows.items()])
    latex = report.to_latex(digits={"psnr": 2, "badpix": 0, "own": 0})
    for row in (r"a & \textbf{30.00}/5/1 ", r"b & \textbf{30.00/3}/2 ", r"c & \underline{29.00/4}/3 ", "d & 9.00/6/4 "):
        assert row in latex
    markdown = report.to_markdown(columns="own", digits=0, best={"own": "min"})
    assert "| a | **1** |" in markdown and "| b | <ins>2</ins> |" in markdown
    assert "<b>30.004/3.00</b>/2.0000" in report._repr_html_()
    assert "textbf" not in report.select("a").to_latex()


def test_published_rows_are_ranked_too_and_gain_no_digits():
    report = Report([run_of("ours", "HCI_old", "ab", psnr=38.0, ssim=0.9)], published_rows=ROWS[9:])
    latex = report.to_latex(columns="psnr", digits=3)
    assert all(text in latex for text in (r"\underline{38.000}", r"\textbf{38.263}", "& 37.90 "))
    assert "published" not in report.to_latex(with_published=False)


def test_columns_and_caption():
    report = scores([Net(), Net(0.9)])
    table = report.table(columns=["gain", "b", "SSIM", "precision"], digits=2, caption="Gains & 5%")
    assert table.header == ["model", "gain", "b", "precision"]
    assert table.sections[0][1] == ["Net (gain=0.9)", "0.9", f"{report.runs[1].scenes[1].metrics['ssim']:.2f}", "fp32"]
    assert r"\caption{Gains \& 5\%}" in table.latex() and "fp32" in table.latex()
    usual = Report([run_of("a", psnr=1)])
    assert "Photos" in repr(usual) and "Photos" not in usual.to_latex() and "1.2 k" in usual.to_latex()
    for options, said in [({"columns": ["pnsr"]}, "did you mean 'psnr'"), ({"digits": -1}, "from 0 to")]:
        with pytest.raises(ValueError, match=said):
            report.table(**options)


def test_only_marked_names_are_latex_also_after_saving():
    scores({LaTeX(r"$\ell_1$"): Net(), r"$\ell_2$": Net(0.9)}).save("s.json")
    report = Report.load("s.json")
    latex = report.to_latex(caption=LaTeX(r"Losses.\label{t}"))
    assert all(text in latex for text in (r"$\ell_1$ &", r"\$\textbackslash{}ell\_2\$ &", r"{Losses.\label{t}}"))
    assert r"\$\textbackslash{}ell\_1\$" in report.rename({r"$\ell_1$": r"$\ell_1$"}).to_latex()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_a_table_of_awkward_names_compiles_and_fits_the_page(packages):
    labels = ["[a] b_c^2", r"*\input{x} 5% #1 ~<|>&", "σ=1 Δ --x"]  # noqa: RUF001
    runs = [run_of(label, psnr=30.0 + index, ssim=0.9) for index, label in enumerate(labels)]
    sets = "EPFL", "HCI_new", "HCI_old", "INRIA_Lytro", "Stanford_Gantry"
    wide = Report([replace(run, scenes=[replace(run.scenes[0], dataset=name) for name in sets]) for run in runs])
    tables = wide.to_latex() + Report(runs, ["50% of a_b"]).to_latex(columns="psnr")
    start = rf"\documentclass[twocolumn]{{article}}\usepackage{{{packages}}}\begin{{document}}"
    Path("paper.tex").write_text(f"{start}\n{tables}Text.\\end{{document}}", "utf-8")
    log = subprocess.check_output(["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"], text=True)
    assert ("Overfull" in log) == ("graphicx" not in packages)


def test_saved_reports_merge_into_the_table_of_one_run():
    scores(["bicubic", Net()]).save("first.json")
    scores([Net(0.9), "bicubic"]).save("second.npz")
    merged, whole = Report.load("first.json", "second.npz"), scores(["bicubic", Net(), Net(0.9)])
    assert merged.to_latex(by_scene=True) == whole.to_latex(by_scene=True)
    whole.save("whole.json")
    assert Report.load("whole.json") == whole


def test_merging_adds_sets_and_gives_no_mean_over_other_scenes():
    first = Report([run_of("x", "A", "ab", psnr=10), run_of("y", "A", "ab", psnr=20)])
    merged = first.merge(Report([run_of("x", "B", "c", psnr=30), run_of("z", "A", "a", psnr=40)]))
    assert merged.table(columns="psnr", digits=0).sections == [
        [["x", "10", "30", "20"], ["y", "20", "", "incomplete"], ["z", "incomplete", "", "incomplete"]]
    ]
    assert "z was not run on A/b, B/c" in merged.to_latex() and len(first["x"].scenes) == 2
    assert names(first.merge(Report([run_of("x", "A", "ab", psnr=11)]))) == ["x", "y", "x (2)"]


def test_scores_that_do_not_compare_are_not_merged():
    noisy = {"degradation": [Downsample(2), Noise(5)]}
    for one, other, fact in [({}, noisy, "degradation"), (noisy, noisy | {"seed": 1}, "seed")]:
        with pytest.raises(ValueError, match=f"differ in {fact}"):
            scores(Net(), **one).merge(scores("bicubic", **other))


def test_a_report_of_the_first_release_loads():
    scenes = [
        {"dataset": "HCI_old", "scene": name, "seconds": 1, "metrics": {"psnr": 33, "ssim": 0.9}} for name in "ab"
    ]
    scenes[1]["metrics"]["psnr"] = None
    run = {"model": "net", "task": "super_resolution", "protocol": "basiclfsr", "scale": 4, "views": [5, 5]}
    run |= {"self_ensemble": False, "device": "cpu", "precision": "fp32", "parameters": 0, "flops": 0, "trained_on": ""}
    run |= {"scenes": scenes, "failures": [], "datasets": {}, "mean": None}
    Path("old.json").write_text(json.dumps({"version": 1, "runs": [run], "notes": []}))
    report = Report.load("old.json").merge(Report([run_of("new", "HCI_old", "ab", psnr=34, ssim=0.8)]))
    assert report["net"].mean == {"psnr": math.inf, "ssim": 0.9} and names(report) == ["net", "new"]
    assert "37.677/0.9737" in repr(report) and "PSNR on luma" in repr(report)


@pytest.mark.parametrize("text", ["", "[]", '{"version": 2}', '{"version": 1, "runs": []}', "PK\x03\x04"])
def test_a_file_that_is_no_report_is_refused(text):
    Path("s.json").write_text(text)
    with pytest.raises(ValueError, match=r"cannot read s\.json as a report"):
        Report.load("s.json")


@pytest.mark.parametrize("grid", [(3, 5), (3, 1)])
def test_the_figure_has_the_tables_scores_and_the_errors_that_were_scored(grid):
    data = {"a": scene(0, grid), "b": scene(1, grid)}
    scores(Net(offset=0.3), data, keep="b").save("first.npz")
    report = Report.load("first.npz").merge(scores("bicubic", data, keep=["a", "data/b"]))
    figure = report.figure(boxes=[(2, 9, 16)], digits=2)
    cells = [row[1] for row in report.table(columns="b", digits=2).sections[0]]
    assert [text.get_text().replace(" ", "") for text in figure.texts] == [*cells, "PSNR/SSIM"]
    truth = ops.rgb_to_luma(data["b"][1, grid[1] // 2])
    error = (Net(offset=0.3)(ops.resize(truth, 1 / 2)) - truth).abs()[0, 2:18, 9:25]
    np.testing.assert_allclose(figure.axes[3].images[0].get_array()[4:-4, 4:-4], error[4:-4, 4:-4], atol=1e-5)
    with pytest.raises(ValueError, match="Net has no picture of data/a"):
        report.figure("a")
