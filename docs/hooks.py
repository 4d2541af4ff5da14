"""MkDocs hooks, which add the README, the files that pages link to, and an API reference to the manual."""

import importlib
import inspect
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parent.parent
# Public, but not reached through `lfrestore.__all__`.
OTHER_NAMES = {"lfrestore.checkpoints": ["foreign_state"], "lfrestore.weights": ["read_record"]}


def public_names(package: str = "lfrestore") -> dict[str, list[str]]:
    """Map `package`, and each package that it exports, to the other names in its `__all__`."""
    module = importlib.import_module(package)
    found: dict[str, list[str]] = {package: []}
    for name in module.__all__:
        if inspect.ismodule(getattr(module, name)):
            found |= public_names(f"{package}.{name}")
        else:
            found[package].append(name)
    return found


def on_config(config: MkDocsConfig) -> None:
    packages = public_names() | public_names("lfrestore.models.geodiff") | OTHER_NAMES
    config.extra["packages"] = packages = dict(sorted(packages.items()))
    config.nav.append({"API reference": [f"reference/{package}.md" for package in packages]})


def on_files(files: Files, config: MkDocsConfig) -> None:
    readme = re.sub(r'(\]\(|src=")docs/', r"\1", (ROOT / "README.md").read_text("utf-8"))
    files.append(File.generated(config, "index.md", content=readme))
    changelog = (ROOT / "CHANGELOG.md").read_text("utf-8").replace("](docs/", "](")
    files.append(File.generated(config, "CHANGELOG.md", content=changelog))
    for path in [ROOT / "LICENSE", *ROOT.glob("examples/*.*"), *ROOT.glob("examples/*/*.py")]:
        files.append(File.generated(config, path.relative_to(ROOT).as_posix(), abs_src_path=str(path)))
    # One entry for each name, so that a name which mkdocstrings cannot find fails the build.
    for package, names in config.extra["packages"].items():
        parts = [f"# {package}", inspect.getdoc(importlib.import_module(package))]
        parts += [f"::: {package}.{name}" for name in names]
        files.append(File.generated(config, f"reference/{package}.md", content="\n\n".join(parts)))


def on_page_markdown(markdown: str, **_: object) -> str:
    """Point links at the site's copy of the examples, where a folder has no page."""
    return markdown.replace("../examples/plugin)", "../examples/plugin/view_average.py)").replace("](../", "](")
