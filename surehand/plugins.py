"""Names that stand for built-in parts, or for users' own as `module:name`."""

import importlib
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from surehand.errors import InputError, pick, unknown


def resolve(what: str, name: str, built_in: Mapping[str, Any]) -> Any:
    """The built-in part called `name`, or the attribute that `module:name` points to."""
    if ":" not in name:
        return built_in[pick(what, name, built_in)]
    module_name, _, attribute = name.strip().partition(":")
    if not all(part.isidentifier() for part in module_name.split(".")):
        raise InputError(
            f"{name!r} is no {what}. Give module:name (no path, no .py), or one of: {', '.join(built_in)}."
        )
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # last, so that a stray file cannot shadow a library
    try:
        module = importlib.import_module(module_name)
    except ImportError as error:
        raise InputError(
            f"Cannot import the {what} {name!r}: {error}. Run from the folder that holds the module, or install it."
        ) from None
    if not hasattr(module, attribute):
        raise unknown(f"{module_name} name", attribute, [key for key in vars(module) if not key.startswith("_")])
    return getattr(module, attribute)


def own_sources() -> dict[str, Path]:
    """The files of the loaded modules that were found in the current folder, each by its path within it."""
    here, found = Path.cwd(), {}
    for name in {name.partition(".")[0] for name in sys.modules} - {"surehand", "__main__"}:
        module = vars(sys.modules[name]) if isinstance(sys.modules.get(name), ModuleType) else {}
        if module.get("__file__") == str(here / f"{name}.py"):
            found[f"{name}.py"] = here / f"{name}.py"
        elif (here / name).is_dir() and str(here / name) in module.get("__path__", ()):
            found |= {path.relative_to(here).as_posix(): path for path in (here / name).rglob("*.py")}
    return dict(sorted(found.items()))
