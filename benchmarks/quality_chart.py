"""The chart of PSNR against time: scores from the shipped weights and the literature, times from the CPU's results."""

from statistics import fmean
from typing import Any

from matplotlib.figure import Figure

from lfrestore.evaluation.published import ROWS, SETS
from lfrestore.weights import SHIPPED_FOLDER, read_record

from .speed.timing import OURS


def _shipped_psnr(model: str) -> float:
    scores = read_record(SHIPPED_FOLDER / f"{model}_x4.safetensors").scores
    return fmean(score["psnr"] for score in scores if score["protocol"] == "full-frame")


def _published_psnr(model: str) -> float:
    (row,) = (row for row in ROWS if (row.model, row.scale) == (model, 4))
    return float(row.scores.split()[list(SETS).index("HCI_old")].split("/")[0])


def quality_chart(report: dict[str, Any]) -> Figure:
    def seconds(row: str, contender: str = OURS) -> float:
        return report["rows"][row]["seconds"][contender]

    networks = {name: f"{name}, one scene, basiclfsr protocol" for name in ("EPIT", "LFT", "DistgSSR")}
    groups = {
        "Shipped weights, through restore": (
            {"marker": "o", "color": "#2b6cb0"},
            {
                name: (seconds(f"{name}, one scene, all of restore"), _shipped_psnr(name))
                for name in ("epifold", "oht_t")
            },
        ),
        "Published score; time of our code": (
            {"marker": "o", "facecolors": "none", "edgecolors": "#2b6cb0"},
            {name: (seconds(row), _published_psnr(name)) for name, row in networks.items()}
            | {"OHT-B": (seconds("OHT-B, one scene, network alone"), _published_psnr("OHT-B"))},
        ),
        "Published score; time of BasicLFSR's code": (
            {"marker": "s", "facecolors": "none", "edgecolors": "#555555"},
            {name: (seconds(row, "BasicLFSR"), _published_psnr(name)) for name, row in networks.items()},
        ),
    }
    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    for label, (style, points) in groups.items():
        axes.scatter(*zip(*points.values(), strict=True), label=label, **style)
        for name, point in points.items():
            axes.annotate(name, point, (6, -3), textcoords="offset points", fontsize=8)
    axes.set(xscale="log", ylabel="PSNR on HCI_old at x4, dB", xmargin=0.12, ymargin=0.1)
    axes.set_xlabel(f"Seconds a scene: {report['hardware']}, {report['threads']} threads")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend(fontsize=8, loc="lower right")
    axes.spines[["top", "right"]].set_visible(False)
    return figure
