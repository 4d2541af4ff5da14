"""Precision, seeding and memory, on any device."""

import subprocess
import sys
import threading
from functools import partial
from types import SimpleNamespace

import pytest
import torch

from lfrestore.utils import memory
from lfrestore.utils.devices import autocast, seeded

# In a process of its own, since PyTorch cannot be put back to "never set".
SETTINGS_PROGRAM = """
import random, torch
from lfrestore.utils.devices import autocast
b = torch.backends
on = {"cuda": [b.cudnn.conv, b.cudnn.rnn, b.cuda.matmul], "cpu": [b.mkldnn.conv, b.mkldnn.rnn, b.mkldnn.matmul]}
settings = [b, b.cudnn, *on["cuda"], *on["cpu"]]

def state():
    found = [each.fp32_precision for each in settings]
    for read in (lambda: b.cudnn.allow_tf32, lambda: b.cuda.matmul.allow_tf32, torch.get_float32_matmul_precision):
        try:
            found.append(read())
        except RuntimeError:
            found.append("contradicted")
    return found

with autocast("fp32", torch.device("cuda")):
    assert b.cudnn.allow_tf32 is False
choose = random.Random(0).choice
changes = [
    lambda: setattr(choose(settings), "fp32_precision", choose(["tf32", "ieee", "none"])),
    lambda: setattr(choose(on["cpu"]), "fp32_precision", "bf16"),
    lambda: setattr(choose([b.cudnn, b.cuda.matmul]), "allow_tf32", choose([True, False])),
    lambda: torch.set_float32_matmul_precision(choose(["highest", "high", "medium"])),
]
for _ in range(1000):
    choose(changes)()
    before, kind = state(), choose([*on])
    with autocast("fp32", torch.device(kind)):
        assert {each.fp32_precision for each in on[kind]} <= {"ieee", "none"}, before
    assert state() == before, (before, state())
"""


def test_fp32_is_exact_under_any_settings_and_leaves_them_as_they_were():
    subprocess.run([sys.executable, "-W", "ignore", "-c", SETTINGS_PROGRAM], check=True)


def test_fp32_holds_until_the_last_thread_leaves(request):
    matmul = torch.backends.mkldnn.matmul
    request.addfinalizer(partial(setattr, matmul, "fp32_precision", matmul.fp32_precision))
    matmul.fp32_precision = "bf16"
    entered, leave = threading.Event(), threading.Event()

    def other():
        with autocast("fp32", memory.CPU):
            entered.set()
            leave.wait()

    thread = threading.Thread(target=other, daemon=True)
    with autocast("fp32", memory.CPU):
        thread.start()
        entered.wait()
    meanwhile = matmul.fp32_precision
    leave.set()
    thread.join()
    assert (meanwhile, matmul.fp32_precision) == ("ieee", "bf16")


def test_seeding_reaches_mps_and_is_undone(monkeypatch):
    generator = torch.Generator().manual_seed(1)
    monkeypatch.setattr(torch.mps, "_get_default_mps_generator", lambda: generator)
    monkeypatch.setattr(torch._C, "_has_mps", True)
    before = torch.get_rng_state()
    with seeded(7, torch.device("mps")):
        assert (generator.initial_seed(), torch.initial_seed()) == (7, 7)
    assert generator.initial_seed() == 1 and torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    "words",
    [
        "CUDA error: out of memory",
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "cusolver error: CUSOLVER_STATUS_ALLOC_FAILED",
        "cuFFT error: CUFFT_ALLOC_FAILED",
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "MPS backend out of memory (MPS allocated: 9 GB)",
        "Invalid buffer size: 20.25 GB",
        "std::bad_alloc",
    ],
)
def test_every_wording_of_out_of_memory(words):
    assert memory.is_out_of_memory(RuntimeError(words))
    assert not memory.is_out_of_memory(ValueError(words))


def test_the_cpus_own_out_of_memory_and_errors_that_are_not():
    with pytest.raises(RuntimeError) as caught:
        torch.empty(2**58)
    assert memory.is_out_of_memory(caught.value) and memory.is_out_of_memory(MemoryError())
    assert not memory.is_out_of_memory(RuntimeError("CUDA error: an illegal memory access was encountered"))


V1 = {"memory.limit_in_bytes": 1000, "memory.usage_in_bytes": 700, "memory.stat": "rss 600\ntotal_inactive_file 100"}
V2 = {"memory.max": 1000, "memory.current": 700, "memory.stat": "anon 600\ninactive_file 60\nactive_file 40"}


@pytest.mark.parametrize(
    ("membership", "groups", "expected"),
    [
        ("0::/", {"": V2}, 400),
        ("0::/job/step", {"job": V2, "job/step": V2 | {"memory.max": "max"}}, 400),
        ("0::/job/step", {"job": V2, "job/step": V2 | {"memory.max": 650}}, 50),
        ("0::/job", {"job": V2 | {"memory.max": 10**6}, "other": V2}, 5000),
        ("3:cpu:/\n2:memory:/docker/abc\n0::/", {"memory": V1}, 400),
        ("2:memory:/slurm", {"memory/slurm": V1}, 400),
        (None, {}, 5000),
    ],
)
def test_free_memory_is_within_a_containers_limit(tmp_path, monkeypatch, membership, groups, expected):
    for group, files in groups.items():
        (tmp_path / group).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (tmp_path / group / name).write_text(f"{content}\n")
    if membership:
        (tmp_path / "own").write_text(membership)
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: SimpleNamespace(available=5000))
    assert memory.available_bytes(memory.CPU) == expected
