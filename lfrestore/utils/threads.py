"""Thread pools. OpenCV, NumPy, h5py and PyTorch release the GIL, so no processes are needed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def for_each(
    work: Callable[[_Item], object], items: Iterable[_Item], done: Callable[[], object] = lambda: None
) -> None:
    """Call `work` on each item, in as many threads as PyTorch has. An error or Ctrl-C cancels those not begun."""
    pool = ThreadPoolExecutor(torch.get_num_threads())
    try:
        for _ in pool.map(work, items):
            done()
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead(read: Callable[[_Item], _Result], items: Sequence[_Item]) -> Iterator[tuple[_Item, Future[_Result]]]:
    """Yield each item with the future of `read(item)`, while a thread reads the next one."""
    with ThreadPoolExecutor(1) as pool:
        coming = [pool.submit(read, item) for item in items[:1]]
        for index, item in enumerate(items):
            coming += [pool.submit(read, later) for later in items[index + 1 : index + 2]]
            yield item, coming.pop(0)
