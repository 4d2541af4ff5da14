"""Tables as text, Markdown, LaTeX, HTML and CSV. Names come from users' files, so every format escapes them."""

import csv
import html
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}


@dataclass(frozen=True, repr=False)
class Table:
    """Holds a table of text. Its `sections` are groups of rows with a rule between them, and `notes` follow it."""

    caption: str
    header: list[str]
    sections: list[list[list[str]]]
    notes: list[str]

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return self.html()

    def text(self) -> str:
        """Format it as plain text, in aligned columns."""
        sections = [[list(map(_one_line, row)) for row in rows] for rows in [[self.header], *self.sections]]
        widths = [max(map(len, column)) for column in zip(*(row for rows in sections for row in rows), strict=True)]
        blocks = ["\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows) for rows in sections]
        rule = "  ".join("-" * width for width in widths)
        return "\n".join([self.caption, f"\n{rule}\n".join(blocks), *map(_one_line, self.notes)])

    def markdown(self) -> str:
        """Format it as Markdown."""

        def escaped(text: str) -> str:
            return re.sub(r"[\\`*|<>\[\]&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _one_line(text))

        rows = [self.header, ["---"] * len(self.header), *(row for rows in self.sections for row in rows)]
        table = "\n".join(f"| {' | '.join(map(escaped, row))} |" for row in rows)
        return "\n\n".join([escaped(self.caption), table, *map(escaped, self.notes)]) + "\n"

    def latex(self) -> str:
        """Format it as LaTeX, which needs the booktabs package."""

        def escaped(text: str) -> str:
            return re.sub(r"[\\~^<>|[*&%$#_{}]", lambda match: _LATEX.get(match[0], f"\\{match[0]}"), _one_line(text))

        blocks = [
            "\n".join(f"{' & '.join(map(escaped, row))} \\\\" for row in rows)
            for rows in [[self.header], *self.sections]
        ]
        lines = [
            r"% Needs \usepackage{booktabs}",
            r"\begin{table*}",
            r"\centering\small",
            f"\\caption{{{escaped(' '.join([f'{self.caption}.', *self.notes]))}}}",
            f"\\begin{{tabular}}{{l{'c' * (len(self.header) - 1)}}}",
            r"\toprule",
            "\n\\midrule\n".join(blocks),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table*}",
        ]
        return "\n".join(lines) + "\n"

    def html(self) -> str:
        """Format it as HTML."""

        def rows(part: Iterable[list[str]], tag: str) -> str:
            cells = ("".join(f'<{tag} style="text-align:left">{html.escape(c)}</{tag}>' for c in row) for row in part)
            return "".join(f"<tr>{row}</tr>" for row in cells)

        bodies = "".join(f'<tbody style="border-top:1px solid">{rows(part, "td")}</tbody>' for part in self.sections)
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        head = f"<caption>{html.escape(self.caption)}</caption><thead>{rows([self.header], 'th')}</thead>"
        return f'<div class="tex2jax_ignore mathjax_ignore"><table>{head}{bodies}</table>{notes}</div>'


def as_csv(rows: Iterable[Iterable[object]]) -> str:
    """Format rows as CSV. Text that a spreadsheet would take for a formula gets an apostrophe before it."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell

    file = io.StringIO()
    csv.writer(file).writerows(map(inert, row) for row in rows)
    return file.getvalue()


def _one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)
