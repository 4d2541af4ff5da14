"""Models that users name by a Python file: `my_net.py:name`, or a BasicLFSR model file or package."""

import hashlib
import importlib.util
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType

from ..registry.models import builders, register_model
from ..utils.paths import as_path
from ..utils.suggest import unknown_name
from .basiclfsr.adapter import BasicLFSRAdapter, errors_of

# What BasicLFSR's checkouts call their own modules. Each checkout has others, and so may the user's program.
_CHECKOUT_MODULES = ("option", "utils", "model", "common")
_PACKAGES = {"skimage": "scikit-image"} | {name: name for name in ("lpips", "matplotlib", "openpyxl", "xlwt")}


def is_model_file(name: str) -> bool:
    """Tell whether `name` refers to Python code on disk, and not to a registered model."""
    return name.endswith(".py") or ".py:" in name or "/" in name or os.sep in name or Path(name, "__init__.py").exists()


def register_file(text: str) -> str:
    """Run the file, and return the name under which its model is registered."""
    stem, colon, wanted = text.rpartition(".py:")
    path = as_path(f"{stem}.py" if colon else text).absolute()
    path = path.parent if path.name == "__init__.py" else path
    if not (path / "__init__.py" if path.is_dir() else path).is_file() or not (path.is_dir() or path.suffix == ".py"):
        raise FileNotFoundError(f"no Python file or package at {path}")
    before = builders()
    with _inside_checkout(path):
        module = _run(path)
    registered = [name for name, build in builders().items() if before.get(name) is not build]
    if not colon and hasattr(module, "get_model"):
        return _register_basiclfsr(path)
    if not colon and len(registered) != 1:
        choices = (
            f"add one of {', '.join(f':{name}' for name in registered)}" if registered else "add :NAME for a class"
        )
        raise ValueError(f"{path} has no get_model(args), as BasicLFSR's models do; {choices}")
    if not colon or wanted in registered:
        return wanted if colon else registered[0]
    build = getattr(module, wanted, None)
    if not callable(build):
        own = [name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        raise unknown_name(f"{path.name} model", wanted, [*registered, *own])
    known = [name for name in registered if builders()[name] is build]
    if not known:
        register_model(wanted, "super_resolution")(build)
    return known[0] if known else wanted


def _register_basiclfsr(path: Path) -> str:
    def build(scale: int = 4, grid: tuple[int, int] = (5, 5)) -> BasicLFSRAdapter:
        if grid[0] != grid[1]:
            raise ValueError(f"BasicLFSR's models take square grids, got {grid[0]}x{grid[1]}")
        with _inside_checkout(path) as root:
            # Models read their settings from the checkout's options, some as early as on import.
            args = getattr(importlib.import_module("option"), "args", None) if root else None
            args = args or Namespace(task="SR")
            args.angRes = args.angRes_in = args.angRes_out = grid[0]
            args.scale_factor, args.model_name = scale, path.stem
            return BasicLFSRAdapter(_run(path), args, path)

    name = f"basiclfsr:{path.stem}"
    build.checkpoint_format = BasicLFSRAdapter.checkpoint_format  # type: ignore[attr-defined]
    register_model(name, "super_resolution")(build)
    return name


def _run(path: Path) -> ModuleType:
    """Import afresh, from a package that stands for its folder, so that edits count and relative imports work."""
    package = f"lfrestore_user_{hashlib.sha256(os.fsencode(path)).hexdigest()[:12]}"
    _take_modules((package,))
    sys.modules[package] = module_from_spec(ModuleSpec(package, None, is_package=True))
    sys.modules[package].__path__.append(str(path.parent))
    name = f"{package}.{path.stem.replace('.', '_')}"
    spec = importlib.util.spec_from_file_location(name, path / "__init__.py" if path.is_dir() else path)
    assert spec is not None and spec.loader is not None
    sys.modules[name] = module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@contextmanager
def _inside_checkout(path: Path) -> Iterator[Path | None]:
    """Import as a script run in the file's checkout would, with no arguments, and leave no trace of that."""
    root = next((folder for folder in path.parents[:3] if (folder / "option.py").is_file()), None)
    own = _CHECKOUT_MODULES if root else ()
    saved = sys.argv, sys.path[:], sys.dont_write_bytecode, _take_modules(own)
    sys.argv, sys.dont_write_bytecode = [str(path)], True
    homes, loaded = [folder for folder in (root, path.parent) if folder], set(sys.modules)
    sys.path[:0] = map(str, homes)
    importlib.invalidate_caches()
    try:
        with errors_of(path):
            try:
                yield root
            except ModuleNotFoundError as error:
                missing = (error.name or "").partition(".")[0]
                advice = "install it, or leave the file in the checkout that has it"
                if missing in _PACKAGES:
                    advice = f"pip install {_PACKAGES[missing]}"
                raise ValueError(f"{path} imports {error.name}, which is not there; {advice}") from error
    finally:
        # Helpers beside the file go too, or another file's helpers of the same names would never be read.
        fresh = [name for name in sys.modules.keys() - loaded if name.isidentifier()]
        _take_modules((*own, *(name for name in fresh if _lies_in(sys.modules[name], homes))))
        sys.argv, sys.path[:], sys.dont_write_bytecode = saved[:3]
        sys.modules.update(saved[3])


def _lies_in(module: ModuleType, homes: list[Path]) -> bool:
    places = list(getattr(module, "__path__", None) or [getattr(module, "__file__", None) or ""])
    return any(Path(place).parent in homes for place in places)


def _take_modules(packages: tuple[str, ...]) -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in packages}
