"""Whether the likelihoods of some hypotheses are on one scale, so that their ratio means something."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from inference.arrays import Array
from inference.distributions.base import Distribution, Modified
from inference.distributions.censored import Censored, Flagged
from inference.distributions.mixture import Mixture, ZeroInflated
from inference.model.model import Model
from inference.verdicts import Verdict


def is_probability(distribution: Distribution, x: Array) -> Array:
    """Which of the values it scores by a probability, and not by a density."""
    if isinstance(distribution, ZeroInflated):
        return (x == 0) | is_probability(distribution.parts[1], x)
    found = [distribution.discrete]
    if isinstance(distribution, Censored):
        low, high = distribution.limits()
        found += [x <= low, x >= high]
    elif isinstance(distribution, Flagged):
        found += distribution.flags()
    inner = (distribution.inner,) if isinstance(distribution, Modified) else ()
    parts = distribution.parts if isinstance(distribution, Mixture) else inner
    return reduce(np.logical_or, (*found, *(is_probability(part, x) for part in parts)))


@np.errstate(all="ignore")
def ratio_verdict(models: Sequence[Model]) -> Verdict:
    """For a ratio that is read as it stands. One that toys calibrate is a statistic like any other."""
    first = models[0]
    if all(m.lines == first.lines and m.compiler.definitions == first.compiler.definitions for m in models):
        return Verdict()
    seen: dict[str, Array] = {}
    for line in (line for m in models for line in m.evaluated(m.example) if line.name in m.data):
        own = is_probability(line.distribution, line.x)
        if np.any(seen.setdefault(line.name, own) != own):
            note = (
                f"One hypothesis gives values of `{line.name}` a probability and another a density, which "
                "stands for a probability only if they were rounded to whole numbers and it is flat over one "
                "unit. Give both a probability, or use the `p` of a `test`."
            )
            return Verdict("imprecise", note)
    return Verdict()
