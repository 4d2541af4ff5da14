"""Scores, their means, and the files that hold them."""

import json
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, field
from statistics import fmean
from textwrap import shorten
from typing import Any

from ..data.catalog import first_few
from ..utils.paths import PathLike, as_path, atomic_file
from ..utils.suggest import unknown_name
from ..utils.tables import Table, as_csv
from . import published

JSON_VERSION = 1

_DIGITS = {"psnr": 3, "badpix": 2, "mse_x100": 3, "delta_e": 2, "uiqm": 3, "ccf": 2, "brisque": 2, "nima": 2}
_SCORES_IN_A_CELL, _LONGEST_CELL = 3, 64
_SUFFIXES = {".json": "json", ".csv": "csv", ".md": "markdown", ".tex": "latex"}


@dataclass(frozen=True)
class SceneScore:
    dataset: str
    scene: str
    seconds: float
    metrics: dict[str, float]


@dataclass(frozen=True)
class Failure:
    dataset: str
    scene: str
    error: str


@dataclass(frozen=True)
class Remark:
    dataset: str
    scene: str
    text: str


class ScoreWarning(UserWarning):
    """`evaluate` has left something out of its scores, or found something that bears on them."""


@dataclass
class Run:
    """Hold one model's results. `flops` is for one 32x32 input, and a scene's `seconds` leave out reading and scoring.

    `definitions` says which PSNR and SSIM these are, `flat_scenes` has each flat one's set and name, and `degradation`
    is the one that the caller named, if any.
    """

    model: str
    task: str
    protocol: str
    scale: int
    views: tuple[int, int] | None
    self_ensemble: bool
    device: str
    precision: str
    parameters: int
    flops: int | None
    trained_on: str
    scenes: list[SceneScore] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    definitions: str = ""
    flat_scenes: list[tuple[str, str]] = field(default_factory=list)
    remarks: list[Remark] = field(default_factory=list)
    degradation: str = ""

    @property
    def counted_scenes(self) -> list[SceneScore]:
        """List the scenes in the means: all but the flat ones, unless there are no others."""
        flat = set(self.flat_scenes)
        return [scene for scene in self.scenes if (scene.dataset, scene.scene) not in flat] or self.scenes

    @property
    def datasets(self) -> dict[str, dict[str, float]]:
        """Give each set's mean over its scenes. A set with a scene that failed has none."""
        counted = self.counted_scenes
        whole = {scene.dataset for scene in counted} - {failure.dataset for failure in self.failures}
        return {name: _mean([s.metrics for s in counted if s.dataset == name]) for name in sorted(whole)}

    @property
    def mean(self) -> dict[str, float] | None:
        """Give the plain mean of the sets, if every scene was scored."""
        return None if self.failures or not self.scenes else _mean(list(self.datasets.values()))


@dataclass(frozen=True, repr=False)
class Report:
    """Hold the results of `evaluate`. It prints as a table, with the published rows for any of BasicLFSR's sets."""

    runs: list[Run]
    notes: list[str] = field(default_factory=list)
    write_errors: list[str] = field(default_factory=list)
    published_rows: list[published.Published] = field(default_factory=list)

    def __getitem__(self, model: str) -> Run:
        by_label = {run.model: run for run in self.runs}
        if model not in by_label:
            raise KeyError(str(unknown_name("model", model, by_label)))
        return by_label[model]

    def __repr__(self) -> str:
        return self.table().text()

    def _repr_html_(self) -> str:
        return self.table().html()

    def to_dict(self) -> dict[str, Any]:
        """Return every score, with each set's mean, as plain values."""
        return {
            "version": JSON_VERSION,
            "runs": [asdict(run) | {"datasets": run.datasets, "mean": run.mean} for run in self.runs],
            "notes": self.notes,
        }

    def to_json(self) -> str:
        """Format every score as JSON, which has no infinity: a perfect output's PSNR is null."""
        finite = json.loads(json.dumps(self.to_dict()), parse_constant=lambda _: None)
        return json.dumps(finite, indent=1) + "\n"

    def to_csv(self) -> str:
        """Format as CSV, with a row for each scene, each set's mean, and each failure."""
        facts = ["model", "protocol", "scale", "self_ensemble", "precision", "parameters", "flops", "trained_on"]
        names = self._metrics()
        rows: list[list[object]] = [[*facts, "dataset", "scene", *names, "seconds", "error", "definitions", "notes"]]
        rows[0].append("degradation")
        for run in self.runs:
            start, remarks = [getattr(run, fact) for fact in facts], defaultdict(list)
            for remark in run.remarks:
                remarks[remark.dataset, remark.scene].append(remark.text)
            own: list[list[Any]] = [[s.dataset, s.scene, *map(s.metrics.get, names), s.seconds, ""] for s in run.scenes]
            own += [[f.dataset, f.scene, *[""] * len(names), "", f.error] for f in run.failures]
            own += [[name, "(mean)", *map(mean.get, names), "", ""] for name, mean in run.datasets.items()]
            rows += [
                [*start, *row, run.definitions, "; ".join(remarks[row[0], row[1]]), run.degradation] for row in own
            ]
        return as_csv(rows)

    def to_markdown(self) -> str:
        """Format the table as Markdown."""
        return self.table().markdown()

    def to_latex(self) -> str:
        """Format the table as LaTeX."""
        return self.table().latex()

    def save(self, path: PathLike, *, kind: str | None = None, overwrite: bool = False) -> None:
        """Write "json", "csv", "markdown" or "latex": by default as the suffix says, `.md` and `.tex` for the last."""
        path = as_path(path)
        kind = kind or _SUFFIXES.get(path.suffix.lower(), path.suffix)
        if kind not in _SUFFIXES.values():
            raise ValueError(f"cannot write a report as {kind!r}; use one of {', '.join(_SUFFIXES)}")
        with atomic_file(path, overwrite) as temporary:
            temporary.write_bytes(getattr(self, f"to_{kind}")().encode(errors="replace"))

    def failure_lines(self) -> list[str]:
        """List each failure once, with the models that it stopped unless that is all of them."""
        stopped: dict[Failure, list[str]] = {}
        for run in self.runs:
            for failure in run.failures:
                stopped.setdefault(failure, []).append(run.model)
        lines = []
        for failure, models in stopped.items():
            whom = "" if len(models) == len(self.runs) else f" for {', '.join(models)}"
            lines.append(f"{failure.dataset}/{failure.scene} was not scored{whom}: {failure.error}")
        return lines

    def table(self, *, by_scene: bool = False, with_published: bool = True) -> Table:
        """Build the table, with a column for each set and, with `by_scene`, for each scene."""
        first = self.runs[0]
        entries = sorted([(s.dataset, s.scene) for s in first.scenes] + [(f.dataset, f.scene) for f in first.failures])
        counts = Counter(dataset for dataset, _ in entries)
        scenes = entries if by_scene else []
        means = ["mean"] * (len(counts) > 1)
        places, names = [*(name for _, name in scenes), *counts, *means], self._metrics()
        # A few scores share a cell under each set. Many get a column each, and the sets a row each.
        many = len(names) > _SCORES_IN_A_CELL
        header = ["model", *(["set", *map(str.upper, names)] if many else places)]
        header += ["parameters", "GFLOPs", "s/scene", "precision", "trained on"]
        rows = []
        for run in self.runs:
            scores = {(scene.dataset, scene.scene): scene.metrics for scene in run.scenes}
            failed, by_set = {failure.dataset for failure in run.failures}, run.datasets
            cells = [*map(scores.get, scenes), *(None if name in failed else by_set.get(name, {}) for name in counts)]
            cells += [run.mean for _ in means]
            seconds = f"{fmean(scene.seconds for scene in run.scenes):.3g}" if run.scenes else ""
            about = [_millions(run.parameters / 1e6), f"{run.flops / 1e9:.1f}" if run.flops else "", seconds]
            about += [run.precision, shorten(run.trained_on, _LONGEST_CELL, placeholder=" ...")]
            if not many:
                rows.append([run.model, *(_cell(cell, names) for cell in cells), *about])
                continue
            for place, cell in zip(places, cells, strict=True):
                rows.append([run.model, place, *(_cell(cell, [name]) for name in names), *about])
        others = self._published(counts, len(scenes)) if with_published and names == ["psnr", "ssim"] else []
        notes = [*self.notes, *self.failure_lines(), *self.write_errors]
        if others:
            notes.insert(
                0, f"Rows under the rule are published figures, under the {self.published_rows[0].protocol} protocol."
            )
        facts = ["Scores" if many else "/".join(map(str.upper, names)) or "No scores"]
        facts += [f"x{first.scale}"] * (first.scale > 1)
        facts += [first.degradation] if first.degradation else []
        facts += [f"{first.views[0]}x{first.views[1]} views"] if first.views else []
        facts += [f"{first.protocol} protocol", *["self-ensemble"] * first.self_ensemble, f"on {first.device}"]
        caption = "; ".join(filter(None, [", ".join(facts), first.definitions]))
        return Table(caption, header, [rows, *filter(None, [others])], notes)

    def _metrics(self) -> list[str]:
        return list(dict.fromkeys(name for run in self.runs for scene in run.scenes for name in scene.metrics))

    def _published(self, counts: Counter[str], blanks: int) -> list[list[str]]:
        """Format the published rows, for sets of the published name and number of scenes. Others do not compare."""
        whole = [name for name, count in counts.items() if published.SETS.get(name) == count]
        rows = []
        for row in self.published_rows if tuple(self.runs[0].views or ()) == (5, 5) else ():
            scores = dict(zip(published.SETS, row.scores.split(), strict=True))
            if not (known := [name for name in whole if scores[name] != "-"]):
                continue
            cells = [""] * blanks + [scores[name] if name in known else "" for name in counts]
            if len(known) == len(counts) > 1:
                pairs = [dict(zip(("psnr", "ssim"), map(float, scores[n].split("/")), strict=True)) for n in known]
                cells.append(_cell(_mean(pairs), ["psnr", "ssim"]))
            elif len(counts) > 1:
                cells.append("")
            data = "" if row.model.startswith("Bi") else row.trained_on
            rows.append([f"{row.model} (published)", *cells, _millions(row.parameters), "", "", "", data])
        return rows


def remark_lines(runs: list[Run]) -> list[str]:
    """Give each remark once, with the scenes that it is about."""
    scenes: dict[str, dict[str, None]] = defaultdict(dict)
    for run in runs:
        for remark in run.remarks:
            scenes[remark.text][f"{remark.dataset}/{remark.scene}"] = None
    return [f"{text}: {first_few(list(names))}" for text, names in scenes.items()]


def _mean(scores: list[dict[str, float]]) -> dict[str, float]:
    return {name: fmean(score[name] for score in scores) for name in scores[0] if all(name in s for s in scores)}


def _cell(scores: dict[str, float] | None, names: list[str]) -> str:
    if scores is None:
        return "incomplete"
    return "/".join(f"{scores[name]:.{_DIGITS.get(name, 4)}f}" if name in scores else "-" for name in names)


def _millions(count: float | None) -> str:
    return "" if not count else f"{count:.2f} M" if count >= 0.1 else f"{count * 1e3:.3g} k"
