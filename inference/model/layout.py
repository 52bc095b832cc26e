"""Where each parameter sits in the vector theta."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inference.arrays import Array, Flags, Floats, Indices
from inference.study.data.levels import in_order
from inference.study.predictors import labels_of
from inference.study.study import Study


@dataclass(frozen=True)
class Block:
    """One declared parameter. `size` is None for a scalar."""

    name: str
    offset: int
    size: int | None
    integer: bool = False
    ordered: bool = False
    latent: bool = False
    # Declared `fixed`, so never differentiated.
    fixed: bool = False

    @property
    def span(self) -> slice:
        return slice(self.offset, self.offset + (self.size or 1))

    def of(self, theta: Array) -> Array:
        return theta[self.offset] if self.size is None else theta[self.span]


@dataclass(frozen=True)
class Layout:
    """Latent parameters come last, so that theta[:ordinary] is what frequentist fits vary."""

    blocks: tuple[Block, ...]
    # The labels of each vector's elements.
    labels: dict[str, tuple[str, ...]]

    @cached_property
    def names(self) -> list[str]:
        """The name of each element, as reported: `mu`, `theta[0]`, `a[Aitkin]`."""
        return [name for block in self.blocks for name in self.element_names(block)]

    @cached_property
    def positions(self) -> dict[str, Indices]:
        """The elements that a parameter's name, or one element's, stands for."""
        everything = np.arange(len(self.names))
        elements = {name: everything[i : i + 1] for i, name in enumerate(self.names)}
        return elements | {block.name: everything[block.span] for block in self.blocks}

    @cached_property
    def size(self) -> int:
        return sum(block.size or 1 for block in self.blocks)

    @cached_property
    def ordinary(self) -> int:
        return sum(block.size or 1 for block in self.blocks if not block.latent)

    @cached_property
    def integer(self) -> Flags:
        return self.mask([block.name for block in self.blocks if block.integer])

    def element_names(self, block: Block) -> list[str]:
        return [block.name] if block.size is None else [f"{block.name}[{k}]" for k in self.labels[block.name]]

    def block_of(self, element: int) -> Block:
        return next(block for block in self.blocks if element < block.span.stop)

    def mask(self, names: Collection[str]) -> Flags:
        chosen, spans = np.zeros(self.size, bool), {block.name: block.span for block in self.blocks}
        for name in names:
            chosen[spans[name] if name in spans else self.positions[name]] = True
        return chosen

    def spread(self, study: Study, key: str) -> Floats:
        """One key of each parameter's declaration, element by element; NaN where it is not given."""
        values = np.empty(self.size)
        for block in self.blocks:
            values[block.span] = np.asarray(getattr(study.parameters[block.name], key), float)
        return values


def group_labels(study: Study, column: str) -> tuple[str, ...]:
    data = study.data
    return in_order(data.labels(column), data.levels.get(data.aliases.get(column, column), ()))


def make_layout(study: Study, latent: Collection[str]) -> Layout:
    blocks: list[Block] = []
    labels = labels_of(study.predictors)
    for name in sorted(study.parameters, key=lambda name: name in latent):
        declared = study.parameters[name]
        if declared.index is not None:
            labels[name] = group_labels(study, declared.index)
        elif declared.size is not None and name not in labels:
            labels[name] = tuple(map(str, range(declared.size)))
        offset = blocks[-1].span.stop if blocks else 0
        size = len(labels[name]) if name in labels else None
        fixed = declared.is_fixed
        blocks.append(Block(name, offset, size, declared.integer, declared.ordered, name in latent, fixed))
    return Layout(tuple(blocks), labels)
