"""Progress bars, which appear only on work that turns out to be long."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm.auto import tqdm

_QUIET_SECONDS = 2.0


@contextmanager
def progress_bar(label: str, total: float, **options: Any) -> Iterator[tqdm]:
    """A bar that shows, and keeps its clock running, even while one long step is under way."""
    finished = threading.Event()

    def tick() -> None:
        while not finished.wait(_QUIET_SECONDS / 4):
            bar.update(0)

    with tqdm(desc=label, total=total, delay=_QUIET_SECONDS, leave=False, miniters=0, smoothing=0, **options) as bar:
        ticker = threading.Thread(target=tick, daemon=True)
        ticker.start()
        try:
            yield bar
        finally:
            finished.set()
            ticker.join()
