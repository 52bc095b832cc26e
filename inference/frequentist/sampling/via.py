"""How a test is calibrated. This is where `via: auto` chooses, for every frequentist kind."""

from collections.abc import Callable
from typing import TypeVar

from inference.errors import OutputFailed
from inference.frequentist.sampling.toys import permitted
from inference.study.outputs.base import WithToys

# Exact sums may cost this many operations, or this many times more when they are asked for by name.
SUM_WORK, INSISTED = 1.2e9, 30
# Below this p, importance sampling takes less work than plain toys.
FAR_TAIL = 2e-3
NOT_EXACT = (
    "No exact answer exists here: the outcomes are too many to sum, and no pivot is known for this "
    "question. Use `via: auto`."
)
Answer = TypeVar("Answer")


def by_best_route(
    via: str,
    options: WithToys,
    *,
    asymptotic: Callable[[], Answer],
    pivot: Callable[[], Answer | None],
    summed: Callable[[], Answer | None],
    simulated: Callable[[str], Answer],
) -> Answer:
    """A pivot, else a sum, else toys. A route that does not apply gives None."""
    via = permitted(via, options)
    if via == "asymptotic":
        return asymptotic()
    if via in ("auto", "exact"):
        for exact in (pivot, summed):
            if (found := exact()) is not None:
                return found
    if via == "exact":
        raise OutputFailed(NOT_EXACT)
    return simulated(via)


def most_outcomes(via: str, cost: float) -> int:
    """How many outcomes a sum may have, if each takes that many operations."""
    return int(SUM_WORK * (INSISTED if via == "exact" else 1) / cost)


def wants_weights(via: str, p: float) -> bool:
    """Whether a tail of about that size is sampled by importance."""
    return via == "importance" or (via == "auto" and p < FAR_TAIL)
