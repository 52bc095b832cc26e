"""The function that a lowered system calls, under NumPy or JAX."""

from dataclasses import dataclass, field, replace

import numpy as np

from inference.arrays import Array
from inference.model.ode.system import Solution, System

MOST_KEPT, MOST_NUMBERS_KEPT = 128, 1_000_000


@dataclass(frozen=True)
class Solver:
    """From the times of `time_table`, the effort and the inputs, to (states, times, labels)."""

    system: System
    # The intervals and the labels of the study's own rows.
    extent: tuple[int, int] = field(repr=False, compare=False)
    # The shared inputs that are single numbers. For new rows, `predict` may give one for each label.
    numbers: frozenset[str] = field(repr=False, compare=False)
    # NumPy's last solutions, the latest last, since checks and figures ask for them line by line.
    last: dict[object, Solution] = field(default_factory=dict, repr=False, compare=False)

    def __call__(self, times: Array, effort: Array, /, *by_label: Array, **shared: Array) -> Array:
        inputs = dict(zip(self.system.by_label, by_label, strict=True)) | shared
        spread = (name for name in shared if name in self.numbers and np.ndim(shared[name]))
        system = replace(self.system, by_label=(*self.system.by_label, *spread))
        operands = (times, effort, *inputs.values())
        if not all(isinstance(operand, float | np.ndarray | np.generic) for operand in operands):
            from inference.model.ode import compiled

            return compiled.solve(system, times, effort, inputs)
        from inference.model.ode import lsoda

        key = (times.shape, *(np.asarray(operand).tobytes() for operand in operands))
        found = self.last.pop(key) if key in self.last else lsoda.solve(system, times, effort, inputs)
        self.last[key] = found
        while len(self.last) > max(min(MOST_KEPT, MOST_NUMBERS_KEPT // found.states.size), 1):
            del self.last[next(iter(self.last))]
        return found.states
