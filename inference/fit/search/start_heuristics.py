"""What part a parameter plays, where a formula shows it: a peak's position, a width, a rate or a yield."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from inference.arrays import Floats
from inference.distributions.registry import DISTRIBUTIONS
from inference.formula.tree import Call, Index, Name, Node, children
from inference.model.model import Model, once_per_model

Part = Literal["position", "width", "rate", "yield", "shape", "tail index"]
PARTS: dict[str, Part] = {
    "mu": "position",
    "sigma": "width",
    "scale": "width",
    "gamma": "width",
    "rate": "rate",
    "yield": "yield",
    **dict.fromkeys(("alpha", "n", "nu", "shape", "index", "a", "b", "kappa"), "shape"),
    **dict.fromkeys(("alpha_low", "n_low", "alpha_high", "n_high"), "shape"),
}
SAMPLE = 2000


@dataclass(frozen=True)
class Role:
    """A parameter's part in a formula, which says where to guess its value."""

    part: Part
    # The values that it describes, or is compared with.
    among: Floats

    def guesses(self, rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
        """(models, *shape), where `among` has a row for each of some models."""
        rows = self.among.shape[-1]
        sample = np.nan_to_num(self.among[:, :: max(1, rows // SAMPLE)])
        if self.part == "position":
            return drawn(sample, rng, shape)
        spread = np.nan_to_num(sample.std(axis=1), nan=1.0)[:, None, None]
        spread = np.clip(np.where(spread, spread, 1.0), 1e-290, 1e290)
        low, high = {
            "width": (spread / 50, 2 * spread),
            "rate": (0.1 / spread, 3 / spread),
            "yield": (0.05 * rows, rows),
            "shape": (0.7, 6.0),
            "tail index": (0.01, 0.5),
        }[self.part]
        return np.asarray(low * (high / low) ** rng.random(shape))


def drawn(values: Floats, rng: np.random.Generator, shape: int | tuple[int, ...]) -> Floats:
    """`rng.choice` along the last axis, with the same picks from each row."""
    return values.take(rng.integers(values.shape[-1], size=shape), axis=-1)


@once_per_model
def roles_in(model: Model) -> dict[str, Role]:
    """By parameter name, from the distributions that it is an argument of and the data that it is compared
    with.
    """
    values = {**model.compiler.study.data.values, **model.data}
    read = {*model.lines, *(name for line in model.lines.values() for name in model.reads(line))}
    numbers = {n: np.ravel(v) for n, v in values.items() if v.dtype.kind == "f" and n in read}
    vectors: dict[Node, Floats] = {Name(name): v for name, v in numbers.items() if v.size > 1}
    found: dict[str, Role] = {}
    seen: set[str] = set()

    def visit(node: Node, among: Floats | None) -> None:
        definitions = model.compiler.definitions
        if isinstance(node, Name) and node.name in definitions and node.name not in seen:
            seen.add(node.name)
            visit(definitions[node.name], among)
        if isinstance(node, Call):
            if node.function in ("binned", "pdf", "cdf") and len(node.arguments) == 2:
                among = vectors.get(node.arguments[1])
            for argument, role in played(node, among, vectors):
                target = argument.target if isinstance(argument, Index) else argument
                if isinstance(target, Name) and target.name in model.layout.positions:
                    found.setdefault(target.name, role)
        for child in children(node):
            visit(child, among)

    for name, line in model.lines.items():
        visit(line, None if model.planned else vectors.get(Name(name)))
    return found


def played(call: Call, among: Floats | None, vectors: Mapping[Node, Floats]) -> Iterator[tuple[Node, Role]]:
    """The arguments of one call that have a role, each with that role."""
    if call.function in ("-", "<", "<=", ">", ">=") and len(call.arguments) == 2:
        for one, other in (call.arguments, call.arguments[::-1]):
            if isinstance(one, Name) and one in vectors:
                yield other, Role("position", vectors[one])
    elif (
        call.function in DISTRIBUTIONS
        and among is not None
        and call.function not in ("lognormal", "binomial")
    ):
        names = DISTRIBUTIONS[call.function].positional.split() * len(call.arguments)
        for name, argument in (*zip(names, call.arguments, strict=False), *call.keywords):
            if name in PARTS:
                is_tail_index = (call.function, name) == ("gev", "shape")
                yield argument, Role("tail index" if is_tail_index else PARTS[name], among)
