"""The flags that shape and write a report, which `bench` and `table` share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ..utils.latex import LaTeX
from ..utils.paths import as_path, atomic_file, check_writable

if TYPE_CHECKING:
    from ..evaluation import Report

_LATEX_PREFIX = "latex:"
_FIGURE_SUFFIXES = ".pdf", ".png", ".svg", ".eps"

Labels = Annotated[
    list[str] | None,
    Option(metavar="TEXT", help="A row's name; after latex: it is LaTeX. Repeat it, in the rows' order."),
]


@dataclass(frozen=True)
class Reporting:
    """The flags for `Report.table`, `Report.figure` and `Report.save`."""

    json: Annotated[Path | None, Option(metavar="FILE", help="Write every score as JSON.")] = None
    npz: Annotated[Path | None, Option(metavar="FILE", help="Write every score, and the figure's pictures.")] = None
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write every score as CSV.")] = None
    markdown: Annotated[Path | None, Option(metavar="FILE", help="Write the table as Markdown.")] = None
    latex: Annotated[Path | None, Option(metavar="FILE", help="Write the table as LaTeX.")] = None
    by_scene: Annotated[bool, Option("--by-scene", help="Give each scene a column too.")] = False
    no_published: Annotated[bool, Option("--no-published", help="Leave the published rows out.")] = False
    columns: Annotated[
        str | None,
        Option(
            metavar="A,B,...",
            help="Metrics, sets, scenes, mean, models' arguments, parameters, gflops, seconds, precision, trained_on.",
        ),
    ] = None
    digits: Annotated[str | None, Option(metavar="N", help="Decimal places: as in 2, or psnr=2,ssim=3.")] = None
    caption: Annotated[str | None, Option(metavar="TEXT", help="The table's caption; after latex: it is LaTeX.")] = None
    figure: Annotated[Path | None, Option(metavar="FILE", help="Draw the comparison as .pdf, .png, .svg or .eps.")] = (
        None
    )
    scene: Annotated[str | None, Option(metavar="NAME", help="The figure's scene. By default the first.")] = None
    box: Annotated[
        list[str] | None, Option(metavar="Y,X,SIDE", help="A crop in the figure. Repeat it. By default one is chosen.")
    ] = None
    width: Annotated[float | None, Option(metavar="INCHES", help="The figure's width. By default at most 7.")] = None

    @property
    def files(self) -> dict[str, Path]:
        """Give the path of each kind of file that was asked for."""
        kinds = "json", "npz", "csv", "markdown", "latex", "figure"
        return {kind: as_path(path) for kind in kinds if (path := getattr(self, kind)) is not None}

    def check(self, overwrite: bool) -> None:
        """Refuse, before any work, what cannot be parsed or written."""
        from ..evaluation.score_table import checked_digits
        from ..viz.comparison import check_width

        paths = [path.resolve() for path in self.files.values()]
        for path in self.files.values():
            if path.is_dir() or paths.count(path.resolve()) > 1:
                raise ValueError(f"each report needs a file of its own, got {path}")
            check_writable(path, overwrite)
        if self.figure is not None and self.figure.suffix.lower() not in _FIGURE_SUFFIXES:
            raise ValueError(f"expected a --figure that ends in {', '.join(_FIGURE_SUFFIXES)}, got {self.figure}")
        if self.figure is None and (self.box or self.width is not None or (self.scene and self.npz is None)):
            raise ValueError("--scene, --box and --width describe the figure; pass --figure FILE with them")
        check_width(self.width)
        digits = self._digits()
        checked_digits(digits, list(digits) if isinstance(digits, dict) else [])
        self._boxes()

    def write(self, report: "Report", overwrite: bool) -> None:
        """Print the table and write the files. The scores come first, so that a misspelt column loses none."""
        files = self.files
        for kind in files.keys() & {"json", "npz", "csv"}:
            report.save(files[kind], kind=kind, overwrite=overwrite)
        options: dict[str, Any] = {
            "by_scene": self.by_scene,
            "with_published": not self.no_published,
            "columns": None if self.columns is None else [name.strip() for name in self.columns.split(",")],
            "digits": self._digits(),
            "caption": None if self.caption is None else marked(self.caption),
        }
        try:
            table = report.table(**options)
        except ValueError:
            print(report.table(by_scene=self.by_scene).text())
            raise
        print(table.text())
        for kind in files.keys() & {"markdown", "latex"}:
            report.save(files[kind], kind=kind, overwrite=overwrite, **options)
        if "figure" in files:
            figure = report.figure(self.scene, boxes=self._boxes() or 1, width=self.width, digits=self._digits())
            with atomic_file(files["figure"], overwrite) as temporary:
                figure.savefig(temporary, dpi=300)

    def _digits(self) -> int | dict[str, int] | None:
        try:
            if self.digits is None or "=" not in self.digits:
                return None if self.digits is None else int(self.digits)
            return {name.strip(): int(count) for name, count in (part.split("=") for part in self.digits.split(","))}
        except ValueError:
            raise ValueError(f"expected --digits as in 2 or psnr=2,ssim=3, got {self.digits}") from None

    def _boxes(self) -> list[tuple[int, int, int]]:
        try:
            return [(int(y), int(x), int(side)) for y, x, side in (box.split(",") for box in self.box or [])]
        except ValueError:
            raise ValueError(
                f"expected each --box as Y,X,SIDE, as in 40,80,32, got {' '.join(self.box or [])}"
            ) from None


def marked(text: str) -> str:
    """Take what follows "latex:" for LaTeX, and anything else for text."""
    return LaTeX(text.removeprefix(_LATEX_PREFIX)) if text.startswith(_LATEX_PREFIX) else text


def checked_labels(labels: list[str], count: int) -> list[str]:
    """Return a label for each of `count` rows."""
    if not len(set(map(marked, labels))) == len(labels) == count:
        raise ValueError(f"expected a different --label for each of the {count} models, got {', '.join(labels)}")
    return list(map(marked, labels))
