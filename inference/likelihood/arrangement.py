"""How kernels are given a model's rows: stacked, tallied, padded, or cut into pieces."""

from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from inference.likelihood.restricted import Restriction
from inference.model.formulas import Formulas
from inference.model.model import Model
from inference.model.padding import Padding
from inference.model.pieces import ROWS_PER_PIECE, cut, long_rows
from inference.model.simulate import Batch, rows_of
from inference.model.stacking.stack import Stack, stack_of, stacked_prior
from inference.model.stacking.terms import Terms
from inference.model.tallies import Tallies, tallies_of
from inference.model.traced import on_device

# Outcomes are summed over only for about this many rows or fewer.
FEWEST_PADDED = 4


def placed(formulas: Formulas) -> Formulas:
    """Small constants travel with each call for less than it costs to place them."""
    return on_device(formulas) if any(np.size(v) > 1000 for v in formulas.constants.values()) else formulas


@dataclass(frozen=True)
class Arrangement:
    model: Model
    prior: Any = None
    _: KW_ONLY
    # For data in pieces: how many of them to use, if not all; and the data last cut, with their pieces.
    sampled: int | None = None
    cuts: list[tuple[Batch, Formulas, Batch]] = field(default_factory=list)

    @property
    def size(self) -> int:
        return self.model.layout.ordinary

    @cached_property
    def formulas(self) -> Formulas:
        return placed(self.model.formulas)

    @cached_property
    def stack(self) -> Stack | None:
        """Latent values are integrated line by line. Data are cut or padded, unless lines stack."""
        stack = None if self.model.has_latent else stack_of(self.model)
        return (
            stack if stack is None or stack.members or not (long_rows(self.model) or self.padding) else None
        )

    @cached_property
    def tallies(self) -> Tallies | None:
        return None if self.stack or getattr(self.prior, "data", None) else tallies_of(self.model)

    @property
    def restriction(self) -> Restriction | None:
        return self.prior if isinstance(self.prior, Restriction) else None

    @cached_property
    def stacked_prior(self) -> Any:
        return None if self.prior is None or self.restriction else stacked_prior(self.prior, self.model)

    @cached_property
    def _stacked(self) -> dict[tuple[str, ...], tuple[Batch, Formulas, Batch]]:
        """By the parameters held: the batch last stacked, with its formulas and its joined data."""
        return {}

    def stacked(self, batch: Batch, held: tuple[str, ...]) -> tuple[Formulas, Batch] | None:
        """The stacked or tallied formulas and the batch as they read it, if there are such."""
        if (last := self._stacked.get(held)) is None or last[0] is not batch:
            if self.tallies and (counted := self.tallies.counted(batch)):
                self._stacked[held] = last = batch, self.tallies.formulas.holding(held), counted
                return last[1:]
            stack = stack_of(self.model, held) if self.stack else None
            if stack is None or not stack.suits(batch):
                return None
            for_prior = batch if self.stacked_prior is not None and self.prior.data else {}
            formulas = placed(stack.formulas) if last is None else last[1]
            last = self._stacked[held] = batch, formulas, {**for_prior, **stack.batch(batch)}
        return last[1:]

    @cached_property
    def long_rows(self) -> int:
        return 0 if self.stack or self.tallies else long_rows(self.model)

    @cached_property
    def padding(self) -> Padding | None:
        """None for a prior that reads the rows, and for so few that padding would be most of the work."""
        padding = None if getattr(self.prior, "data", None) else Padding.of(self.model)
        return padding if padding and max(padding.rooms) > max(FEWEST_PADDED, self.size) else None

    def pieces_of(self, batch: Batch) -> int:
        """How many pieces the batch is evaluated in; 0 unless it is one long data set."""
        is_long = self.long_rows and any(values.shape == (1, self.long_rows) for values in batch.values())
        return self.sampled or -(-self.long_rows // ROWS_PER_PIECE) if is_long else 0

    def in_pieces(self, batch: Batch) -> tuple[Formulas, Batch]:
        if not self.cuts or self.cuts[0][0] is not batch:
            formulas, pieces = cut(self.model.formulas, rows_of(batch, 0), self.long_rows)
            self.cuts[:] = [(batch, on_device(formulas), pieces)]
        return self.cuts[0][1:]

    @cached_property
    def factors(self) -> int:
        """Those of stacked products, each of which is an array for every member."""
        functions = self.stack.formulas.program.functions.values() if self.stack else ()
        return sum(terms.column[0] for terms in functions if isinstance(terms, Terms) and terms.is_product)
