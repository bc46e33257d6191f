"""What identifies a policy that runs in this process: a name for its trust, and a digest for a certificate."""

import dis
import hashlib
import inspect
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from tokenize import TokenError
from types import CodeType, FunctionType
from typing import Any

from surehand.code_digest import code_digest
from surehand.errors import InputError


def name_of(policy: Any, given: str | None = None) -> str:
    """Return the policy's attribute `name`, or else `module:name`, which is `given` if the user typed it.

    A suffix tells apart policies that would share a name: lambdas, partials, closures, and those with a `digest`.
    """
    if isinstance(name := _attribute(policy, "name"), str) and name.strip():
        return name.strip()
    code, marks = _code_of(policy), _marks_of(policy)
    return (given or f"{code.__module__}:{code.__qualname__}") + (f"#{_hash(marks)[:8]}" if marks else "")


def digest_of(policy: Any, given: str | None = None) -> str:
    """Hash the policy's name and code. Its weights are covered only if its attribute `digest` covers them."""
    code, sources = _code_of(policy), []
    with suppress(InputError, IndexError, ValueError):  # a module that was typed at a prompt has no file to read
        sources += [code_digest(module) for module in (str(code.__module__), given) if module]
    with suppress(OSError, TypeError, SyntaxError, TokenError):  # its file may be missing, or have changed
        sources.append(inspect.getsource(code))
    return _hash([name_of(policy), _marks_of(policy), sorted(set(filter(None, sources)))])


def owner_of(policy: Any) -> Any:
    """Return the function or the object that holds the policy's state."""
    if isinstance(policy, partial):
        return owner_of(policy.func)
    return policy.__self__ if inspect.ismethod(policy) else policy


def _attribute(policy: Any, name: str) -> Any:
    return getattr(policy, name, getattr(owner_of(policy), name, None))


def _code_of(policy: Any) -> Any:
    if isinstance(policy, partial):
        return _code_of(policy.func)
    return policy if inspect.isroutine(policy) else type(policy)


def _marks_of(policy: Any) -> list[object]:
    """Return what sets a policy apart from others of its name. Nothing here differs from one process to the next."""
    marks: list[object] = [] if (digest := _attribute(policy, "digest")) is None else [str(digest)]
    if isinstance(policy, partial):
        bound = [*enumerate(policy.args), *sorted(policy.keywords.items())]
        return [*marks, *_marks_of(policy.func), *((key, _plain(value)) for key, value in bound)]
    if inspect.isfunction(policy):
        if policy.__name__ == "<lambda>":
            marks += [_plain(policy.__code__), *map(_plain, policy.__defaults__ or ())]
        marks += _enclosed_texts(policy)
    return marks


def _enclosed_texts(function: FunctionType) -> Iterator[str]:
    """Yield the texts and paths that a closure holds and never assigns, which are likely to name a checkpoint."""
    assigned = {each.argval for each in dis.get_instructions(function) if each.opname == "STORE_DEREF"}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # an empty cell
            if name not in assigned and isinstance(cell.cell_contents, str | PurePath):
                yield str(cell.cell_contents)


def _plain(value: object) -> object:
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_freevars, [_plain(each) for each in value.co_consts]
    if isinstance(value, tuple):
        return [_plain(each) for each in value]
    return str(value) if isinstance(value, str | PurePath | int | float | None) else type(value).__qualname__


def _hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()
