"""Draw docs/speed.md's tables and chart from benchmarks/results/: `python -m benchmarks.report`."""

import json
import re
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure

from .quality_chart import quality_chart
from .speed import all_cases
from .speed.timing import OURS, Case, Machine

RESULTS, DOCS = Path(__file__).with_name("results"), Path(__file__).parent.with_name("docs")

Rows = dict[str, dict[str, Any]]


def duration(seconds: float) -> str:
    unit, size = next(pair for pair in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)) if seconds >= pair[1] or pair[0] == "µs")
    return f"{_three_digits(seconds / size)} {unit}"


def _three_digits(value: float) -> str:
    return f"{float(f'{value:.3g}'):g}"


def best_rival(row: dict[str, Any]) -> tuple[str, float] | None:
    """Its name, and how many times faster we are."""
    rivals = {
        name: seconds for name, seconds in row["seconds"].items() if name not in (OURS, *row.get("not_rivals", ()))
    }
    return min(
        ((name, seconds / row["seconds"][OURS]) for name, seconds in rivals.items()), key=lambda r: r[1], default=None
    )


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    used = [index for index in range(len(header)) if any(row[index] for row in rows)]
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line[index] for index in used)} |" for line in lines)


def _table(cases: list[Case], rows: Rows, with_goals: bool) -> str:
    lines = []
    for case in cases:
        if (row := rows.get(case.name)) is None:
            lines += [[case.name, "not measured", "", "", "", case.goal, ""]] if case.goal and with_goals else []
            continue
        others = "; ".join(f"{name} {duration(time)}" for name, time in row["seconds"].items() if name != OURS)
        speed_up = f"{best[1]:.2f}x" if (best := best_rival(row)) else ""
        difference = max(row.get("difference", {}).values(), default=0)
        ours = duration(row["seconds"][OURS]), str(row["peak_mb"][OURS])
        lines.append([case.name, *ours, others, speed_up, case.goal, f"{difference:.1g}" if difference else ""])
    header = ["Work", "Ours", "MB", "Others", "Over the best rival", "Goal", "Differs by"]
    return _markdown(header, lines) if lines else ""


def _size_table(cases: list[Case], rows: Rows) -> str:
    """Nanoseconds a pixel of a view and, for a kernel, its speed-up over the definition."""
    cells: dict[str, dict[str, str]] = {}
    for case in cases:
        op, size = case.name.split(": ")
        if (row := rows.get(case.name)) is not None:
            speed_up = f" ({best[1]:.1f}x)" if (best := best_rival(row)) else ""
            cells.setdefault(op, {})[size] = _three_digits(1e9 * row["seconds"][OURS] / case.pixels) + speed_up
    sizes = list(dict.fromkeys(case.name.split(": ")[1] for case in cases))
    lines = [[op, *(found.get(size, "not measured") for size in sizes)] for op, found in cells.items()]
    return _markdown(["ns a pixel", *sizes], lines) if lines else ""


def _results(name: str) -> dict[str, Any]:
    path = RESULTS / f"{name}.json"
    return json.loads(path.read_text("utf-8")) if path.exists() else {"rows": {}}


def tables(name: str) -> str:
    """Draw a results file, named for its device. The device's main file also lists the goals that it lacks."""
    report, parts, device = _results(name), [], name.partition("_")[0]
    if report["rows"]:
        parts.append(f"{report['hardware']}, {report['threads']} threads, torch {report['versions']['torch']}.")
    for section, cases in all_cases(Machine(torch.device(device), RESULTS)).items():
        rows = report["rows"]
        if table := _size_table(cases, rows) if section == "Other sizes" else _table(cases, rows, name == device):
            parts += [f"### {section}", table]
    return "\n\n".join(parts)


def chart(device: str) -> Figure:
    report = _results(device)
    bars = {name: best for name, row in report["rows"].items() if ": " not in name and (best := best_rival(row))}
    order = [case.name for cases in all_cases(Machine(torch.device(device), RESULTS)).values() for case in cases]
    names = [name for name in order if name in bars]
    figure = Figure((9, 0.9 + 0.22 * len(names)), layout="constrained")
    axes = figure.subplots()
    speed_ups = [bars[name][1] for name in names]
    drawn = axes.barh(names, [value - 1 for value in speed_ups], left=1, color="#2b6cb0")
    for bar, name in zip(drawn, names, strict=True):
        label = f" {bars[name][1]:.1f}x {bars[name][0]}"
        axes.text(max(1, bars[name][1]), bar.get_center()[1], label, va="center", fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.set(xlim=(0.5, 4 * max(speed_ups)), ylim=(len(names) - 0.4, -0.6))
    axes.set_xlabel(f"Times faster than the best rival: {report['hardware']}, {report['threads']} threads", fontsize=9)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.tick_params(labelsize=8, left=False)
    axes.spines[["top", "right", "left"]].set_visible(False)
    return figure


def page() -> str:
    """docs/speed.md, with what lies between each pair of marks drawn afresh."""
    marked = r"(<!-- (c\w+) -->\n).*?(<!-- end -->)"
    text = (DOCS / "speed.md").read_text("utf-8")
    return re.sub(marked, lambda match: f"{match[1]}{tables(match[2])}\n{match[3]}", text, flags=re.DOTALL)


def main() -> None:
    (DOCS / "speed.md").write_text(page(), "utf-8")
    for device in ("cpu", "cuda"):
        if _results(device)["rows"]:
            chart(device).savefig(DOCS / "images" / f"speed_{device}.png", dpi=110)
    quality_chart(_results("cpu_avx2")).savefig(DOCS / "images" / "quality.png", dpi=110)


if __name__ == "__main__":
    main()
