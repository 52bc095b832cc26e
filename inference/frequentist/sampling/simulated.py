"""A p-value with its error and its history, from a closed form or from the sums over toys."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import erfcx

from inference.arrays import Floats
from inference.frequentist.sampling.toys import (
    Effort,
    Sums,
    failure_verdict,
    share_error,
)
from inference.frequentist.theory.laws import Law, z_of
from inference.verdicts import Verdict

# Weights are trusted when the toys in the tail are worth this many equal ones, and no single one dominates.
LEAST_EFFECTIVE, LARGEST_SHARE = 100, 0.05


@dataclass(frozen=True)
class PValue:
    log_p: float
    via: str
    # The standard error over p; None when exact.
    relative_error: float | None = None
    verdict: Verdict = field(default_factory=Verdict)
    # How it was found, for the methods paragraph.
    how: str = ""
    # The smallest p that this calculation could have given.
    floor: float = 0.0
    # P(statistic >= x), for plots.
    curve: tuple[Floats, Floats] | None = None

    @property
    def p(self) -> float:
        return math.exp(self.log_p)


def significance(tail: PValue) -> tuple[float, float | None]:
    """The one-sided z, which is 0 for p above one half, and its error."""
    z = max(float(z_of(tail.log_p)), 0.0)
    return z, None if tail.relative_error is None else tail.relative_error * mills_ratio(z)


def mills_ratio(z: float) -> float:
    """How far z moves for a unit change in ln p."""
    return float(erfcx(z / math.sqrt(2))) * math.sqrt(math.pi / 2)


def excess(tail: PValue, effort: Effort, alpha: float | None) -> float:
    """The error over the wanted one, which is up to four times smaller when p is too near alpha to call."""
    error = tail.relative_error or 0.0
    wanted = effort.precision
    if alpha is not None:
        wanted = min(wanted, max(abs(tail.log_p - math.log(alpha)) / 3, wanted / 4))
    return error / wanted


def from_toys(sums: Sums) -> PValue:
    hits, toys = float(sums["hits"]), sums.toys
    p, error = (hits + 1) / (toys + 1), float(share_error(hits, toys))
    verdict = failure_verdict(float(sums["failed"]), toys, float(sums["failed"]) > 0.5 * error * toys)
    if not hits:
        verdict += Verdict(
            "imprecise", f"None of {toys:,} toys reached the statistic, so this p is only an upper bound."
        )
    curve = (sums.mean("edges"), sums.mean("above"))
    return PValue(
        math.log(p), "toys", error / p, verdict, f"{toys:,} simulated experiments", 1 / (toys + 1), curve
    )


def distrust(sums: Sums) -> float:
    """Over 1 when the weights are too uneven for their own spread to be known."""
    if not (total := float(sums["hits"])):
        return math.inf
    effective, largest = total**2 / float(sums["hits_squared"]), float(sums["hits_eighth"]) ** (1 / 8) / total
    return math.sqrt(max(LEAST_EFFECTIVE / effective, largest / LARGEST_SHARE))


def from_weights(sums: Sums, unit: float) -> PValue:
    mean, error = float(sums.mean("hits")), float(sums.error("hits"))
    if not mean:
        return PValue(-math.inf, "importance", math.inf)
    effective = float(sums["hits"] ** 2 / sums["hits_squared"])
    verdict = failure_verdict(
        float(sums["failed"]), sums.toys, float(sums.mean("failed_weight")) > 0.5 * error
    )
    if distrust(sums) > 1:
        verdict += Verdict(
            "imprecise",
            f"The weights are uneven, worth only {effective:.0f} toys, "
            "so neither p nor its error can be trusted.",
        )
    how = (
        f"importance sampling, with {sums.toys:,} experiments simulated from a mixture of alternatives and "
        f"weighted back to the null (those in the tail are worth {effective:,.0f} of equal weight)"
    )
    return PValue(
        min(math.log(mean) + unit, 0.0),
        "importance",
        error / mean,
        verdict,
        how,
        curve=(sums.mean("edges"), sums.mean("above")),
    )


def extrapolated(law: Law, observed: float, sums: Sums, best: PValue) -> PValue | None:
    """Past the toys' reach: the asymptotic p, unless they refute it. It is unconfirmed, so never ok."""
    edges, above, toys = sums.mean("edges"), sums["above"], sums.toys
    expected = toys * np.exp(law.log_tail(np.r_[edges, observed]))
    pulls = (np.r_[above, sums["hits"]] - expected) / np.sqrt(expected * (1 - expected / toys) + 1)
    if best.via == "importance" or sums["hits"] or np.abs(pulls).max() > 3.5:
        return None
    note = f"This p is asymptotic, and unchecked: {toys:,} toys show only that it is under {3 / toys:.2g}."
    how = f"{law.name}, which holds asymptotically, since none of {toys:,} simulated experiments went so far"
    verdict = Verdict("imprecise", note)
    return PValue(float(law.log_tail(observed)), "asymptotic", None, verdict, how, best.floor, best.curve)


def from_law(law: Law, observed: float, via: str) -> PValue:
    standing = "is exact for this linear model" if via == "exact" else "holds asymptotically"
    return PValue(float(law.log_tail(observed)), via, how=f"{law.name}, which {standing}")


def judged(tail: PValue, effort: Effort) -> PValue:
    """The same, marked if it falls short of the wanted precision."""
    return replace(tail, verdict=tail.verdict + effort.verdict(excess(tail, effort, None)))
