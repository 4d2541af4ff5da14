"""The default backend: a kernel is used only where its check finds it right and faster."""

import json
import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.profiler import ProfilerActivity, profile

from lfrestore import ops
from lfrestore.cli import main
from lfrestore.ops import dispatch
from lfrestore.ops.selfcheck import cache, compare, results
from lfrestore.ops.selfcheck.results import Check, CheckResult
from lfrestore.ops.selfcheck.workloads import WORKLOADS, Setting, relative_error
from lfrestore.utils.tf32 import exact_float32

pytest.importorskip("triton")
from faulty_kernel import break_kernel

DEVICE = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
WARP = Check.now("warp_to_center", DEVICE, torch.float32)
FAST = CheckResult(True, 1e-7, (2.0, 2.0), (2.0, 2.0), 1000)


@pytest.fixture(autouse=True)
def _new_machine(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(dispatch, "_CHECKED_DEVICES", (DEVICE.type,))
    monkeypatch.setattr(results, "_known", {})
    torch.compiler.reset()


@pytest.fixture
def checks(monkeypatch):
    """The checks that are made. Each finds its kernel right and fast, with no child process."""
    made = []
    monkeypatch.setattr(results, "_checked_in_a_child", lambda check: made.append(check) or FAST)
    return made


def child_with(fault, monkeypatch):
    monkeypatch.setattr(results, "_CHILD", [str(Path(__file__).with_name("faulty_kernel.py")), fault])


def operands(width=5):
    return torch.rand(1, 2, 3, 2, 4, width, device=DEVICE), torch.rand(1, 4, width, device=DEVICE)


def kernel_runs(op, *inputs):
    with profile(activities=[ProfilerActivity.CPU]) as profiler:
        op(*inputs)
    return any(event.name.startswith("lfrestore::") for event in profiler.events())


def assert_definition_is_used():
    inputs = operands()
    with ops.backend("torch"):
        expected = ops.warp_to_center(*inputs)
    assert torch.equal(ops.warp_to_center(*inputs), expected)
    assert not kernel_runs(ops.warp_to_center, *inputs)


def test_a_right_and_fast_kernel_is_used(monkeypatch):
    child_with("none", monkeypatch)
    assert kernel_runs(ops.warp_to_center, *operands())
    assert 0 < results.result_of(WARP).error < 1e-5


@pytest.mark.parametrize(("fault", "words"), [("wrong", "off by 0.01"), ("crashes", "crashed"), ("hangs", "finish")])
def test_a_failing_kernel_is_passed_over_and_reported_once(fault, words, monkeypatch):
    child_with(fault, monkeypatch)
    if fault == "hangs":
        monkeypatch.setattr(results, "TIME_LIMIT", 6)
    with pytest.warns(UserWarning, match=f"warp_to_center kernel failed.*{words}") as said:
        assert_definition_is_used()
    assert sum("kernel failed" in str(warning.message) for warning in said) == 1
    results._known.clear()
    monkeypatch.delattr(results, "_checked_in_a_child")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*kernel failed")
        assert_definition_is_used()


@pytest.mark.parametrize(
    ("fault", "correct"),
    [
        ("slow", True),
        ("wrong gradient", False),
        ("wrong on strides", False),
        ("one NaN", False),
        ("does not compile", False),
        ("finds no memory", None),
    ],
)
@pytest.mark.filterwarnings("ignore:.*kernel failed")
def test_other_faults_are_passed_over(fault, correct, monkeypatch):
    with monkeypatch.context() as patch:
        break_kernel(fault, patch.setattr)
        result = CheckResult.from_json(compare.run_check(WARP).to_json())
    assert result.correct is correct
    monkeypatch.setattr(results, "_checked_in_a_child", lambda _: result)
    assert_definition_is_used()
    assert bool(cache.read(DEVICE, WARP.label)) == (correct is not None)  # A full GPU may be free next time.


def test_size_and_gradients_decide_apart():
    results._known[WARP] = CheckResult(True, 0.0, (1.0, 3.0), (2.0, 1.05), middle=1000)
    with torch.no_grad():
        assert [kernel_runs(ops.warp_to_center, *operands(width)) for width in (5, 50)] == [False, True]
    assert not kernel_runs(ops.warp_to_center, *operands(50))
    with ops.backend("triton"):
        assert kernel_runs(ops.warp_to_center, *operands())


def test_the_cache_spares_later_processes_the_check(checks, monkeypatch):
    for dtype in (torch.float32, torch.float16, torch.float32):
        results._known.clear()
        assert kernel_runs(ops.warp_to_center, *(x.to(dtype) for x in operands()))
    assert [check.dtype for check in checks] == [torch.float32, torch.float16]
    monkeypatch.setattr(torch, "__version__", "99")
    monkeypatch.setattr(cache, "fingerprint", cache.fingerprint.__wrapped__)
    assert results._cached(WARP) is None


@pytest.mark.parametrize(
    "damage",
    [b"", b"\xff\x00", b"[]", b"null", FAST.to_json()[:40].encode(), FAST.to_json().replace("true", '"no"').encode()],
)
def test_a_damaged_cache_is_renewed(damage, checks):
    results.renew(WARP)
    next(cache.folder().rglob("*.json")).write_bytes(damage)
    assert results.result_of(WARP) == results._cached(WARP) == FAST
    assert len(checks) == 2


def test_a_cache_that_cannot_be_written_costs_one_check_a_process(checks, tmp_path):
    (tmp_path / "lfrestore").write_text("a file where the folder should be")
    assert all(kernel_runs(ops.warp_to_center, *operands()) for _ in range(2))
    assert checks == [WARP]


def test_of_those_who_start_together_one_makes_the_check(checks):
    with ThreadPoolExecutor(4) as pool:  # Below the lock between threads, so only the lock file holds them.
        assert set(pool.map(results._first_result, [WARP] * 8)) == {FAST}
    assert checks == [WARP]


def test_ranks_follow_the_first_unless_their_own_kernel_is_wrong():
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        own = [FAST, CheckResult(True, 0.0, (0.5, 0.5), (0.5, 0.5)), CheckResult(False)]
        assert [results._shared_by_ranks(WARP, result) for result in own] == [FAST, FAST, CheckResult(False)]
    finally:
        torch.distributed.destroy_process_group()


def test_the_choice_breaks_no_graph(checks):
    results._known[WARP._replace(name="occlusion_maps")] = CheckResult(False)
    graphs = []

    def both(x, disparity):
        return ops.warp_to_center(x, disparity) * ops.occlusion_maps(x, disparity)

    compiled = torch.compile(both, fullgraph=True, backend=lambda graph, _: graphs.append(graph.code) or graph)
    for width in (5, 6, 7):
        inputs = operands(width)
        torch.testing.assert_close(compiled(*inputs), both(*inputs))
    assert checks == [WARP]
    assert [code.count("ops.lfrestore.warp") for code in graphs] == [1, 1]


@pytest.mark.parametrize("backend", ["auto", "triton"])
def test_export_and_function_transforms_take_the_definitions(backend, checks):
    layer, (x, _) = ops.PlaneConv(2, 2, "uh", bias=False).to(DEVICE), operands()
    with ops.backend(backend):
        programs = [torch.export.export(layer, (x,), strict=strict) for strict in (False, True)]
        mapped = torch.func.vmap(layer)(x[None])[0]
        pushed = torch.func.jvp(layer, (x,), (x,))[1]
        with torch.autograd.forward_ad.dual_level():
            dual = torch.autograd.forward_ad.unpack_dual(layer(torch.autograd.forward_ad.make_dual(x, x))).tangent
    assert not checks
    assert all("ops.lfrestore" not in program.graph_module.code for program in programs)
    with ops.backend("torch"):
        for result in (mapped, pushed, dual, *(program.module()(x) for program in programs)):
            torch.testing.assert_close(result, layer(x))


@pytest.mark.parametrize("name", WORKLOADS)
def test_double_backward_is_the_definitions(name):
    workload = WORKLOADS[name](Setting(DEVICE, torch.float32, grid=(1, 2), channels=4, view=(1, 2)))

    def penalty_gradients(backend):
        leaves = [x.clone().requires_grad_() for x in workload.inputs]
        # Only attention's plainest code has a second derivative.
        with ops.backend(backend), exact_float32(DEVICE), sdpa_kernel(SDPBackend.MATH):
            y = workload.op(*leaves)
            slopes = torch.autograd.grad(y.square().sum(), leaves, create_graph=True)
            return torch.autograd.grad(sum(slope.square().sum() for slope in slopes), leaves)

    assert relative_error(penalty_gradients("triton"), penalty_gradients("torch")) < 1e-3


def test_a_kernels_output_can_be_changed_in_place():
    x, disparity = operands()
    with ops.backend("triton"):
        ops.warp_to_center(x.requires_grad_(), 0 * disparity).mul_(2).sum().backward()
    torch.testing.assert_close(x.grad, torch.full_like(x, 2))


def test_a_script_with_no_main_guard_runs_once(tmp_path):
    (tmp_path / "script.py").write_text(f"""
import torch
from lfrestore.ops.selfcheck.results import Check, result_of
open("runs", "a").write("once")
print(result_of(Check("occlusion_maps", torch.device("{DEVICE}"), torch.float16)).correct)
""")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, env=environment).strip() == b"True"
    assert (tmp_path / "runs").read_text() == "once"


def test_doctor_reports_every_kernel_and_renews_the_cache(monkeypatch, tmp_path, capsys):
    def judged(check):
        return CheckResult(False, 0.5, problem="its values are off") if check.name == "reconstruct" else FAST

    monkeypatch.setattr(results, "_checked_in_a_child", judged)
    cache.write(DEVICE, "stale", FAST.to_json())
    with pytest.raises(SystemExit, match="0"):
        main(["doctor", "--json", str(tmp_path / "report.json")])
    report, printed = json.loads((tmp_path / "report.json").read_text()), capsys.readouterr().out
    assert (report["version"], report["device"]) == (1, str(DEVICE))
    found = {row["name"]: (row["correct"], row["speedup"], row["used"]) for row in report["kernels"]}
    assert found == dict.fromkeys(WORKLOADS, (True, 2.0, DEVICE.type == "cuda")) | {"reconstruct": (False, None, False)}
    assert all(words in printed for words in [*WORKLOADS, torch.__version__.split("+")[0], "FAILED", "precision"])
    assert len(list(cache.folder().rglob("*.json"))) == len(WORKLOADS)
