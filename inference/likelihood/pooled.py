"""Small likelihoods of many sweep points, evaluated and minimised as members of one batch.

A point's constants join its data, so that points that differ only in numbers have one program. Each runs its
ordinary code in `lockstep`, and a point that is alone is a batch of one. Calls have a fixed width and sums a
fixed order, so no bit of a point's result depends on the others.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from inference.arrays import Floats, Indices
from inference.likelihood import fused, kernels
from inference.likelihood.calls import in_calls, unpacked
from inference.model.formulas import DataSet, Formulas, Program
from inference.model.padding import Padding
from inference.model.simulate import Batch, batch_of, size_of
from inference.model.traced import aligned_buffer, constant, jax, quick_to_compile, taken
from inference.numerics.lockstep import together
from inference.numerics.newton import Minimum, minimise

# A call takes about as long as its own overhead with this many numbers, and holds at most so many members.
NUMBERS_PER_CALL, WIDEST = 100_000, 512
# Larger formulas gain nothing from a shared call.
MOST_CONSTANTS = 1000


class Form(NamedTuple):
    """What the points of one batch have in common."""

    program: Program
    size: int
    is_fused: bool
    # The name, shape and type of each array of one member.
    arrays: tuple[tuple[str, tuple[int, ...], Any], ...]


@dataclass(frozen=True)
class Share:
    """One point's data sets with its constants. Each array is (data sets x pieces, …)."""

    form: Form
    arrays: Batch
    pieces: int

    @classmethod
    def of(
        cls, formulas: Formulas, batch: Batch, padding: Padding | None, size: int, is_fused: bool
    ) -> "Share":
        count = size_of(batch)
        arrays = batch_of(formulas.constants)
        arrays = (arrays if count == 1 else {name: v.repeat(count, 0) for name, v in arrays.items()}) | batch
        if padding := padding and padding.in_pieces():
            arrays = padding.batch(arrays)
        shapes = tuple((name, values.shape[1:], values.dtype) for name, values in arrays.items())
        return cls(Form(formulas.program, size, is_fused, shapes), arrays, padding.pieces if padding else 1)

    def evaluate(self, rows: Indices, curvature: str, thetas: Floats) -> Floats:
        """The packed derivatives of members with the data sets `rows`, each at its column of thetas."""
        return together(_evaluated, (self.form, curvature), Request(self, rows, curvature, thetas))

    def minimise(
        self, rows: Indices, curvature: str, start: Floats, lower: Floats, upper: Floats, **options: Any
    ) -> tuple[Minimum, int]:
        """As `newton.minimise`, and the number of evaluations that it took."""
        request = Request(self, rows, curvature, np.array([start, lower, upper]), tuple(options.items()))
        return together(_minimised, (self.form, curvature, request.options), request)


class Request(NamedTuple):
    share: Share
    rows: Indices
    curvature: str
    # Members lie along the last axis.
    numbers: Floats
    options: tuple[tuple[str, Any], ...] = ()


@cache
def lightly_compiled(kernel: Any) -> Callable[..., Any]:
    """The jitted kernel, compiled in a third of the time. On so few rows it runs no slower."""
    options = {**quick_to_compile(), "xla_backend_optimization_level": 1}
    return jax.jit(kernel.__wrapped__, static_argnames="curvature", compiler_options=options)


def width_for(arrays: DataSet, parameters: int) -> int:
    """The members of a call, each of which has one row of those arrays."""
    numbers = max(sum(values[0].size for values in arrays.values()), 1) * max(parameters, 1)
    return min(1 << max(NUMBERS_PER_CALL // numbers, 1).bit_length() - 1, WIDEST)


class Pool:
    """Some shares of one form, end to end. A member has an `owner` among them, and one of its data sets."""

    def __init__(self, shares: Sequence[Share]) -> None:
        self.form, self.pieces = shares[0].form, np.array([share.pieces for share in shares])
        self.arrays = {n: np.concatenate([share.arrays[n] for share in shares]) for n in shares[0].arrays}
        held = np.array([size_of(share.arrays) for share in shares])
        self.firsts = np.cumsum(held) - held
        self.width = width_for(self.arrays, self.form.size)
        # Each call has ended before the next one fills these again.
        self.buffers = {name: aligned_buffer(values, self.width) for name, values in self.arrays.items()}

    def packed(self, curvature: str, thetas: Floats, owners: Indices, rows: Indices | int = 0) -> Floats:
        """The mean, over each member's pieces, of the kernel's value, gradient and curvature."""
        form, pieces = self.form, self.pieces[owners]
        starts, thetas = np.cumsum(pieces) - pieces, thetas.T.repeat(pieces, axis=0)
        places = (self.firsts[owners] + rows * pieces - starts).repeat(pieces) + np.arange(len(thetas))
        formulas, (kind, cap) = Formulas(form.program, {}), kernels.kind_and_cap(curvature)

        def call(some: Indices | slice) -> Any:
            rows = places[some]
            batch = {name: taken(self.arrays[name], rows, buffer) for name, buffer in self.buffers.items()}
            if form.is_fused:
                program = lightly_compiled(fused.carried_derivatives)
                return fused.derivatives(formulas, thetas[some], batch, cap, kind, constant(0), program)
            program, axes = lightly_compiled(kernels.derivatives.usual), np.eye(form.size)
            return program(formulas, None, thetas[some], batch, axes, constant(0.0), cap, kind)

        found = in_calls(call, len(thetas), self.width)
        return found if len(thetas) == len(owners) else np.add.reduceat(found, starts, axis=1) / pieces

    def at(self, curvature: str, thetas: Floats) -> tuple[Floats, Floats, Floats]:
        """The derivatives at thetas (parameters, shares x members), on each share's first data set."""
        return unpacked(self.packed(curvature, thetas, self.owners_of(thetas)), len(thetas))

    def owners_of(self, thetas: Floats) -> Indices:
        return np.arange(len(self.pieces)).repeat(thetas.shape[1] // len(self.pieces))

    def minimise(
        self, curvature: str, start: Floats, lower: Floats, upper: Floats, **options: Any
    ) -> Minimum:
        """`newton.minimise` from starts as in `at`, within limits (parameters, shares)."""
        owners = self.owners_of(start)

        def objective(x: Floats, members: Indices) -> tuple[Floats, Floats, Floats]:
            return unpacked(self.packed(curvature, x, owners[members]), len(x))

        return minimise(objective, start, lower[:, owners], upper[:, owners], groups=owners, **options)


def _joined(requests: Sequence[Request]) -> tuple[Pool, Floats, Indices, Indices, list[slice]]:
    """The pool, and the numbers, owners and data sets of all members; and where each request's lie."""
    shares, rows, _, numbers, _ = zip(*requests, strict=True)
    ends = np.cumsum(counts := [len(some) for some in rows]).tolist()
    owners, spans = np.repeat(np.arange(len(shares)), counts), list(map(slice, [0, *ends], ends))
    return Pool(shares), np.concatenate(numbers, axis=-1), owners, np.concatenate(rows), spans


@np.errstate(all="ignore")
def _evaluated(requests: Sequence[Request]) -> list[Floats]:
    pool, thetas, owners, rows, spans = _joined(requests)
    found = pool.packed(requests[0].curvature, thetas, owners, rows)
    return [found[:, span].copy() for span in spans]


def _minimised(requests: Sequence[Request]) -> list[tuple[Minimum, int]]:
    pool, (start, lower, upper), owners, rows, spans = _joined(requests)
    evaluations = np.zeros(len(requests), int)

    def objective(x: Floats, members: Indices) -> tuple[Floats, Floats, Floats]:
        evaluations[:] += np.bincount(owners[members], minlength=len(requests))
        return unpacked(pool.packed(requests[0].curvature, x, owners[members], rows[members]), len(x))

    found = vars(minimise(objective, start, lower, upper, groups=owners, **dict(requests[0].options)))
    parts = (Minimum(*[values[..., span].copy() for values in found.values()]) for span in spans)
    return list(zip(parts, evaluations.tolist(), strict=True))


def is_small(formulas: Formulas, members: int) -> bool:
    numbers = sum(values.size for values in formulas.constants.values())
    return 0 < members <= WIDEST and numbers <= MOST_CONSTANTS and not formulas.program.integrates


def form_of(formulas: Formulas) -> Hashable:
    return formulas.program, *((name, v.shape, v.dtype) for name, v in formulas.constants.items())


def stacked(formulas: Sequence[Formulas]) -> Formulas:
    """Some of one form, with their constants along a first axis."""
    constants = {name: np.array([one.constants[name] for one in formulas]) for name in formulas[0].constants}
    return Formulas(formulas[0].program, constants)


def for_owners(kernel: Callable[..., Any], formulas: Formulas, thetas: Floats, owners: Indices) -> Floats:
    """A kernel of `stacked` formulas, at each column of thetas with the constants of its owner."""
    bare = Formulas(formulas.program, {})

    def call(some: Indices | slice) -> Any:
        return kernel(bare, thetas.T[some], {name: v[owners[some]] for name, v in formulas.constants.items()})

    return in_calls(call, len(owners), width_for(formulas.constants, len(thetas)))


def each_together(kernel: Callable[..., Any], formulas: Formulas, thetas: Floats) -> Floats:
    """A kernel of formulas that read only parameters and constants, at each column of thetas."""
    return together(_each, (kernel, len(thetas), form_of(formulas)), (kernel, formulas, thetas))


def _each(requests: Sequence[tuple[Callable[..., Any], Formulas, Floats]]) -> list[Floats]:
    (kernel, *_), formulas, columns = zip(*requests, strict=True)
    counts = [some.shape[1] for some in columns]
    found = for_owners(kernel, stacked(formulas), np.hstack(columns), np.arange(len(counts)).repeat(counts))
    return np.split(found, np.cumsum(counts[:-1], dtype=int), axis=-1)
