"""The draws since a warm-up: all of them while they fit, and then thinned ones with running summaries."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from inference.arrays import Floats, Indices
from inference.bayes.sample import Chains, PosteriorRequest, PosteriorSample, stretches, values_at
from inference.bayes.target import Target
from inference.numerics.sampling.diagnostics import Diagnostics, diagnose
from inference.numerics.sampling.running import RunningSummary
from inference.numerics.sampling.trace import ThinnedTrace, Trace

# Numbers kept before draws are thinned: 256 MB.
MOST_STORED = 32_000_000


@dataclass
class DrawStore:
    target: Target
    request: PosteriorRequest
    # Iterations from one draw to the next.
    thin: int
    coordinates: ThinnedTrace = field(default_factory=lambda: ThinnedTrace(MOST_STORED // 4))
    # Both begin when the thetas are first thinned. The values of a few quantities have room for more draws.
    running: RunningSummary | None = None
    values: ThinnedTrace = field(default_factory=lambda: ThinnedTrace(MOST_STORED))
    divergences: int = 0

    def __post_init__(self) -> None:
        # The numbers in a draw, of which definitions may be most.
        self.width = max(elements := len(self.target.model.lower), len(self.request.quantities))
        self.thetas = ThinnedTrace(MOST_STORED * elements // self.width)

    @property
    def drawn(self) -> int:
        return self.thetas.drawn

    @cached_property
    def others(self) -> Indices:
        """The elements that vary but are not among the quantities."""
        wanted = [quantity.element for quantity in self.request.quantities if quantity.element is not None]
        return np.setdiff1d(self.target.columns, wanted)

    def add(self, more: Trace) -> None:
        """Takes draws in the target's coordinates. Each element's thetas lie together in memory."""
        self.coordinates.add(more)
        self.divergences += int(more.divergent.sum())
        for some in stretches(np.broadcast_to(0.0, (*more.x.shape[:2], self.width))):
            part = Trace._make(each[some] for each in more)
            thetas = self.target.thetas(part.x.reshape(-1, self.target.size))
            part = part._replace(x=np.asfortranarray(thetas.reshape(*part.x.shape[:2], -1)))
            if not self.running and self.drawn and not self.thetas.has_room(part):
                self.running = RunningSummary.of(self.followed(self.thetas.whole))
            if self.running:
                self.running.add(self.followed(part))
            self.thetas.add(part)

    def watched(self, run: Trace) -> Iterator[Floats]:
        """(quantities, chains, draws): first of those wanted, then of the other parameters some at a time."""
        by_element = np.ascontiguousarray(run.x.T)
        values = values_at(self.target, self.request.quantities, by_element.reshape(len(by_element), -1).T)
        yield values.reshape(len(values), *by_element.shape[1:])
        yield from (by_element[self.others[some]] for some in stretches(by_element[: len(self.others)]))

    def followed(self, run: Trace) -> Floats:
        """All that is `watched`, once the values are noted."""
        values, *others = self.watched(run)
        if self.request.values_only:
            self.values.add(run._replace(x=values.T.copy("F")))
        return np.concatenate([values, *others]) if others else values

    def posterior(self, warmup: Callable[[], Floats]) -> PosteriorSample:
        """The draws so far, with the diagnostics of every quantity and parameter."""
        run = self.thetas.whole
        values = next(watched := self.watched(run))
        thetas = np.ascontiguousarray(run.x.T).reshape(run.x.shape[-1], -1).T
        if self.running:
            diagnostics = self.running.diagnostics()
        else:
            parts = [*map(diagnose, [values] if len(values) else []), *map(diagnose, watched)]
            diagnostics = Diagnostics(*map(np.concatenate, zip(*parts, strict=True)))
        if self.running and self.request.values_only:
            values, thetas = self.values.whole.x.T, thetas[:0]
        _, chains, draws = values.shape
        return PosteriorSample(
            self.target,
            thetas,
            np.full(chains * draws, 1 / (chains * draws)),
            values.reshape(len(values), chains * draws),
            self.request.quantities,
            "",
            "",
            batches=chains * min(draws, max(2 if chains < 64 else 1, 32 // chains)),
            chains=Chains(
                run,
                self.coordinates,
                warmup,
                diagnostics,
                self.thin * self.thetas.step,
                self.thin * self.drawn * chains,
                self.divergences,
                self.running,
            ),
        )
