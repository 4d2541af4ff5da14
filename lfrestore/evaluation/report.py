"""Scores, their means, and the files that hold them."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal

from ..data.catalog import first_few
from ..utils.latex import LaTeX
from ..utils.paths import PathLike, as_path, atomic_file
from ..utils.suggest import unknown_name
from ..utils.tables import Table, as_csv
from ..viz.comparison import Box
from . import published
from .labels import Identity
from .merging import merged_runs
from .pictures import report_figure
from .report_files import JSON_VERSION, read_report, to_npz
from .score_table import Digits, score_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SUFFIXES = {".json": "json", ".npz": "npz", ".csv": "csv", ".md": "markdown", ".tex": "latex"}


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
    is the one that the caller named, if any. `model` is the row's name, which is made from its `identity`. `best` says
    which end of the task's first metric is good, and `pictures` has what a figure needs, by set and scene.
    `to_views` is the output's grid, where it is not that of the input's `views`.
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
    seed: int | None = None
    to_views: tuple[int, int] | None = None
    identity: Identity = field(default_factory=lambda: Identity(""))
    best: dict[str, Literal["max", "min"]] = field(default_factory=dict)
    pictures: dict[tuple[str, str], Any] = field(default_factory=dict, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not self.identity.name:
            self.identity = replace(self.identity, name=self.model)
        if self.identity.is_latex:
            self.model = LaTeX(self.model)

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
        try:
            return self._row(model)
        except ValueError as error:
            raise KeyError(str(error)) from None

    def __repr__(self) -> str:
        return self.table().text()

    def _repr_html_(self) -> str:
        return self.table().html()

    @property
    def metrics(self) -> list[str]:
        """List the names of the metrics that any row has."""
        return list(dict.fromkeys(name for run in self.runs for scene in run.scenes for name in scene.metrics))

    @property
    def definitions(self) -> list[str]:
        """Say of each PSNR and SSIM which variant it is."""
        return list(dict.fromkeys(part for run in self.runs for part in run.definitions.split(", ") if part))

    @classmethod
    def load(cls, path: PathLike, *more: PathLike) -> "Report":
        """Read reports that were saved as .json or .npz, and merge them.

        Raises:
            ValueError: a file is no report, or the reports cannot be merged.
        """
        first, *others = (read_report(as_path(each), cls) for each in (path, *more))
        return first.merge(*others) if others else first

    def merge(self, *others: "Report") -> "Report":
        """Return a report with the rows of this one and the `others`.

        A model that is in several with the same scores gets one row, which has the scenes and metrics of them all.

        Raises:
            ValueError: the reports differ in task, scale, views, protocol, degradation or a metric's definition.
        """
        reports = self, *others
        return Report(
            merged_runs([report.runs for report in reports]),
            list(dict.fromkeys(note for report in reports for note in report.notes)),
            [line for report in reports for line in report.write_errors],
            next((report.published_rows for report in reports if report.published_rows), []),
        )

    def select(self, *models: str) -> "Report":
        """Return a report with only the rows of these names, in this order."""
        if not models:
            raise ValueError("expected the name of at least one row")
        return replace(self, runs=[self._row(model) for model in dict.fromkeys(models)])

    def rename(self, labels: Mapping[str, str]) -> "Report":
        """Return a report whose rows have new `labels`, given by their present names."""
        runs = {run.model: run for run in self.runs}
        for model, label in labels.items():
            runs[model] = replace(run := self._row(model), model=label, identity=run.identity.labelled(label))
        if len(set(names := [run.model for run in runs.values()])) < len(names):
            raise ValueError(f"expected a different name for each row, got {', '.join(names)}")
        return replace(self, runs=list(runs.values()))

    def to_dict(self) -> dict[str, Any]:
        """Return every score, with each set's mean, as plain values."""
        runs = [asdict(replace(run, pictures={})) | {"datasets": run.datasets, "mean": run.mean} for run in self.runs]
        return {
            "version": JSON_VERSION,
            "runs": [{key: value for key, value in run.items() if key != "pictures"} for run in runs],
            "notes": self.notes,
            "published": [row._asdict() for row in self.published_rows],
        }

    def to_json(self) -> str:
        """Format every score as JSON, which has no infinity: a perfect output's PSNR is null."""
        finite = json.loads(json.dumps(self.to_dict()), parse_constant=lambda _: None)
        return json.dumps(finite, indent=1) + "\n"

    def to_csv(self) -> str:
        """Format as CSV, with a row for each scene, each set's mean, and each failure."""
        facts = ["model", "protocol", "scale", "self_ensemble", "precision", "parameters", "flops", "trained_on"]
        names = self.metrics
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

    def to_markdown(self, **options: Any) -> str:
        """Format the table as Markdown. The `options` are those of `table`."""
        return self.table(**options).markdown()

    def to_latex(self, **options: Any) -> str:
        """Format the table as LaTeX. The `options` are those of `table`."""
        return self.table(**options).latex()

    def save(self, path: PathLike, *, kind: str | None = None, overwrite: bool = False, **options: Any) -> None:
        """Write the report to a file. `load` reads .json and .npz again.

        Args:
            path: ends in .json or .csv for every score, .npz for those and the pictures, or .md or .tex for the table.
            kind: "json", "csv", "npz", "markdown" or "latex", whatever the suffix is.
            overwrite: replace a file that is there.
            options: for Markdown and LaTeX, as in `table`.

        Raises:
            ValueError: the kind is unknown, or is no table but has `options`.
            FileExistsError: the file exists, and is not to be overwritten.
        """
        path = as_path(path)
        kind = kind or _SUFFIXES.get(path.suffix.lower(), path.suffix)
        if kind not in _SUFFIXES.values():
            raise ValueError(f"cannot write a report as {kind!r}; use one of {', '.join(_SUFFIXES)}")
        if options and kind not in ("markdown", "latex"):
            raise ValueError(f"{kind} holds every score; {', '.join(options)} is for a table, in .md or .tex")
        content = to_npz(self) if kind == "npz" else getattr(self, f"to_{kind}")(**options).encode(errors="replace")
        with atomic_file(path, overwrite) as temporary:
            temporary.write_bytes(content)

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

    def table(
        self,
        *,
        by_scene: bool = False,
        with_published: bool = True,
        columns: Sequence[str] | str | None = None,
        digits: Digits = None,
        caption: str | None = None,
        best: Mapping[str, str] | None = None,
    ) -> Table:
        """Build the table. In HTML, Markdown and LaTeX, each best score is bold and each second best is underlined.

        Args:
            by_scene: give each scene a column, as well as each set.
            with_published: add the published rows that compare. They are ranked with the others.
            columns: what to show, in order: metrics, sets, scenes, "mean", the models' arguments, "parameters",
                "gflops", "seconds", "precision" and "trained_on". If no metric is named all are shown, and likewise
                for sets. By default, Markdown and LaTeX leave out the last three.
            digits: the decimal places of all metrics, or a dict of them by metric.
            caption: in place of the one that states the protocol. It is text, unless it is a `LaTeX`.
            best: "max" or "min" for each metric of your own, which is otherwise not marked.

        Returns:
            A table that shows itself, and has the methods `text`, `markdown`, `latex` and `html`.

        Raises:
            ValueError: a column or a metric is unknown.
        """
        return score_table(
            self,
            by_scene=by_scene,
            with_published=with_published,
            columns=columns,
            digits=digits,
            caption=caption,
            best=best,
        )

    def figure(
        self,
        scene: str | None = None,
        *,
        boxes: Sequence[Box] | int = 1,
        width: float | None = None,
        digits: Digits = None,
        full_scale: float | None = None,
    ) -> "Figure":
        """Draw the outputs that were scored, as `viz.compare` does, with the scene's first two scores from the table.

        Args:
            scene: one that `evaluate` was told to keep, as "scene" or "set/scene". By default the first.
            boxes: the (top, left, side) of each crop, or how many to choose where the rows differ most.
            width: the figure's, in inches, such as 3.3 for one column of a paper. By default at most 7.
            digits: as in `table`.
            full_scale: the error at the top of the colour bar. By default, it follows the errors.

        Returns:
            A Matplotlib figure. Its error maps are of the channels that were scored: luma, for super-resolution.

        Raises:
            ValueError: a row has no picture of the scene, or a box lies outside the views.
        """
        return report_figure(self, scene, boxes, width, digits, full_scale)

    def _row(self, model: str) -> Run:
        by_label = {run.model: run for run in self.runs}
        if model not in by_label:
            raise unknown_name("model", model, by_label)
        return by_label[model]


def remark_lines(runs: list[Run]) -> list[str]:
    """Give each remark once, with the scenes that it is about."""
    scenes: dict[str, dict[str, None]] = defaultdict(dict)
    for run in runs:
        for remark in run.remarks:
            scenes[remark.text][f"{remark.dataset}/{remark.scene}"] = None
    return [f"{text}: {first_few(list(names))}" for text, names in scenes.items()]


def _mean(scores: list[dict[str, float]]) -> dict[str, float]:
    return {name: fmean(score[name] for score in scores) for name in scores[0] if all(name in s for s in scores)}
