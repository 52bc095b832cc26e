"""The numbers that sum up one quantity's posterior, each with its Monte Carlo error."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from inference.arrays import Floats, Indices
from inference.bayes.sample import PosteriorSample
from inference.numerics.integration.marginal import MarginalDistribution
from inference.numerics.sampling.psis import pareto_k
from inference.numerics.sampling.running import QUANTILES
from inference.records import Row
from inference.verdicts import Verdict

# The threshold of Kallioinen et al. (2023).
SENSITIVE = 0.05
# Each is long enough for its own distribution function to be steady.
SENSITIVITY_BATCHES = 8
# A moment exists while the Pareto k is under 1 / order. These allow for the noise of its estimate.
HIGHEST_K = {1: 0.85, 2: 0.55}
# A whole number with fewer values than this has no heavy tail.
MANY_VALUES = 100
# Nor has a quantity whose limits are within this many times its central 90%.
NEAR_LIMITS = 30
# The share of a moment that may lie in faint modes. A search may find only a thousandth of their mass.
FAINT_SHARE = 2e-4
HEAVY = Verdict(
    "imprecise",
    "The posterior's tail is so heavy that its mean or sd may be far off, or not exist. Quote the median and "
    "quantiles.",
)
FAINT = Verdict(
    "imprecise",
    "Remote modes, with too little mass to be weighed, could change this. Quote the median and quantiles.",
)


def undefined(posterior: PosteriorSample, index: int) -> Verdict | None:
    """A failure if the quantity is not finite over the posterior.

    Points of no weight may lie where a definition overflows; they are given a harmless value, in place.
    """
    name, values = posterior.quantities[index].name, posterior.values[index]
    bad, running = ~np.isfinite(values), posterior.chains and posterior.chains.running
    if (share := running.undefined[index] / running.size if running else posterior.weights @ bad) > 1e-6:
        return Verdict("failed", f"`{name}` is undefined or infinite over {share:.2g} of the posterior.")
    if bad.any():
        values[bad] = values[np.argmax(posterior.weights * ~bad)]
    return None


def quantile_with_error(
    posterior: PosteriorSample, index: int, marginal: MarginalDistribution, p: float
) -> tuple[float, float | None]:
    """The error is that of the share of draws below it, times the slope of the quantile function."""
    value = float(marginal.quantile(p))
    error = posterior.error_of_mean((posterior.values[index] <= value).astype(float))
    if error is None:
        return value, None
    # The slope is taken over a range wide enough to be steady.
    reach = max(2 * error, 1e-12) if marginal.is_discrete else max(min(p, 1 - p) / 4, 2 * error)
    low, high = np.clip([p - reach, p + reach], 0, 1)
    return value, float(np.diff(marginal.quantile(np.array([low, high])))[0] * error / (high - low))


def from_all_draws(row: Row, marginal: MarginalDistribution, value: float, error: float) -> Row:
    """A row that was judged on thinned draws, with a running summary's numbers if it has them."""
    if not np.isfinite(error):
        return row
    if marginal.is_discrete and row.quantity in QUANTILES:
        value = marginal.values.take(np.searchsorted(marginal.values, value), mode="clip")
    return replace(row, value=float(value), mc_error=float(error))


def moment_rows(posterior: PosteriorSample, index: int, marginal: MarginalDistribution) -> Iterator[Row]:
    """The mean and the sd, each flagged if it rests on a heavy tail or on faint modes."""
    name, values, weights = posterior.quantities[index].name, posterior.values[index], posterior.weights
    low, centre, high = marginal.quantile(np.array([0.05, 0.5, 0.95]))
    unit = (high - low) or float(np.ptp(values)) or 1.0
    z = (values - centre) / unit
    shift = weights @ z
    squares = (z - shift) ** 2
    sd, error = np.sqrt(weights @ squares), posterior.error_of_mean(squares)
    mean_error = posterior.error_of_mean(z)
    rows = [
        Row("mean", centre + unit * shift, name, None if mean_error is None else unit * mean_error),
        Row("sd", unit * sd, name, None if error is None else unit * error / (2 * sd) if sd else 0.0),
    ]
    span = marginal.high - marginal.low
    has_no_tail = (marginal.is_discrete and len(marginal.atoms[0]) < MANY_VALUES) or span < NEAR_LIMITS * unit
    for order, row in enumerate(rows, 1):
        if has_no_tail or not sd:
            yield row
        elif not is_heavy(marginal, np.abs(z), order):
            faint = posterior.faint
            moment = faint.shares @ np.abs((faint.values[index] - centre) / unit) ** order if faint else 0.0
            yield FAINT.on(row) if moment > FAINT_SHARE * sd**order else row
        elif posterior.batches or np.isfinite(span):
            yield HEAVY.on(row)
        else:
            note = (
                f"The posterior's tail is too heavy for its {row.quantity} to be found, and it may have "
                "none. Quote its quantiles."
            )
            yield Row(row.quantity, None, name, status="unidentified", note=note)


def is_heavy(marginal: MarginalDistribution, distances: Floats, order: int) -> bool:
    """Whether the moment of that order rests on the remotest points: for draws, by their Pareto k."""
    distances, weights = distances[marginal.order], marginal.weights
    terms = weights * (distances if order == 1 else distances * distances)
    total = terms.sum()
    if np.isfinite(marginal.effective):
        return terms.max() > 0.01 * total and pareto_k(distances) > HIGHEST_K[order]
    beyond = np.minimum(marginal.sums, np.cumsum(weights[::-1])[::-1])
    if marginal.is_discrete:
        # The sum ends at a window, whose last decade must add next to nothing.
        return bool(terms[(beyond < 1e-4) & (distances > distances.max() / 10)].sum() > 0.05 * total)
    remote = beyond < 1e-10
    return not (terms[remote].sum() < 0.02 * total and terms.max() < 0.02 * total)


def power_scaling_sensitivity(values: Floats, weights: Floats, logs: Floats) -> Floats:
    """How fast a marginal moves as a factor of the posterior is raised to a power (Kallioinen et al. 2023).

    It is their cumulative Jensen-Shannon distance over log2 of the power, as the power nears 1. The values
    increase along their last axis, with the factor's `logs` at each.
    """
    below = np.cumsum(weights)[:-1]
    inside = slice(np.searchsorted(below, 1e-7, "right"), np.searchsorted(below, 1 - 1e-7))
    drift = np.cumsum(weights * (logs - (logs @ weights)[..., None]), axis=-1)[..., inside]
    below, widths = below[inside], np.diff(values)[..., inside]
    squares = widths * drift * drift
    found = [squares @ (1 / side) / np.maximum(widths @ side, 1e-300) for side in (below, 1 - below)]
    return np.asarray(np.sqrt(np.log(2) / 8 * np.maximum(*found)))


def sensitivity_row(
    posterior: PosteriorSample,
    index: int,
    marginal: MarginalDistribution,
    log_prior: Floats,
    some_likelihoods: Callable[[], tuple[Indices, Floats]],
) -> Row:
    """Power-scaling sensitivity to the prior, with its error from a few batches."""
    name, logs = posterior.quantities[index].name, log_prior[marginal.order]
    value = float(power_scaling_sensitivity(marginal.values, marginal.weights, logs))
    error = 0.0 if posterior.batches else None
    if posterior.batches and value > 1e-12 and (length := len(logs) // SENSITIVITY_BATCHES):
        batches = np.argsort((marginal.order // length).astype(np.uint8), kind="stable")
        batches = batches[: SENSITIVITY_BATCHES * length].reshape(-1, length)
        parts = power_scaling_sensitivity(
            marginal.values[batches], np.full(length, 1 / length), logs[batches]
        )
        error = float(np.std(parts, ddof=1) / np.sqrt(SENSITIVITY_BATCHES))
    if not value > SENSITIVE:
        return Row("prior_sensitivity", value, name, error)
    chosen, log_likelihood = some_likelihoods()
    sampled = MarginalDistribution.of(posterior.values[index, chosen], np.ones(len(chosen)), 0.0)
    note = "Both the prior and the data shape this posterior, so another prior would change it."
    if power_scaling_sensitivity(sampled.values, sampled.weights, log_likelihood[sampled.order]) < SENSITIVE:
        note = "The prior dominates this posterior: the data say little about it."
    return Row("prior_sensitivity", value, name, error, note=note)
