import inspect
from dataclasses import fields
from pathlib import Path

import pytest

import lfrestore as lfr
from lfrestore.models import geodiff
from lfrestore.training import Recipe


def exported(package):
    """Yield the public callables of a package, and of the packages that it exports."""
    for name in package.__all__:
        value = getattr(package, name)
        if inspect.ismodule(value):
            yield from exported(value)
        elif callable(value) and value.__module__.startswith("lfrestore"):
            yield f"{package.__name__}.{name}", value


def undocumented(name, value):
    # A dataclass or a named tuple without a docstring is given its signature as one.
    if not value.__doc__ or value.__doc__.startswith(f"{value.__name__}("):
        yield name
    for key, member in vars(value).items() if inspect.isclass(value) else ():
        is_method = inspect.isroutine(member) or isinstance(member, property)
        # A module's own docstring describes its `forward`, and a method that overrides another has that one's.
        if is_method and not key.startswith("_") and key != "forward" and not inspect.getdoc(getattr(value, key)):
            yield f"{name}.{key}"


@pytest.mark.parametrize("package", [lfr, geodiff])
def test_every_public_callable_has_a_docstring(package):
    assert [missing for name, value in exported(package) for missing in undocumented(name, value)] == []


def test_a_missing_docstring_is_noticed():
    class Bare:
        def method(self): ...

        @property
        def size(self): ...

    assert list(undocumented("Bare", Bare)) == ["Bare", "Bare.method", "Bare.size"]


def test_the_manual_lists_every_recipe_key():
    page = (Path(__file__).parents[1] / "docs/training.md").read_text("utf-8")
    assert [field.name for field in fields(Recipe) if f"`{field.name}`" not in page] == []
