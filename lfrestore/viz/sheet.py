"""A Matplotlib figure on which pictures are placed by the inch, so that they line up and no pixel is resampled."""

import io
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.mathtext import MathTextParser
from torch import Tensor

from ..utils.latex import LaTeX
from .images import as_pixels

_DPI, _FONT = 150, 8


class Sheet(Figure):
    """A figure that needs no pyplot, and shows itself in a notebook. `savefig` writes it as PNG, PDF or SVG."""

    def __init__(self, width: float, height: float) -> None:
        super().__init__((width, height), _DPI)

    def place(self, left: float, top: float, width: float, height: float) -> Axes:
        """Add axes at a position in inches from the top left."""
        across, down = self.get_size_inches()
        return self.add_axes((left / across, 1 - (top + height) / down, width / across, height / down))

    def picture(self, image: Tensor, *box: float, title: str = "", **colors: Any) -> Axes:
        """Draw a (C, H, W) image, or an (H, W) map with `imshow`'s `colors`, at (left, top, width, height)."""
        axes = self.place(*box)
        values = as_pixels(image) if image.ndim == 3 else image.float().numpy(force=True)
        enlarged = box[2] * _DPI >= image.shape[-1] and box[3] * _DPI >= image.shape[-2]
        axes.imshow(values, aspect="auto", interpolation="none" if enlarged else "antialiased", **colors)
        axes.set(xticks=[], yticks=[], autoscale_on=False)
        axes.spines[:].set_visible(False)
        axes.set_title(title, fontsize=_FONT, pad=3, parse_math=_is_formula(title))
        return axes

    def note(self, text: str, left: float, top: float, **options: Any) -> None:
        """Write text that is centred on a position in inches."""
        across, down = self.get_size_inches()
        style: dict[str, Any] = {"fontsize": _FONT, "ha": "center", "va": "center", "parse_math": False} | options
        self.text(left / across, 1 - top / down, text, **style)

    def scale(self, of: AxesImage, label: str, left: float, top: float, height: float, **options: Any) -> None:
        """Draw a vertical colour bar, which takes 0.6 inches with its label."""
        bar = self.colorbar(of, self.place(left, top, 0.08, height), **options)
        bar.ax.tick_params(labelsize=_FONT - 1, length=2, pad=1.5)
        bar.set_label(label, fontsize=_FONT - 1, labelpad=2)

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):  # Publishers refuse the default, Type 3 fonts.
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(file := io.BytesIO(), format="png")
        return file.getvalue()


def _is_formula(text: str) -> bool:
    """Tell whether the user marked `text` as LaTeX, and Matplotlib can typeset it."""
    if not isinstance(text, LaTeX):
        return False
    try:
        for line in text.splitlines():
            MathTextParser("path").parse(line)
    except ValueError:
        return False
    return True
