"""How a function or distribution is called from a formula."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import Any


class Trait(Flag):
    """What may be assumed of a function. Nothing is assumed of one that lacks the trait, or is a user's."""

    NONE = 0
    # Each element of the value depends only on the same element of each argument.
    ELEMENTWISE = auto()
    # The same, when it is given two arguments.
    PAIRWISE = auto()
    # Linear in all its arguments together.
    LINEAR = auto()
    # It never turns back as one argument grows, poles aside.
    MONOTONE = auto()
    # Zero whenever its first argument is.
    KEEPS_ZERO = auto()
    # Finite, with a finite slope, wherever its arguments are finite.
    FINITE = auto()
    # Smooth, and it changes no faster than a power.
    ALGEBRAIC = auto()
    # Constant but for steps, where its arguments are equal or, with one argument, at 0 or each whole number.
    STEP = auto()
    # Continuous, with a kink where its arguments are equal, or its one argument is 0.
    KINK = auto()
    # It falls to where its argument is 0, and then rises.
    EVEN = auto()
    # It levels off on both sides, so that a steep argument makes it a step.
    SIGMOID = auto()
    # It repeats when its argument grows by 2 pi.
    PERIODIC = auto()
    # It suits a kernel that is one loop over the rows. With nodes or matrices, JAX's derivatives do better.
    FUSES = auto()
    # With its derivatives it makes a program that takes seconds to compile.
    LONG = auto()
    # A distribution with neither heavy tails nor parts, either of which can give a likelihood several peaks.
    LIGHT_TAILS = auto()
    # A distribution whose support does not move with its arguments.
    FIXED_SUPPORT = auto()
    # A distribution whose last two arguments shift it and stretch it.
    LOCATION_SCALE = auto()


# Of most functions of single numbers.
SCALAR = Trait.ELEMENTWISE | Trait.FUSES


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
    # Whether it takes `axis=`, to work down the columns or along the rows of a matrix.
    has_axis: bool = False
    # Values for positional arguments that are left out.
    defaults: Mapping[str, float] = field(default_factory=dict)
    # Whether the positional arguments may come any number of times.
    repeats: bool = False
    # Whether the arguments are matched row by row, so that their lengths must agree.
    same_lengths: bool = True
    traits: Trait = Trait.NONE
    # The work for each row and for each call, beside a row with a closed form, which counts one.
    row_cost: float = 0
    call_cost: float = 0
