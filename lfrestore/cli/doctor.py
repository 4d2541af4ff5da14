"""`lfrestore doctor`."""

import json
import platform
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from .options import Device, Precision

if TYPE_CHECKING:
    import torch

    from ..ops.selfcheck.results import CheckResult

_LIBRARIES = "torch", "triton", "numpy", "diffusers", "timm", "kornia", "h5py", "opencv-python-headless"
_SAMPLE_MODEL = "oht_t"


def doctor(
    json_file: Annotated[Path | None, Option("--json", metavar="FILE", help="Also write the report here.")] = None,
    kernel: Annotated[list[str] | None, Option(metavar="NAME", help="Check only this kernel; may be repeated.")] = None,
    device: Device = None,
    precision: Precision = None,
) -> None:
    """Describe this machine, and check and time each kernel on it.

    The results replace those in the cache. With TRITON_INTERPRET=1, the kernels are checked on the CPU.

    Example: lfrestore doctor --json report.json
    """
    import torch

    from .. import create_model
    from ..ops.dispatch import INTERPRETED, obstacle
    from ..ops.selfcheck import cache, results
    from ..ops.selfcheck.workloads import WORKLOADS
    from ..registry.precision import precision_for
    from ..utils.devices import choose_device, choose_precision
    from ..utils.paths import as_path, atomic_file, check_writable
    from ..utils.suggest import unknown_name

    for name in kernel or ():
        if name not in WORKLOADS:
            raise unknown_name("kernel", name, WORKLOADS)
    if json_file is not None:
        check_writable(as_path(json_file), overwrite=True)
    chosen = choose_device(device or ("cpu" if INTERPRETED else None))
    default = precision_for(create_model(_SAMPLE_MODEL, pretrained=True), None, chosen)
    checked = choose_precision(precision, chosen, "fp32" if INTERPRETED else default)
    dtype = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}[checked]
    report = {"version": 1, "device": str(chosen), **_machine(chosen), "default_precision": default}
    print(", ".join(f"{name} {version}" for name, version in report["versions"].items()))
    print(f"System: {report['system']}\nDevice: {chosen}, {report['hardware']}")
    print(f"Default precision: {default}, for {_SAMPLE_MODEL}")

    reason = obstacle(chosen, dtype)
    print(f"Kernels in {checked}{', interpreted' * INTERPRETED}" + (f", not checked: {reason}" if reason else ":"))
    if not (reason or kernel):
        cache.clear(chosen)  # Results in other types are made again when they are needed.
    rows = []
    for name in kernel or WORKLOADS:
        check = results.Check(name, chosen, dtype)
        result = results.CheckResult(None, problem=reason) if reason else results.renew(check)
        rows.append(_row(name, result, usable=not INTERPRETED))
        if not reason:
            print(f"  {name:<24}{_summary(rows[-1])}", flush=True)
    if json_file is not None:
        with atomic_file(as_path(json_file), overwrite=True) as path:
            path.write_text(json.dumps(report | {"precision": checked, "kernels": rows}, indent=1) + "\n")


def _machine(device: "torch.device") -> dict[str, Any]:
    from importlib.metadata import distributions

    import torch

    from .. import __version__
    from ..ops.selfcheck.cache import driver

    versions = {"lfrestore": __version__, "Python": platform.python_version()}
    versions |= {name: next((found.version for found in distributions(name=name)), "absent") for name in _LIBRARIES}
    hardware = f"{platform.machine()}, {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads"
    if device.type == "cuda":
        gpu = torch.cuda.get_device_properties(device)
        hardware = f"{gpu.name}, compute capability {gpu.major}.{gpu.minor}, {gpu.total_memory / 2**30:.0f} GiB"
        versions |= {"CUDA": str(torch.version.cuda), "cuDNN": str(torch.backends.cudnn.version()), "driver": driver()}
    return {"hardware": hardware, "system": platform.platform(), "versions": versions}


def _row(name: str, result: "CheckResult", usable: bool) -> dict[str, Any]:
    row: dict[str, Any] = {"name": name, "correct": result.correct, "error": result.error, "problem": result.problem}
    row |= {"speedup": result.inference[1] if result.correct else None, "used": False}
    for mode, speedups in (("inference", result.inference), ("training", result.training)) if result.correct else ():
        least = result.least_size(mode == "training") if usable else None
        row[mode] = {"small": speedups[0], "large": speedups[1], "used_from_values": least}
        row["used"] |= least is not None
    return row


def _summary(row: dict[str, Any]) -> str:
    if not row["correct"]:
        return f"{'not checked' if row['correct'] is None else 'FAILED'}, not used: {row['problem']}"
    parts = [f"correct, error {row['error']:.1e}"]
    for mode in ("inference", "training"):
        small, large, least = row[mode].values()
        use = "not used" if least is None else "used when large" if least else "used"
        parts.append(f"{mode} {small:.2g}x small, {large:.2g}x large, {use}")
    return "; ".join(parts)
