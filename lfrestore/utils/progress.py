"""Progress bars, which appear only once the work has taken two seconds."""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# In a notebook without widgets, tqdm complains before it falls back on text.
with warnings.catch_warnings(action="ignore"):
    from tqdm.auto import tqdm

_QUIET_SECONDS = 2.0
_SECONDS_BETWEEN_LOGGED_BARS = 10.0

_open_bars: list[object] = []


@contextmanager
def progress_bar(label: str, total: float, **options: Any) -> Iterator[tqdm]:
    """Yield a tqdm bar that appears, and keeps its clock running, even during one long step."""
    finished = threading.Event()
    if options.get("disable"):
        yield tqdm(disable=True)
        return
    if not sys.stderr.isatty() and "ipykernel" not in sys.modules:
        # A log file keeps every redrawing, so it gets few, and only of the outermost bar.
        options |= {"mininterval": _SECONDS_BETWEEN_LOGGED_BARS, "disable": bool(_open_bars)}

    def tick() -> None:
        while not finished.wait(_QUIET_SECONDS / 4):
            bar.update(0)

    with tqdm(desc=label, total=total, delay=_QUIET_SECONDS, leave=False, miniters=0, smoothing=0, **options) as bar:
        ticker = threading.Thread(target=tick, daemon=True)
        ticker.start()
        _open_bars.append(finished)
        try:
            yield bar
        finally:
            _open_bars.remove(finished)
            finished.set()
            ticker.join()
