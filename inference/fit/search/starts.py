"""Starting points, guessed from the sizes of the numbers in the data and the model."""

from collections.abc import Sequence
from copy import deepcopy

import numpy as np

from inference.arrays import Flags, Floats
from inference.fit.search.start_heuristics import Role, drawn, roles_in
from inference.formula.tree import Number, walk
from inference.model.constraints import constraints_of
from inference.model.model import Model, once_per_model
from inference.numerics.lockstep import together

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


class UnlikeNumbers(Exception):
    """Of models that are guessed for together, the `others` have zeros or gaps where the first has none."""

    def __init__(self, others: Flags) -> None:
        self.others = others


def kept(values: Floats, wanted: Flags) -> Floats:
    """The wanted columns of (models, values)."""
    if (others := (wanted != wanted[0]).any(axis=1)).any():
        raise UnlikeNumbers(others)
    return np.ascontiguousarray(values.compress(wanted[0], axis=1))


def numbers_in(models: Sequence[Model]) -> tuple[list[Floats], Floats]:
    """Samples of each array, which a position may be like, and magnitudes that a scale may be like.

    Each is (models, values).
    """
    first, ones = models[0], np.ones(len(models))
    arrays = ([*model.data.values(), *model.formulas.constants.values()][:MOST_ARRAYS] for model in models)
    samples, scales = [], [ones]
    for alike in (alike for alike in zip(*arrays, strict=True) if alike[0].dtype.kind == "f"):
        sample = np.array([array.ravel()[:: max(1, array.size // 200)] for array in alike])
        if (sample := kept(sample, np.isfinite(sample))).size:
            samples.append(sample)
            mean = (sizes := np.abs(sample)).mean(axis=1)
            spreads = [sample.std(axis=1), np.ptp(sample, axis=1) / 20] if sample.shape[1] > 1 else []
            scales += [mean, *spreads, sizes.max(axis=1)]
    for name in first.lines.keys() & first.data.keys():
        if (size := first.data[name].size) > 1:
            leading = np.abs([model.data[name].ravel()[:1000] for model in models])
            scales += [size * ones, size * leading.mean(axis=1)]
    program = first.formulas.program
    trees = [*program.roots.values(), *program.definitions.values()]
    written = [abs(node.value) for tree in trees for node in walk(tree) if isinstance(node, Number)]
    sizes = np.sort(np.transpose([*scales, *np.outer(written[:10], ones)]), axis=1)
    return samples or [ones[:, None]], kept(sizes, np.isfinite(sizes) & (sizes > 0))


@once_per_model
def numbers_of(model: Model) -> tuple[list[Floats], Floats]:
    return numbers_in([model])


def guesses(models: Sequence[Model], rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
    """(models, count, parameters): zeros, values of the data, and their scales, reciprocals and ratios."""
    samples, scales = numbers_in(models) if models[1:] else numbers_of(models[0])
    pool = np.concatenate([drawn(sample, rng, 64) for sample in samples], axis=1)
    first, second, third = rng.integers(scales.shape[1], size=(3, *shape))
    factor = np.exp(rng.normal(0, 0.8, shape)) * drawn(SIGNS, rng, shape)
    seen, power = rng.integers(pool.shape[1], size=shape), 10.0 ** rng.uniform(-8, 8, shape)
    kind = KINDS_CDF.searchsorted(rng.random(shape), side="right")
    # Each guess is a factor, times one of these numbers, over another.
    numbers, one = np.hstack([scales, pool, np.ones((len(pool), 1))]), -1
    times = np.choose(kind, [0.0 * factor, factor, 1.0, factor, factor, factor, factor * power])
    above = np.choose(kind, [one, one, scales.shape[1] + seen, first, one, second, one])
    below = np.choose(kind, [one, one, one, one, first, third, one])
    return np.asarray(times * numbers.take(above, axis=1) / numbers.take(below, axis=1))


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
    shape, width = values.shape[1:], upper - lower
    share = rng.random(shape)
    is_even, is_spread = rng.random(shape) < 0.75, rng.random(shape) < 0.6
    distance = np.where(values == 0, 1.0, np.abs(values))
    outside = (values <= lower) | (values >= upper)
    moved = np.where(outside, np.where(np.isfinite(lower), lower + distance, upper - distance), values)
    if not np.isfinite(width).any():
        return moved
    geometric = np.where(lower > 0, lower * (upper / lower) ** share, lower + width * 1e-6**share)
    spread = np.where(is_even, lower + width * share, geometric)
    return np.where(np.isfinite(width) & (outside | is_spread), spread, moved)


def candidates(model: Model, rng: np.random.Generator, count: int) -> Floats:
    """(count, parameters): dispersed thetas within the limits, the first being the plainest guess.

    The likelihood need not exist at them.
    """
    found: Floats = candidates_of([model], rng, count)[0]
    return found


def seeded_candidates(model: Model, count: int) -> tuple[Floats, np.random.Generator]:
    """The `candidates` from a seed of 0, and the generator after them. Sweep points make theirs together."""
    if not model.is_pooled or model.layout.size >= FEWEST_CONSTRAINED:
        return candidates(model, rng := np.random.default_rng(0), count), rng
    thetas, shared = together(_seeded, (count, model.layout.size), (model, count))
    return thetas, deepcopy(shared)


def _seeded(requests: Sequence[tuple[Model, int]]) -> list[tuple[Floats, np.random.Generator]]:
    models, (count, *_) = zip(*requests, strict=True)
    return list(zip(*candidates_for_each(models, count), strict=True))


def candidates_for_each(models: Sequence[Model], count: int) -> tuple[Floats, list[np.random.Generator]]:
    """(models, count, parameters): what each would get alone from a seed of 0; and its generator then."""
    found, rngs = np.empty((len(models), count, models[0].layout.size)), np.empty(len(models), object)
    forms = np.array([id(model.facts) for model in models])
    groups = [np.flatnonzero(forms == form) for form in np.unique(forms)]
    while groups:
        rngs[alike := groups.pop()] = rng = np.random.default_rng(0)
        try:
            found[alike] = candidates_of([models[i] for i in alike.tolist()], rng, count)
        except UnlikeNumbers as unlike:
            groups += [alike[unlike.others], alike[~unlike.others]]
    return found, list(rngs)


@np.errstate(all="ignore")
def candidates_of(models: Sequence[Model], rng: np.random.Generator, count: int) -> Floats:
    """The `candidates` that each would get from that generator, for models of one form and constraints."""
    layout, (measured, width) = models[0].layout, measurements(models[0])
    each = np.array([(model.lower, model.upper, model.start, model.example) for model in models])
    # Limits that all share are given once, which spares NumPy loops as short as the parameters.
    each = each[:1] if len(each) > 1 and each[1:].tobytes() == each[:-1].tobytes() else each
    lower, upper, start, example = each.swapaxes(0, 1)[:, :, None].repeat(count, axis=2)
    values, shape = np.ones((len(models), count, layout.size)), (count, layout.size)
    values[..., np.isnan(measured)] = guesses(models, rng, (count, int(np.isnan(measured).sum())))
    roles, played = roles_in(models[0]), np.zeros(shape, bool)
    # Most candidates follow every role at once, since one poor guess would hide the merit of the rest.
    in_role = rng.random(count) < 0.7
    for block in layout.blocks:
        if block.name in roles:
            role = Role(roles[block.name].part, np.array([roles_in(m)[block.name].among for m in models]))
            values[:, in_role, block.span] = role.guesses(rng, (int(in_role.sum()), block.size or 1))
            played[in_role, block.span] = True
        if block.size and (block.size >= 6 or block.name not in roles):
            # The elements of a vector tend to be alike.
            alike = rng.random(count) < (0.4 if block.size < 6 else 0.9)
            jitter = 1 + 0.01 * rng.normal(size=(alike.sum(), block.size))
            values[:, alike, block.span] = values[:, alike, block.offset, None] * jitter
    played = played & (values > lower) & (values < upper)
    values = np.where(played, values, brought_inside(values, lower, upper, rng))
    hinted = ~np.isnan(start) & (rng.random((count, 1)) < 0.3)
    values = np.where(hinted, start * np.exp(rng.normal(0, 0.4, shape)), values)
    values[:, :1] = example[:, :1]
    if np.isfinite(measured).any():
        near = measured + width * rng.normal(size=shape) * rng.uniform(0, MOST_SCATTER, (count, 1))
        near[0] = np.where(np.isnan(models[0].start), measured, models[0].start)
        inside = np.clip(near, lower + INSIDE * width, upper - INSIDE * width)
        values = np.where(np.isnan(measured), values, inside)
    values = np.where(layout.integer, np.round(values), values) if layout.integer.any() else values
    for block in layout.blocks:
        if block.ordered:
            values[..., block.span] = np.sort(values[..., block.span])
    return np.clip(values, lower, upper)
