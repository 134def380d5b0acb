"""Properties and patterns that are made on first use."""

import re
from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

Value = TypeVar("Value")


class lazy_property(Generic[Value]):
    """Computes a value on first use, with no lock.

    Python 3.11's `cached_property` holds one lock for all instances. A child that is forked while
    another thread holds it would wait for ever.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute

    def __get__(self, instance: object, owner: type | None = None) -> Value:
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value


def lazy_regex(source: str, flags: int = 0) -> re.Pattern[str]:
    """Like `re.compile`, for a pattern that many a process never uses. Call its own methods."""
    return cast("re.Pattern[str]", _LazyRegex(source, flags))


class _LazyRegex:
    def __init__(self, source: str, flags: int) -> None:
        self._arguments = source, flags

    def __getattr__(self, name: str) -> Any:
        found = vars(self)[name] = getattr(re.compile(*self._arguments), name)
        return found
