"""The functions that a lowered system calls: those that arrange the rows, and the solver itself."""

from dataclasses import dataclass, field

import numpy as np

from inference.arrays import Array, Floats, Indices
from inference.model.ode.system import Solution, System

MOST_KEPT, MOST_NUMBERS_KEPT = 128, 1_000_000


@dataclass(frozen=True)
class Solver:
    """From the times of `time_table`, the effort and the inputs, to (states, times, labels)."""

    system: System
    # The intervals and the labels of the study's own rows.
    extent: tuple[int, int] = field(repr=False, compare=False)
    # NumPy's last solutions, the latest last, since checks and figures ask for them line by line.
    last: dict[object, Solution] = field(default_factory=dict, repr=False, compare=False)

    def __call__(self, times: Array, effort: Array, *by_label: Array, **shared: Array) -> Array:
        inputs = dict(zip(self.system.by_label, by_label, strict=True)) | shared
        operands = (times, effort, *inputs.values())
        if not all(isinstance(operand, float | np.ndarray | np.generic) for operand in operands):
            from inference.model.ode import compiled

            return compiled.solve(self.system, times, effort, inputs)
        from inference.model.ode import lsoda

        key = (times.shape, *(np.asarray(operand).tobytes() for operand in operands))
        found = self.last[key] = self.last.pop(key, None) or lsoda.solve(self.system, times, effort, inputs)
        while len(self.last) > max(min(MOST_KEPT, MOST_NUMBERS_KEPT // found.states.size), 1):
            del self.last[next(iter(self.last))]
        return found.states


def label_codes(time: Floats, by: Array) -> Indices:
    """The number of each row's label."""
    return np.unique(np.broadcast_to(by, np.shape(time)), return_inverse=True)[1].reshape(np.shape(time))


def first_rows(time: Floats, by: Array) -> Indices:
    return np.unique(label_codes(time, by), return_index=True)[1]


def time_ranks(time: Floats, by: Array) -> Indices:
    """The place of each row's time among the distinct times of its label."""
    codes, ranks = label_codes(time, by), np.unique(time, return_inverse=True)[1].reshape(np.shape(time))
    pairs, places = np.unique(codes * np.size(time) + ranks, return_inverse=True)
    return np.asarray(places.reshape(codes.shape) - np.searchsorted(pairs, codes * np.size(time)))


def time_table(time: Floats, by: Array) -> Floats:
    """(times, labels): each label's distinct times in order, the last being repeated to fill its column."""
    ranks, codes = time_ranks(time, by), label_codes(time, by)
    table = np.full((ranks.max() + 1, codes.max() + 1), -np.inf)
    table[ranks, codes] = time
    return np.maximum.accumulate(table, axis=0)


ARRANGING = {
    f"#{function.__name__}": function for function in (label_codes, first_rows, time_ranks, time_table)
}
