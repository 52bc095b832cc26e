"""How a function or distribution is called from a formula."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Builtin:
    """`build` takes the array namespace, then the arguments.

    One called `dist` is a distribution, one called `formula` is a function of one variable, and the rest
    are numbers.
    """

    build: Callable[..., Any]
    # Their names, apart by spaces.
    positional: str
    # Groups of further arguments that must be named. A call uses some or all of exactly one group.
    named: tuple[str, ...] = ()
    # Optional named arguments that the product adds, and users need not know.
    internal: str = ""
    # Values for positional arguments that are left out.
    defaults: Mapping[str, float] = field(default_factory=dict)
    # Whether the positional arguments may come any number of times.
    repeats: bool = False
    # Whether the arguments are matched row by row, so that their lengths must agree.
    rowwise: bool = True
