"""`lfrestore table`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import Overwrite
from .reporting import Labels, Reporting, checked_labels


def table(
    reports: Annotated[list[Path], Argument(metavar="REPORT...", help="Files from bench --json or --npz.")],
    row: Annotated[
        list[str] | None, Option(metavar="NAME", help="Keep only this row. Repeat it, in the order to show.")
    ] = None,
    label: Labels = None,
    overwrite: Overwrite = False,
    *,
    reporting: Reporting,
) -> None:
    """Merge saved reports into a paper's table and figure.

    It runs no model. A figure needs reports from bench --npz.

    Example: lfrestore table baselines.json ours.json --columns psnr,parameters --digits 2 --latex table.tex
    """
    from ..evaluation import Report

    reporting.check(overwrite)
    report = Report.load(*reports)
    if row:
        report = report.select(*row)
    if label:
        names = [run.model for run in report.runs]
        report = report.rename(dict(zip(names, checked_labels(label, len(names)), strict=True)))
    reporting.write(report, overwrite)
