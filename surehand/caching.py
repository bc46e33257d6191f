"""A cache whose entries are freed with the object that they were computed from."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

Function = TypeVar("Function", bound=Callable[..., Any])


def cached_per_owner(function: Function) -> Function:
    """Keep a function's results for as long as its first argument lives. Nothing else in a call may refer to that one.

    `lru_cache` would keep the argument alive instead, with every camera frame that it refers to.
    """
    results: WeakKeyDictionary[Any, dict[tuple[Any, ...], Any]] = WeakKeyDictionary()

    @wraps(function)
    def cached(owner: Any, *others: Any) -> Any:
        own = results.setdefault(owner, {})
        if others not in own:
            own[others] = function(owner, *others)
        return own[others]

    return cast(Function, cached)
