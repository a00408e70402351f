"""Caching for classes that have slots, because there is an instance for every row of a dataset."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class cached_in_slot(Generic[T]):
    """As `cached_property`. The value of `name` is kept in the slot `_name`, which the class must have."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self._slot, self.__doc__ = compute, f"_{compute.__name__}", compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        if (value := getattr(instance, self._slot, None)) is None:
            object.__setattr__(instance, self._slot, value := self._compute(instance))
        return value
