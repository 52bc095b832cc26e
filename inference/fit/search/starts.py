"""Starting points, guessed from the sizes of the numbers in the data and the model."""

import numpy as np

from inference.arrays import Flags, Floats
from inference.fit.search.start_heuristics import roles_in
from inference.formula.tree import Number, walk
from inference.model.constraints import constraints_of
from inference.model.model import Model, once_per_model

MOST_ARRAYS = 40
# Fewer constrained parameters are found well enough by the guesses that serve for any.
FEWEST_CONSTRAINED = 8
# In widths of the constraints: the most by which a candidate scatters about the measured values.
MOST_SCATTER = 1.5
# In the same widths: how far from a limit they stay, since the model may not exist on it.
INSIDE = 0.01
SIGNS = np.array([1.0, 1.0, 1.0, -1.0])
# How often each kind of guess is made, as running sums.
KINDS_CDF = np.cumsum([0.1, 0.2, 0.22, 0.24, 0.09, 0.11])


def drawn(values: Floats, rng: np.random.Generator, shape: int | tuple[int, ...]) -> Floats:
    """`rng.choice`, without its overhead."""
    return values[rng.integers(len(values), size=shape)]


@once_per_model
def numbers_in(model: Model) -> tuple[list[Floats], Floats]:
    """Samples of each array, which a position may be like, and magnitudes that a scale may be like."""
    arrays = [*model.data.values(), *model.formulas.constants.values()][:MOST_ARRAYS]
    samples, scales = [], [1.0]
    for array in map(np.ravel, arrays):
        sample = array[:: max(1, array.size // 200)]
        sample = sample[np.isfinite(sample)] if sample.dtype.kind == "f" else sample[:0]
        if sample.size == 1:
            samples.append(sample)
            scales += [abs(sample[0])] * 2
        elif sample.size:
            samples.append(sample)
            mean = np.abs(sample).mean()
            scales += [mean, sample.std(), np.ptp(sample) / 20, np.abs(sample).max()]
    for name in model.lines.keys() & model.data.keys():
        values = model.data[name]
        scales += [values.size, np.abs(values.ravel()[:1000]).mean() * values.size] if values.size > 1 else []
    program = model.formulas.program
    trees = [*program.roots.values(), *program.definitions.values()]
    scales += [abs(node.value) for tree in trees for node in walk(tree) if isinstance(node, Number)][:10]
    sizes = np.array(sorted(scales))
    return samples or [np.ones(1)], sizes[np.isfinite(sizes) & (sizes > 0)]


def guesses(model: Model, rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
    """(count, parameters): zeros, values of the data, and their scales, reciprocals and ratios, at random."""
    samples, scales = numbers_in(model)
    pool = np.concatenate([drawn(sample, rng, 64) for sample in samples])
    sizes = drawn(scales, rng, (3, *shape))
    factor = np.exp(rng.normal(0, 0.8, shape)) * drawn(SIGNS, rng, shape)
    kinds = [
        0.0 * factor,
        factor,
        drawn(pool, rng, shape),
        factor * sizes[0],
        factor / sizes[0],
        factor * sizes[1] / sizes[2],
        factor * 10.0 ** rng.uniform(-8, 8, shape),
    ]
    return np.choose(KINDS_CDF.searchsorted(rng.random(shape), side="right"), kinds)


def measurements(model: Model) -> tuple[Floats, Floats]:
    """The measured value and the width of each constrained element, in a model with many; NaN otherwise."""
    if model.layout.ordinary >= FEWEST_CONSTRAINED:
        constraints = constraints_of(model)
        if np.isfinite(constraints.measured).sum() >= FEWEST_CONSTRAINED:
            return constraints.measured, constraints.width
    return np.full(model.layout.size, np.nan), np.full(model.layout.size, np.nan)


def constrained(model: Model) -> Flags:
    """The ordinary elements that start about their `measurements`."""
    return np.isfinite(measurements(model)[0][: model.layout.ordinary])


def brought_inside(values: Floats, lower: Floats, upper: Floats, rng: np.random.Generator) -> Floats:
    """Guesses are read as distances from a single limit. Between two, many are just spread over the range."""
    share = rng.random(values.shape)
    width = upper - lower
    geometric = np.where(lower > 0, lower * (upper / lower) ** share, lower + width * 1e-6**share)
    spread = np.where(rng.random(values.shape) < 0.75, lower + width * share, geometric)
    distance = np.where(values == 0, 1.0, np.abs(values))
    outside = (values <= lower) | (values >= upper)
    moved = np.where(outside, np.where(np.isfinite(lower), lower + distance, upper - distance), values)
    return np.where(np.isfinite(width) & (outside | (rng.random(values.shape) < 0.6)), spread, moved)


@np.errstate(all="ignore")
def candidates(model: Model, rng: np.random.Generator, count: int) -> Floats:
    """(count, parameters): dispersed thetas within the limits, the first being the plainest guess.

    The likelihood need not exist at them.
    """
    measured, width = measurements(model)
    values = np.ones((count, len(measured)))
    values[:, np.isnan(measured)] = guesses(model, rng, (count, int(np.isnan(measured).sum())))
    roles = roles_in(model)
    played = np.zeros(values.shape, bool)
    # Most candidates follow every role at once, since one poor guess would hide the merit of the rest.
    in_role = rng.random(count) < 0.7
    for block in model.layout.blocks:
        if block.name in roles:
            values[in_role, block.span] = roles[block.name].guesses(
                rng, (int(in_role.sum()), block.size or 1)
            )
            played[in_role, block.span] = True
        if block.size and (block.size >= 6 or block.name not in roles):
            # The elements of a vector tend to be alike.
            alike = rng.random(count) < (0.4 if block.size < 6 else 0.9)
            jitter = 1 + 0.01 * rng.normal(size=(alike.sum(), block.size))
            values[alike, block.span] = values[alike, block.offset, None] * jitter
    played &= (values > model.lower) & (values < model.upper)
    values = np.where(played, values, brought_inside(values, model.lower, model.upper, rng))
    hinted = ~np.isnan(model.start) & (rng.random((count, 1)) < 0.3)
    values = np.where(hinted, model.start * np.exp(rng.normal(0, 0.4, values.shape)), values)
    values[0] = model.example
    if np.isfinite(measured).any():
        near = measured + width * rng.normal(size=values.shape) * rng.uniform(0, MOST_SCATTER, (count, 1))
        near[0] = np.where(np.isnan(model.start), measured, model.start)
        inside = np.clip(near, model.lower + INSIDE * width, model.upper - INSIDE * width)
        values = np.where(np.isnan(measured), values, inside)
    values = np.where(model.layout.integer, np.round(values), values)
    for block in model.layout.blocks:
        if block.ordered:
            values[:, block.span] = np.sort(values[:, block.span])
    return np.clip(values, model.lower, model.upper)
