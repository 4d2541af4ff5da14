"""Tables as text, Markdown, LaTeX, HTML and CSV. Names come from users' files, so every format escapes them."""

import csv
import html
import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from .latex import one_line, to_latex

_MARKDOWN_MARKS = {1: "**{}**", 2: "<ins>{}</ins>"}
_LATEX_MARKS = {1: r"\textbf{{{}}}", 2: r"\underline{{{}}}"}
_HTML_MARKS = {1: "<b>{}</b>", 2: "<u>{}</u>"}
_ONE_COLUMN = 52  # About how many characters of a table fit in one column of a 10-point paper.


class Ranked(str):
    """A cell of numbers with slashes between them. One of rank 1 is shown in bold, and one of rank 2 underlined."""

    parts: Sequence[tuple[str, int | None]]

    @classmethod
    def of(cls, parts: Sequence[tuple[str, int | None]]) -> "Ranked":
        """Join (number, rank) pairs."""
        cell = cls("/".join(number for number, _ in parts))
        cell.parts = parts
        return cell


@dataclass(frozen=True, repr=False)
class Table:
    """Hold a table of text.

    Attributes:
        caption: what the table shows.
        header: the columns' titles.
        sections: groups of rows, with a rule between them.
        notes: lines that follow the table.
        in_print: a shorter table that Markdown and LaTeX show in this one's place.
    """

    caption: str
    header: list[str]
    sections: list[list[list[str]]]
    notes: list[str]
    in_print: "Table | None" = None

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return self.html()

    def text(self) -> str:
        """Format it as plain text, in aligned columns."""
        widths = self._widths()
        blocks = [
            "\n".join("  ".join(map(str.ljust, map(one_line, row), widths)).rstrip() for row in rows)
            for rows in [[self.header], *self.sections]
        ]
        rule = "  ".join("-" * width for width in widths)
        return "\n".join([one_line(self.caption), f"\n{rule}\n".join(blocks), *map(one_line, self.notes)])

    def markdown(self) -> str:
        """Format it as Markdown."""
        if self.in_print is not None:
            return self.in_print.markdown()

        def escaped(text: str) -> str:
            return re.sub(r"[\\`*|<>\[\]&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(text))

        rows = [self.header, ["---"] * len(self.header), *(row for rows in self.sections for row in rows)]
        table = "\n".join(f"| {' | '.join(_marked(row, escaped, _MARKDOWN_MARKS))} |" for row in rows)
        return "\n\n".join([escaped(self.caption), table, *map(escaped, self.notes)]) + "\n"

    def latex(self) -> str:
        """Format it as LaTeX, for the booktabs package. A wide one spans both columns, and graphicx fits it to them."""
        if self.in_print is not None:
            return self.in_print.latex()
        blocks = [
            "\n".join(f"{' & '.join(_marked(row, to_latex, _LATEX_MARKS))} \\\\" for row in rows)
            for rows in [[self.header], *self.sections]
        ]
        width = sum(self._widths()) + 2 * len(self.header)
        float_ = "table" if width <= _ONE_COLUMN else "table*"
        notes = [rf"\par\smallskip{{\footnotesize {' '.join(map(to_latex, self.notes))}\par}}"] if self.notes else []
        lines = [
            r"% Needs \usepackage{booktabs}. With \usepackage{graphicx}, it shrinks if it is too wide.",
            rf"\begin{{{float_}}}",
            r"\centering",
            rf"\caption{{{to_latex(self.caption)}}}",
            r"\smallskip\small\setlength{\tabcolsep}{4pt}\providecommand{\resizebox}[3]{#3}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'c' * (len(self.header) - 1)}}}",
            r"\toprule",
            "\n\\midrule\n".join(blocks),
            r"\bottomrule",
            r"\end{tabular}}",
            *notes,
            rf"\end{{{float_}}}",
        ]
        return "\n".join(lines) + "\n"

    def html(self) -> str:
        """Format it as HTML."""

        def rows(part: Iterable[list[str]], tag: str) -> str:
            marked = (_marked(row, html.escape, _HTML_MARKS) for row in part)
            cells = ("".join(f'<{tag} style="text-align:left">{cell}</{tag}>' for cell in row) for row in marked)
            return "".join(f"<tr>{row}</tr>" for row in cells)

        bodies = "".join(f'<tbody style="border-top:1px solid">{rows(part, "td")}</tbody>' for part in self.sections)
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        head = f"<caption>{html.escape(self.caption)}</caption><thead>{rows([self.header], 'th')}</thead>"
        return f'<div class="tex2jax_ignore mathjax_ignore"><table>{head}{bodies}</table>{notes}</div>'

    def _widths(self) -> list[int]:
        rows = [self.header, *(row for rows in self.sections for row in rows)]
        return [max(map(len, column)) for column in zip(*rows, strict=True)]


def as_csv(rows: Iterable[Iterable[object]]) -> str:
    """Format rows as CSV. Text that a spreadsheet would take for a formula gets an apostrophe before it."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell

    file = io.StringIO()
    csv.writer(file).writerows(map(inert, row) for row in rows)
    return file.getvalue()


def _marked(row: list[str], escaped: Callable[[str], str], marks: Mapping[int, str]) -> list[str]:
    """Escape each cell, and mark its numbers by their ranks. Neighbours of one rank share a mark."""

    def shown(cell: str) -> str:
        if not isinstance(cell, Ranked):
            return escaped(cell)
        groups = groupby(cell.parts, key=lambda part: part[1] or 0)
        return "/".join(marks.get(rank, "{}").format("/".join(escaped(n) for n, _ in group)) for rank, group in groups)

    return [shown(cell) for cell in row]
