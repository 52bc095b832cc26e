"""Each distribution of single values, and the forms in which a study may use one."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from tests.generated.densities import BERNSTEIN, DOUBLE_CRYSTAL_BALL, VOIGT
from tests.generated.peer import Problem

ROWS, BINS = 400, 24
REAL, POSITIVE, SHARE = None, {"min": 0}, {"min": 0, "max": 1}


@dataclass(frozen=True)
class Units:
    """Where a study's x lies. Half are near 1, and the rest are anywhere from microns to timestamps."""

    size: float
    origin: float

    @classmethod
    def drawn(cls, rng):
        if rng.random() < 0.5:
            return cls(1.0, rng.uniform(-3, 3))
        size = 10 ** rng.uniform(-7, 7)
        return cls(size, size * rng.choice([-1, 1]) * 10 ** rng.uniform(0, 5))


@dataclass(frozen=True)
class Shape:
    formula: str
    # SciPy's distribution, and its arguments for ours.
    peer: object
    arguments: Callable
    # The kind of each parameter, in the order a, b, c: a key of KINDS, then the range it is drawn from.
    parameters: tuple
    smooth: bool = True

    @property
    def discrete(self):
        return isinstance(self.peer, stats.rv_discrete)

    def __call__(self, function, x, theta):
        function = function.replace("pdf", "pmf") if self.discrete else function
        return getattr(self.peer, function)(x, *self.arguments(*theta))

    def truth(self, rng):
        units = Units.drawn(rng)
        return tuple(KINDS[kind][1](rng.uniform(low, high), units) for kind, low, high in self.parameters)

    def problem(self, truth, data, model, terms, **more):
        """`more` are further parameters, as (true value, limits)."""
        parameters = {name: KINDS[kind][0] for name, (kind, *_) in zip("abc", self.parameters, strict=False)}
        parameters |= {name: limits for name, (_, limits) in more.items()}
        study = {"data": data, "parameters": parameters, "model": model}
        return Problem(study, (*truth, *(value for value, _ in more.values())), terms, self.smooth)


# A parameter's limits, and how it follows the units of x.
KINDS = {
    "place": (REAL, lambda value, units: units.origin + units.size * value),
    "log place": (REAL, lambda value, units: np.log(units.size) + value),
    "width": (POSITIVE, lambda value, units: units.size * value),
    "rate": (POSITIVE, lambda value, units: value / units.size),
    "number": (REAL, lambda value, units: value),
    "positive": (POSITIVE, lambda value, units: value),
    "share": (SHARE, lambda value, units: value),
}
PLACE, WIDTH = ("place", -2, 2), ("width", 0.5, 3)


def same(*theta):
    return theta


SHAPES = {
    shape.formula.split("(")[0]: shape
    for shape in [
        Shape("normal(a, b)", stats.norm, same, (PLACE, WIDTH)),
        Shape(
            "lognormal(a, b)",
            stats.lognorm,
            lambda a, b: (b, 0, np.exp(a)),
            (("log place", -1, 2), ("positive", 0.2, 1)),
        ),
        Shape("student_t(c, a, b)", stats.t, lambda a, b, c: (c, a, b), (PLACE, WIDTH, ("positive", 1, 3))),
        Shape("cauchy(a, b)", stats.cauchy, same, (PLACE, WIDTH)),
        Shape("laplace(b, a)", stats.laplace, lambda a, b: (b, a), (WIDTH, PLACE), smooth=False),
        Shape("half_normal(a)", stats.halfnorm, lambda a: (0, a), (WIDTH,)),
        Shape("half_cauchy(a)", stats.halfcauchy, lambda a: (0, a), (WIDTH,)),
        Shape("uniform(0, a)", stats.uniform, lambda a: (0, a), (WIDTH,), smooth=False),
        Shape("log_uniform(1, a)", stats.loguniform, lambda a: (1, a), (("positive", 5, 500),), smooth=False),
        Shape("exponential(scale=a)", stats.expon, lambda a: (0, a), (WIDTH,)),
        Shape(
            "gamma(a, rate=b)",
            stats.gamma,
            lambda a, b: (a, 0, 1 / b),
            (("positive", 0.6, 8), ("rate", 0.5, 3)),
        ),
        Shape("inverse_gamma(a, b)", stats.invgamma, lambda a, b: (a, 0, b), (("positive", 2, 8), WIDTH)),
        Shape("weibull(a, b)", stats.weibull_min, lambda a, b: (a, 0, b), (("positive", 0.7, 5), WIDTH)),
        Shape("beta(a, b)", stats.beta, same, (("positive", 0.7, 8), ("positive", 0.7, 8))),
        Shape("lkj(a)", stats.beta, lambda a: (a, a, -1, 2), (("positive", 0.7, 8),)),
        Shape("chi2(a)", stats.chi2, same, (("positive", 1, 30),)),
        Shape("power_law(a, 1, inf)", stats.pareto, lambda a: (a - 1,), (("number", 1.8, 4),)),
        Shape(
            "crystal_ball(a, b, c, 4)",
            stats.crystalball,
            lambda a, b, c: (c, 4, a, b),
            (PLACE, WIDTH, ("positive", 0.6, 1.2)),
        ),
        Shape(
            "double_crystal_ball(a, b, c, 4, 1.5, 3)",
            DOUBLE_CRYSTAL_BALL,
            same,
            (PLACE, WIDTH, ("positive", 0.6, 1.2)),
        ),
        Shape("voigt(a, b, c)", VOIGT, same, (PLACE, ("width", 1.5, 3), ("width", 1, 2))),
        Shape(
            "exp_normal(a, b, c)",
            stats.exponnorm,
            lambda a, b, c: (c / b, a, b),
            (PLACE, ("width", 0.5, 1), ("width", 1.5, 3)),
        ),
        Shape(
            "gev(a, b, c)",
            stats.genextreme,
            lambda a, b, c: (-c, a, b),
            (PLACE, WIDTH, ("number", -0.3, 0.4)),
        ),
        Shape(
            "bernstein([1, a, b], -2, 5)",
            BERNSTEIN,
            lambda a, b: (-2, 7, 1, a, b),
            (("positive", 1, 3), ("positive", 0.5, 2)),
        ),
        Shape("poisson(a)", stats.poisson, same, (("positive", 2, 60),)),
        Shape("continuous_poisson(a)", stats.poisson, same, (("positive", 2, 60),)),
        Shape("binomial(30, a)", stats.binom, lambda a: (30, a), (("share", 0.1, 0.8),)),
        Shape(
            "negative_binomial(a, b)",
            stats.nbinom,
            lambda a, b: (b, b / (a + b)),
            (("positive", 5, 40), ("positive", 1, 5)),
        ),
    ]
}


def drawn(shape, truth, rng, lowest=0.0, highest=1.0):
    """Rows between two values of the cdf: as they come, rising or falling."""
    x = shape("ppf", rng.uniform(lowest, highest, ROWS), truth)
    return [x, np.sort(x), np.sort(x)[::-1]][rng.integers(3)]


def window(shape, truth, rng, most=0.12):
    low, high = shape("ppf", [rng.uniform(0.005, most), 1 - rng.uniform(0.005, most)], truth)
    return float(low), float(high)


def ends(shape, theta, low, high):
    """P(X < low) and P(X <= high)."""
    return shape("cdf", low - shape.discrete, theta), shape("cdf", high, theta)


def log_in_window(shape, x, theta, low, high):
    """Minus infinity where SciPy's own difference has too few digits to judge by."""
    before, through = ends(shape, theta, low, high)
    share = np.where(through - before > 1e-7 * through, through - before, np.inf)
    return shape("logpdf", x, theta) - np.log(np.where(share > 1e-200, share, np.inf))


def plain(shape, rng):
    x = drawn(shape, truth := shape.truth(rng), rng)
    problem = shape.problem(truth, {"x": x}, {"x": shape.formula}, lambda *t: shape("logpdf", x, t))
    # The default for a normal is a convention of least squares, and not the curvature.
    return replace(problem, fit={"errors": "hessian"}) if shape.peer is stats.norm else problem


def truncated(shape, rng):
    low, high = window(shape, truth := shape.truth(rng), rng)
    x = drawn(shape, truth, rng, *ends(shape, truth, low, high))
    data, model = {"x": x, "low": low, "high": high}, {"x": f"truncated({shape.formula}, low, high)"}
    return shape.problem(truth, data, model, lambda *t: log_in_window(shape, x, t, low, high))


def censored(shape, rng):
    low, high = window(shape, truth := shape.truth(rng), rng, 0.25)
    x = np.clip(drawn(shape, truth, rng), low, high)

    def terms(*theta):
        above = shape("logsf", high - shape.discrete, theta)
        return np.where(
            x <= low, shape("logcdf", low, theta), np.where(x >= high, above, shape("logpdf", x, theta))
        )

    model = {"x": f"censored({shape.formula}, low=low, high=high)"}
    return shape.problem(truth, {"x": x, "low": low, "high": high}, model, terms)


def binned(shape, rng):
    low, high = window(shape, truth := shape.truth(rng), rng, 0.04)
    edges, events = np.linspace(low, high, BINS + 1), 10 ** rng.uniform(2.5, 5)
    if shape.discrete:
        edges = low - 0.5 + np.ceil((high - low + 1) / BINS) * np.arange(BINS + 1)

    def shares(theta):
        below = shape("cdf", edges, theta)
        by_side = np.where(below[..., 1:] < 0.5, np.diff(below), -np.diff(shape("sf", edges, theta)))
        return np.where(by_side.sum(axis=-1, keepdims=True) > 1e-7, by_side, np.nan)

    def terms(*theta):
        return stats.poisson.logpmf(counts, theta[-1] * shares(theta[:-1]))

    counts = rng.poisson(events * shares(truth))
    model = {"counts": f"poisson(n * binned({shape.formula}, edges))"}
    return shape.problem(truth, {"counts": counts, "edges": edges}, model, terms, n=(events, POSITIVE))


def mixed(shape, rng):
    """In a window, on a flat background."""
    low, high = window(shape, truth := shape.truth(rng), rng, 0.02)
    flat = rng.integers(low, high + 1, ROWS) if shape.discrete else rng.uniform(low, high, ROWS)
    x = np.where(rng.random(ROWS) < 0.8, drawn(shape, truth, rng, *ends(shape, truth, low, high)), flat)

    def terms(*theta):
        logs = log_in_window(shape, x, theta, low, high)
        logs = np.where((logs == -np.inf).all(axis=1, keepdims=True), np.nan, logs)
        return np.log(0.8 * np.exp(logs) + 0.2 / (high - low + shape.discrete))

    background = "discrete_uniform" if shape.discrete else "uniform"
    model = {"x": f"mixture(0.8, truncated({shape.formula}, low, high), 0.2, {background}(low, high))"}
    return shape.problem(truth, {"x": x, "low": low, "high": high}, model, terms)


def flagged(shape, rng):
    """Survival times, of subjects who enter late and may leave early."""
    truth = shape.truth(rng)
    entry = shape("ppf", first := rng.uniform(0, 0.3, ROWS), truth)
    event, leaving = shape("ppf", rng.uniform(first, 1, (2, ROWS)) ** [[1], [0.3]], truth)
    x, left = np.minimum(event, leaving), leaving < event

    def terms(*theta):
        reached = shape("logsf", entry, theta)
        seen = np.where(left, shape("logsf", x, theta), shape("logpdf", x, theta))
        return np.where(reached > -1e4, seen - reached, np.nan)

    model = {"x": f"censored(truncated({shape.formula}, low=entry), above=left)"}
    return shape.problem(truth, {"x": x, "entry": entry, "left": 1.0 * left}, model, terms)


def in_two_lines(shape, rng):
    """The plain form, with its rows dealt into two lines in either order."""
    whole = plain(shape, rng)
    data = dict(zip("xy", np.split(whole.study["data"]["x"], [ROWS // 4]), strict=True))
    model = dict.fromkeys(map(str, rng.permutation(["x", "y"])), shape.formula)
    return replace(whole, study=whole.study | {"data": data, "model": model})
