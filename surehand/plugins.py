"""Resolves names to built-in components, or to a user's own code given as `module:name`."""

import importlib
import importlib.util
import inspect
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from surehand.errors import InputError, pick, unknown


def resolve(what: str, name: str, built_in: Mapping[str, Any]) -> Any:
    """Return the entry of `built_in` called `name`, or the attribute that `module:name` refers to.

    `what` names the kind of component in error messages, such as "gate".
    """
    if ":" not in name:
        return built_in[pick(what, name, built_in)]
    module_name, _, attribute = name.strip().partition(":")
    if not all(part.isidentifier() for part in module_name.split(".")):
        raise InputError(
            f"{name!r} is not a valid {what}. Give module:name (no path, no .py), or one of: {', '.join(built_in)}."
        )
    _add_cwd_to_path()
    try:
        module = importlib.import_module(module_name)
    except ImportError as error:
        raise InputError(
            f"Cannot import the {what} {name!r}: {error}. Run from the folder that holds the module, or install it."
        ) from None
    if not hasattr(module, attribute):
        raise unknown(f"{module_name} name", attribute, [key for key in vars(module) if not key.startswith("_")])
    return getattr(module, attribute)


def is_own(name: str) -> bool:
    """Whether `name` has the form `module:name`, and the module can be found."""
    module_name, colon, _ = name.strip().partition(":")
    if not colon or not all(part.isidentifier() for part in module_name.split(".")):
        return False
    _add_cwd_to_path()
    package = module_name.partition(".")[0]
    return package in sys.modules or importlib.util.find_spec(package) is not None


def own_part(what: str, part: Any, arguments: Sequence[str]) -> Any:
    """Validate and return a user's callable, which must accept `arguments`.

    `part` is the callable or its `module:name`. A class is instantiated once, and that instance is reused.
    """
    form = f"a function of ({', '.join(arguments)})"
    part = own_object(what, part, form)
    if not callable(part) or not accepts(part, arguments):
        raise InputError(f"{what} must be {form}, not {part!r}. See docs/api.md.")
    return part


def own_object(what: str, part: Any, form: str) -> Any:
    """Return `part`, or what its `module:name` refers to. A class gives its one instance. `form` says what is valid."""
    if isinstance(part, str):
        if not re.fullmatch(r"[\w.]+:\w+", part.strip()) or ".py:" in part:
            raise InputError(f"{what} must be {form}, or its name as module:name (no path, no .py), not {part!r}.")
        part = resolve(what, part, {})
    if isinstance(part, type):
        if not accepts(part, ()):
            raise InputError(f"The {what} class {part.__name__} needs arguments. Give an instance of it.")
        part = _instance(part)
    return part


@cache
def _instance(kind: Callable[[], Any]) -> Any:
    """The one instance of a class. It is cached so that a model is not loaded again for every episode."""
    return kind()


def accepts(function: Any, arguments: Sequence[str]) -> bool:
    """Whether `function` can be called with this many positional `arguments`."""
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        return False
    except ValueError:  # compiled functions may have no signature to inspect
        pass
    return True


def _add_cwd_to_path() -> None:
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # last, so that a stray file cannot shadow a library


def own_sources() -> dict[str, Path]:
    """The source files of the imported modules that are in the current folder, keyed by relative path."""
    here, found = Path.cwd(), {}
    for name in {name.partition(".")[0] for name in sys.modules} - {"surehand", "__main__"}:
        module = vars(sys.modules[name]) if isinstance(sys.modules.get(name), ModuleType) else {}
        if module.get("__file__") == str(here / f"{name}.py"):
            found[f"{name}.py"] = here / f"{name}.py"
        elif (here / name).is_dir() and str(here / name) in module.get("__path__", ()):
            found |= {path.relative_to(here).as_posix(): path for path in (here / name).rglob("*.py")}
    return dict(sorted(found.items()))
