"""A check's child process in which the warping kernel has a fault: `python faulty_kernel.py FAULT REQUEST`."""

import itertools
import os
import signal
import sys
import threading

import torch

from lfrestore.ops.kernels import warp
from lfrestore.ops.selfcheck import compare


def break_kernel(fault, set_attribute=setattr):
    """Give the kernel a `fault`, and a clock by which it is twice as fast as its definition unless it is "slow"."""
    launch, times = warp._launch, itertools.cycle([4.0 if fault == "slow" else 1.0, 2.0])

    def faulty(x, disparity, buffers, *flags):
        launch(x, disparity, buffers, *flags)
        out, _, grad_x, _ = buffers
        if fault == "wrong" and out is not None:
            out *= 1.01
        elif fault == "wrong gradient" and grad_x is not None:
            grad_x *= 1.01
        elif fault == "wrong on strides" and out is not None and not x.is_contiguous():
            out.zero_()
        elif fault == "one NaN" and out is not None:
            out.view(-1)[-1] = torch.nan
        elif fault == "crashes":
            os.kill(os.getpid(), signal.SIGKILL)
        elif fault == "hangs":
            threading.Event().wait()
        elif fault == "does not compile":
            raise RuntimeError("ptxas failed")
        elif fault == "finds no memory":
            raise torch.OutOfMemoryError("CUDA out of memory")

    set_attribute(warp, "_launch", faulty)
    set_attribute(compare, "seconds", lambda *_: next(times))


if __name__ == "__main__":
    break_kernel(sys.argv[1])
    compare.main()
