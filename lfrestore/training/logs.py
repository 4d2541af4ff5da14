"""A run's logs: `log.csv` and TensorBoard's curves."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path

from torch import Tensor

from ..utils.paths import atomic_file

_COLUMNS = ["step", "seconds", "learning_rate", "loss"]


class Logs:
    """Append to both logs, after dropping the steps past `steps`, which a killed run logged and will take again."""

    def __init__(self, table: Path, curves: Path, steps: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self._path = table
        header, *rows = self._read() or [[]]
        self._columns = header if header[: len(_COLUMNS)] == _COLUMNS else list(_COLUMNS)
        self._rewrite([row for row in rows if row and row[0].isdecimal() and int(row[0]) <= steps])
        self._curves = SummaryWriter(curves, purge_step=steps + 1, flush_secs=20)

    def step(self, step: int, seconds: float, learning_rate: float, loss: float, terms: Mapping[str, float]) -> None:
        """Log one step. Each of the loss's named `terms` has its own column and curve."""
        losses = {"loss": loss} | {f"loss/{' '.join(name.split())}": value for name, value in terms.items()}
        if new := [name for name in losses if name not in self._columns]:
            self._file.close()
            self._columns += new
            self._rewrite(self._read()[1:])
        row = {"step": step, "seconds": f"{seconds:.2f}", "learning_rate": f"{learning_rate:.3g}"}
        csv.DictWriter(self._file, self._columns).writerow(row | {name: f"{x:.6g}" for name, x in losses.items()})
        for name, value in (losses | {"learning_rate": learning_rate}).items():
            self._curves.add_scalar(f"training/{name}", value, step)

    def validation(self, step: int, scores: dict[str, float], picture: Tensor) -> None:
        """Log one validation's scores and picture."""
        for name, value in scores.items():
            self._curves.add_scalar(f"validation/{name}", value, step)
        self._curves.add_image("validation/centre view", picture, step)

    def close(self) -> None:
        """Flush and close both logs."""
        self._file.close()
        self._curves.close()

    def _read(self) -> list[list[str]]:
        text = self._path.read_text("utf-8", "replace") if self._path.exists() else ""
        # A kill may have cut the last line short.
        return list(csv.reader(io.StringIO(text[: text.rfind("\n") + 1].replace("\0", ""))))

    def _rewrite(self, rows: list[list[str]]) -> None:
        with (
            atomic_file(self._path, overwrite=True) as temporary,
            temporary.open("w", newline="", encoding="utf-8") as file,
        ):
            csv.writer(file).writerows([self._columns, *(row + [""] * (len(self._columns) - len(row)) for row in rows)])
        self._file = self._path.open("a", newline="", buffering=1, encoding="utf-8")
