"""Text in LaTeX: escaped, unless the user has marked it as source."""

import re
import unicodedata

_ESCAPES = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "-": "-{}"}
_ESCAPES |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
# pdfLaTeX stops at a Greek letter in text.
_ESCAPES |= {
    letter: rf"\ensuremath{{\{name.capitalize() if letter.isupper() else name}}}"
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
    for name in [unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")]
}
_SPECIAL = re.compile(f"-(?=-)|[&%$#_{{}}{re.escape(''.join(_ESCAPES.keys() - {'-'}))}]")


class LaTeX(str):
    r"""Mark a label or a caption as LaTeX source, so that a LaTeX table takes it as it is.

    Other formats show the source as text, and a figure typesets what lies between dollar signs.

    Example:
        >>> to_latex(LaTeX(r"$\ell_1$")), to_latex("l_1")
        ('$\\ell_1$', 'l\\_1')
    """

    __slots__ = ()


def to_latex(text: str) -> str:
    """Return the source that typesets `text` on one line."""
    if isinstance(text, LaTeX):
        return str(text)
    return _SPECIAL.sub(lambda match: _ESCAPES.get(match[0], f"\\{match[0]}"), one_line(text))


def one_line(text: str) -> str:
    """Replace line breaks and other control characters with spaces."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
