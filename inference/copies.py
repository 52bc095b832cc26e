"""Quick copies of dataclasses, of which a sweep makes dozens at each point."""

from typing import Any, TypeVar

Value = TypeVar("Value")


def altered(value: Value, /, **changes: Any) -> Value:
    """As `dataclasses.replace`, in a tenth of the time. Only for classes without cached properties."""
    copy = object.__new__(type(value))
    object.__setattr__(copy, "__dict__", value.__dict__ | changes)
    return copy
