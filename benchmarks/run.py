"""Check and time everything that this machine can run, beside its rivals: `python -m benchmarks.run`."""

import argparse
import json
import platform
import re
import tempfile
import traceback
from importlib.metadata import version
from pathlib import Path

import torch

from lfrestore.utils.devices import choose_device
from lfrestore.utils.memory import is_out_of_memory

from .report import duration
from .speed import all_cases
from .speed.timing import Machine, measure


def processor() -> str:
    listing = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else None
    return f"{named[1] if named else platform.processor()} ({torch.backends.cpu.get_cpu_capability()})"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the cases whose section or name matches this pattern")
    parser.add_argument("--without", help="leave out the contenders whose name matches this pattern")
    parser.add_argument("--seconds", type=float, help="how long to repeat each contender for")
    parser.add_argument("--device")
    parser.add_argument("--basiclfsr", type=Path, help="a checkout of BasicLFSR, whose models are then timed too")
    parser.add_argument("--no-compile", action="store_true", help="leave out the compiled rivals, which take minutes")
    parser.add_argument("--small", action="store_true", help="tiny inputs, to see that it all runs")
    parser.add_argument("--json", type=Path, help="add the results to this file")
    options = parser.parse_args(arguments)
    device = choose_device(options.device)
    if device.type == "cuda":
        torch.cuda.set_device(device)  # For the clock and the memory counters.
    setting = {
        "device": device.type,
        "hardware": torch.cuda.get_device_name(device) if device.type == "cuda" else processor(),
        "threads": torch.get_num_threads(),
        "small": options.small,
        "versions": {name: version(name) for name in ("torch", "numpy")},
    }
    report = setting | {"rows": {}}
    if options.json and options.json.exists():
        report = json.loads(options.json.read_text())
        if any(report.get(key) != value for key, value in setting.items()):
            raise SystemExit(f"{options.json} holds results from another machine or other versions; name a new file")
    print(setting)
    failed = []
    # The rivals get cuDNN's best algorithm.
    with tempfile.TemporaryDirectory() as scratch, torch.backends.cudnn.flags(enabled=True, benchmark=True):
        machine = Machine(
            device,
            Path(scratch),
            not options.no_compile,
            options.small,
            options.basiclfsr,
            options.without,
            options.seconds,
        )
        for section, cases in all_cases(machine).items():
            for case in (case for case in cases if re.search(options.only, f"{section}: {case.name}")):
                try:
                    row = report["rows"][case.name] = measure(case, machine)
                except Exception as error:  # One case must not cost the others their results.
                    if is_out_of_memory(error):
                        print(f"{case.name}: too large for this machine")
                    else:
                        traceback.print_exc()
                        failed.append(case.name)
                    continue
                times = (
                    f"{name} {duration(time)} in {row['peak_mb'][name]} MB" for name, time in row["seconds"].items()
                )
                print(f"{case.name}: {'; '.join(times)}", flush=True)
                if options.json:
                    options.json.write_text(json.dumps(report, indent=1, ensure_ascii=False) + "\n", "utf-8")
    if failed:
        raise SystemExit(f"failed: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
