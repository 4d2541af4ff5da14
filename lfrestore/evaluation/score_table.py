"""Laying out a report as a table: its columns, digits, ranks and caption."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from textwrap import shorten
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from ..data.catalog import first_few
from ..utils.suggest import unknown_name
from ..utils.tables import Ranked, Table
from .labels import as_text

if TYPE_CHECKING:
    from .report import Report, Run

Digits: TypeAlias = int | Mapping[str, int] | None

_DIGITS = {"psnr": 3, "badpix": 2, "mse_x100": 3, "delta_e": 2, "uiqm": 3, "ccf": 2, "brisque": 2, "nima": 2}
_BEST = dict.fromkeys(["psnr", "ssim", "uiqm", "uciqe", "ccf", "nima"], "max")
_BEST |= dict.fromkeys(["badpix", "mse_x100", "delta_e", "lpips", "disparity_error", "brisque"], "min")
_SCORES_IN_A_CELL, _LONGEST_CELL, _MOST_DIGITS = 3, 64, 12


class _Place(NamedTuple):
    """A scene, a whole set, or with neither the mean of the sets."""

    dataset: str | None = None
    scene: str | None = None

    @property
    def title(self) -> str:
        return self.scene or self.dataset or "mean"


class _Fact(NamedTuple):
    """A column that holds no score. `in_print` is its title in a paper."""

    title: str
    in_print: str
    of: Callable[["Run"], str]


class _Row(NamedTuple):
    """A row's name, its scores as printed, and its other cells by title. A score of None is incomplete."""

    name: str
    scores: dict[_Place, dict[str, str] | None]
    facts: dict[str, str]


def _millions(count: float | None) -> str:
    return "" if not count else f"{count:.2f} M" if count >= 0.1 else f"{count * 1e3:.3g} k"


def _seconds(run: "Run") -> str:
    return f"{fmean(scene.seconds for scene in run.scenes):.3g}" if run.scenes else ""


def _argument(key: str, run: "Run") -> str:
    return as_text(run.identity.arguments.get(key, ""))


_FACTS = {
    "parameters": _Fact("parameters", "Parameters", lambda run: _millions(run.parameters / 1e6)),
    "gflops": _Fact("GFLOPs", "GFLOPs", lambda run: f"{run.flops / 1e9:.1f}" if run.flops else ""),
    "seconds": _Fact("s/scene", "Time (s)", _seconds),
    "precision": _Fact("precision", "Precision", lambda run: run.precision),
    "trained_on": _Fact("trained on", "Trained on", lambda r: shorten(r.trained_on, _LONGEST_CELL, placeholder=" ...")),
}
_PRINTED_FACTS = _FACTS["parameters"], _FACTS["gflops"]


def checked_digits(digits: Digits, metrics: Sequence[str]) -> dict[str, int]:
    """Return the decimal places of each metric. One number holds for them all."""
    usual = {name: _DIGITS.get(name, 4) for name in metrics}
    if digits is None:
        return usual
    for count in digits.values() if isinstance(digits, Mapping) else [digits]:
        if not isinstance(count, int) or not 0 <= count <= _MOST_DIGITS:
            raise ValueError(f"expected from 0 to {_MOST_DIGITS} digits, got {count!r}")
    if not isinstance(digits, Mapping):
        return dict.fromkeys(metrics, digits)
    return usual | {_known("metric", name, metrics): count for name, count in digits.items()}


def score_table(
    report: "Report",
    *,
    by_scene: bool,
    with_published: bool,
    columns: Sequence[str] | str | None,
    digits: Digits,
    caption: str | None,
    best: Mapping[str, str] | None,
) -> Table:
    """Build the table that `Report.table` describes."""
    scenes = sorted({place for run in report.runs for place in _tried(run)})
    chosen, metrics = _choose_columns(report, scenes, by_scene, [columns] if isinstance(columns, str) else columns)
    decimals = checked_digits(digits, report.metrics)
    directions = _BEST | {name: way for run in report.runs for name, way in run.best.items()}
    for name, way in (best or {}).items():
        directions[_known("metric", name, report.metrics)] = _known("direction", way, ["max", "min"])

    facts = [column for column in chosen if isinstance(column, _Fact)]
    sections = [[_own_row(run, scenes, facts, decimals) for run in report.runs]]
    notes = [*report.notes, *report.failure_lines(), *_missing_lines(report.runs, scenes)]
    if with_published and (others := _published_rows(report, scenes, chosen, metrics, decimals)):
        sections.append(others)
        protocol = report.published_rows[0].protocol
        notes.insert(0, f"Rows under the rule are published figures, under the {protocol} protocol.")
    layout = _Layout(sections, metrics, directions)

    about = _describe(report.runs, metrics)
    definitions = [part for part in report.definitions if part.split(" on ")[0] in map(str.upper, metrics)]
    devices = f"on {' and '.join(dict.fromkeys(run.device for run in report.runs))}"
    on_screen, in_print = (
        "; ".join(filter(None, [", ".join(parts), ", ".join(definitions)])) + end if caption is None else caption
        for parts, end in (([*about, devices], ""), (about, "."))
    )
    printed = [
        column
        for column in chosen
        if columns is not None
        or isinstance(column, _Place)
        or (column in _PRINTED_FACTS and any(row.facts.get(column.title) for rows in sections for row in rows))
    ]
    told = [row.facts["trained on"] for rows in sections[1:] for row in rows]
    caveats = [f"{row.name} {text[1:-1]}." for row, text in zip(sections[-1], told, strict=False) if text[:1] == "("]
    return replace(
        layout.table(on_screen, chosen, [*notes, *report.write_errors], in_print=False),
        in_print=layout.table(in_print, printed, [*notes, *caveats], in_print=True),
    )


@dataclass(frozen=True)
class _Layout:
    sections: list[list[_Row]]
    metrics: list[str]
    directions: Mapping[str, str]

    def table(self, caption: str, columns: list[_Place | _Fact], notes: list[str], in_print: bool) -> Table:
        """Put a few scores in one cell under each set. Many get a column each, and the sets a row each."""

        def title(column: _Place | _Fact) -> str:
            if isinstance(column, _Fact):
                return column.in_print if in_print else column.title
            return "Mean" if in_print and column == _Place() else column.title

        def cells(row: _Row, columns: Sequence[_Place | _Fact]) -> list[str]:
            return [
                row.facts.get(column.title, "") if isinstance(column, _Fact) else self._cell(row, column, self.metrics)
                for column in columns
            ]

        first = ["Model", "Set"] if in_print else ["model", "set"]
        if len(self.metrics) <= _SCORES_IN_A_CELL:
            body = [[[row.name, *cells(row, columns)] for row in rows] for rows in self.sections]
            return Table(caption, [first[0], *map(title, columns)], body, notes)
        places, facts = [c for c in columns if isinstance(c, _Place)], [c for c in columns if isinstance(c, _Fact)]
        body = [
            [
                [row.name, title(place), *(self._cell(row, place, [name]) for name in self.metrics), *cells(row, facts)]
                for row in rows
                for place in places
            ]
            for rows in self.sections
        ]
        return Table(caption, [*first, *map(str.upper, self.metrics), *map(title, facts)], body, notes)

    def _cell(self, row: _Row, place: _Place, metrics: list[str]) -> str:
        if place not in row.scores:
            return ""
        if (scores := row.scores[place]) is None:
            return "incomplete"
        return Ranked.of([(scores.get(name, "-"), self._rank(scores.get(name), place, name)) for name in metrics])

    def _rank(self, score: str | None, place: _Place, metric: str) -> int | None:
        """Rank scores as they are printed, so that those that look equal get the same mark."""
        cells = [row.scores.get(place) or {} for rows in self.sections for row in rows]
        rivals = [float(cell[metric]) for cell in cells if metric in cell]
        if score is None or len(rivals) < 2 or metric not in self.directions:
            return None
        return sorted(set(rivals), reverse=self.directions[metric] == "max").index(float(score)) + 1


def _known(kind: str, name: str, known: Sequence[str]) -> str:
    """Find a name, in any case."""
    if matches := [each for each in known if each == name] or [e for e in known if e.lower() == str(name).lower()]:
        return matches[0]
    raise unknown_name(kind, name, known)


def _choose_columns(
    report: "Report", scenes: list[_Place], by_scene: bool, names: Sequence[str] | None
) -> tuple[list[_Place | _Fact], list[str]]:
    """Return the columns after the rows' names, and the metrics that the cells of scores hold."""
    sets = list(dict.fromkeys(_Place(scene.dataset) for scene in scenes))
    usual = [*(scenes if by_scene else []), *sets, *[_Place()] * (len(sets) > 1)]
    if names is None:
        return [*usual, *_FACTS.values()], report.metrics
    keys = dict.fromkeys(key for run in report.runs for key in run.identity.arguments)
    offered: dict[str, _Place | _Fact | str] = {key: _Fact(key, key, partial(_argument, key)) for key in keys}
    counts = Counter(scene.title for scene in scenes)
    offered |= {scene.title: scene for scene in scenes if counts[scene.title] == 1}
    offered |= {f"{scene.dataset}/{scene.scene}": scene for scene in scenes}
    offered |= {place.title: place for place in (*sets, _Place())} | _FACTS | {name: name for name in report.metrics}
    asked = list(dict.fromkeys(offered[_known("column", name, list(offered))] for name in names))
    metrics = [column for column in asked if isinstance(column, str)]
    columns = [column for column in asked if not isinstance(column, str)]
    if not any(isinstance(column, _Place) for column in columns):
        start = asked.index(metrics[0]) if metrics else 0
        columns[start:start] = usual
    return columns, metrics or report.metrics


def _own_row(run: "Run", scenes: list[_Place], facts: list[_Fact], decimals: Mapping[str, int]) -> _Row:
    """Format a run's scores. A mean that lacks one of the table's `scenes` would not compare, so it is incomplete."""
    found: dict[_Place, dict[str, float] | None] = {_Place(s.dataset, s.scene): s.metrics for s in run.scenes}
    lacking, means = {scene.dataset for scene in scenes if scene not in found}, run.datasets
    found |= {_Place(failure.dataset, failure.scene): None for failure in run.failures}
    for name in {place.dataset for place in found}:
        found[_Place(name)] = None if name in lacking else means.get(str(name), {})
    found[_Place()] = None if lacking else run.mean
    scores = {
        place: None if values is None else {name: f"{value:.{decimals[name]}f}" for name, value in values.items()}
        for place, values in found.items()
    }
    return _Row(run.model, scores, {fact.title: fact.of(run) for fact in facts})


def _tried(run: "Run") -> set[_Place]:
    return {_Place(s.dataset, s.scene) for s in run.scenes} | {_Place(f.dataset, f.scene) for f in run.failures}


def _missing_lines(runs: list["Run"], scenes: list[_Place]) -> list[str]:
    lines = []
    for run in runs:
        tried = _tried(run)
        if missing := [f"{scene.dataset}/{scene.scene}" for scene in scenes if scene not in tried]:
            lines.append(f"{run.model} was not run on {first_few(missing)}.")
    return lines


def _published_rows(
    report: "Report", scenes: list[_Place], columns: list[_Place | _Fact], metrics: list[str], decimals: dict[str, int]
) -> list[_Row]:
    """Format the published rows, for the sets and views that they were measured on. Others do not compare."""
    names = "psnr", "ssim"
    if not set(metrics) <= set(names):
        return []
    sets: dict[str, list[str]] = {}
    for dataset, scene in scenes:
        sets.setdefault(str(dataset), []).append(str(scene))
    rows = []
    for row in report.published_rows:
        pairs = {_Place(name): text.split("/") for name, text in row.scores_on(sets, report.runs[0].views).items()}
        if len(pairs) == len(sets):
            pairs[_Place()] = [
                f"{fmean(map(float, texts)):.{_places(texts[0])}f}" for texts in zip(*pairs.values(), strict=True)
            ]
        if not pairs.keys() & set(columns):
            continue
        scores: dict[_Place, dict[str, str] | None] = {
            # Never more digits than were published.
            place: {
                name: f"{float(text):.{min(decimals[name], _places(text))}f}"
                for name, text in zip(names, texts, strict=True)
                if name in metrics
            }
            for place, texts in pairs.items()
        }
        data = "" if row.model.startswith("Bi") else row.trained_on
        facts = {"parameters": _millions(row.parameters), "trained on": data}
        rows.append(_Row(f"{row.model} (published)", scores, facts))
    return rows


def _places(number: str) -> int:
    return len(number.partition(".")[2])


def _describe(runs: list["Run"], metrics: list[str]) -> list[str]:
    """List what a caption says of the scores and how they were measured."""
    first = runs[0]
    parts = ["Scores" if len(metrics) > _SCORES_IN_A_CELL else "/".join(map(str.upper, metrics)) or "No scores"]
    parts += [f"x{first.scale}"] * (first.scale > 1)
    parts += [first.degradation] if first.degradation else []
    grids = " to ".join(f"{rows}x{columns}" for rows, columns in filter(None, (first.views, first.to_views)))
    parts += [f"{grids} views"] if grids else []
    parts.append(f"{first.protocol} protocol")
    if ensembled := [run.model for run in runs if run.self_ensemble]:
        parts.append("self-ensemble" + (f" for {' and '.join(ensembled)}" if len(ensembled) < len(runs) else ""))
    return parts
