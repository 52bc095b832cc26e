"""The kinds of study that are generated. A family is a function from a random generator to a `Problem`.

Its formulas and the lengths of its data stay the same from seed to seed, so that it is compiled once.
"""

import re
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special, stats

from tests.generated import many_maxima, shapes
from tests.generated.peer import Problem
from tests.generated.shapes import POSITIVE, REAL, ROWS, SHAPES, SHARE, Units

POINTS, CORRELATED = 60, 40


def rescaled(family, rng):
    """Each parameter in units of its own, which a definition undoes."""
    problem = family(rng)
    factors, study = 10 ** rng.uniform(-8, 8, len(problem.truth)), problem.study
    pattern = re.compile(rf"\b({'|'.join(problem.names)})\b")
    study = {
        "data": study["data"] | {f"{name}_unit": f for name, f in zip(problem.names, factors, strict=True)},
        "parameters": {
            name: keys and {key: limit / factor for key, limit in keys.items()}
            for (name, keys), factor in zip(study["parameters"].items(), factors, strict=True)
        },
        "define": {f"{name}_plain": f"{name} * {name}_unit" for name in problem.names},
        "model": {name: pattern.sub(r"\1_plain", line) for name, line in study["model"].items()},
    }

    def terms(*theta):
        return problem.terms(*(value * factor for value, factor in zip(theta, factors, strict=True)))

    return replace(problem, study=study, truth=tuple(problem.truth / factors), terms=terms)


def respelled(family, formula, rng):
    """The same likelihood, with its one line written another way."""
    problem = family(rng)
    return replace(problem, study=problem.study | {"model": dict.fromkeys(problem.study["model"], formula)})


# A mean, as a formula and in NumPy; and its true parameters, for x from `x0` over a span `w` and y near `h`.
CURVES = {
    "line": ("a + b * x", lambda x, a, b: a + b * x, lambda x0, w, h, u: (h * (u() - x0 / w), h / w)),
    "decay": (
        "b * exp(-a * (x - x0)) + c",
        lambda x, a, b, c: b * np.exp(-a * x) + c,
        lambda x0, w, h, u: (5 * u() / w, h * u(), h * (u() - 1)),
    ),
    "growth curve": (
        "c * logistic((x - a) / b)",
        lambda x, a, b, c: c * special.expit((x - a) / b),
        lambda x0, w, h, u: (x0 + 0.4 * w * u(), 0.08 * w * u(), h * u()),
    ),
    "peak": (
        "c * exp(-((x - a) / b)^2 / 2) + d",
        lambda x, a, b, c, d: c * np.exp(-(((x - a) / b) ** 2) / 2) + d,
        lambda x0, w, h, u: (x0 + 0.5 * w * u(), 0.06 * w * u(), h * u(), h * (u() - 1)),
    ),
    "saturation": (
        "b * (x - x0) / (a + (x - x0))",
        lambda x, a, b: b * x / (a + x),
        lambda x0, w, h, u: (0.2 * w * u(), h * u()),
    ),
    "Hill": (
        "b / (1 + (a / (x - x0))^c)",
        lambda x, a, b, c: b / (1 + (a / x) ** c),
        lambda x0, w, h, u: (0.3 * w * u(), h * u(), 3 * u()),
    ),
    "power": (
        "b * (x - x0)^a",
        lambda x, a, b: b * x**a,
        lambda x0, w, h, u: (a := u() ** 2, h / w**a),
    ),
}


def regression(curve, rng):
    formula, mean, true_values = CURVES[curve]
    units, height = Units.drawn(rng), Units.drawn(rng).size
    x = units.origin + units.size * rng.uniform(0.01, 1, POINTS)
    read = x - units.origin if "x0" in formula else x
    truth = true_values(units.origin, units.size, height, lambda: rng.uniform(0.5, 1.5))
    noise = height * 10 ** rng.uniform(-3, -1)
    y = rng.normal(mean(read, *truth), noise)
    # A width that enters only by its square has a mirror image.
    parameters = {name: POSITIVE if (curve, name) == ("peak", "b") else REAL for name in "abcd"[: len(truth)]}
    study = {
        "data": {"x": x, "y": y} | ({"x0": units.origin} if "x0" in formula else {}),
        "parameters": parameters | {"s": POSITIVE},
        "model": {"y": f"normal({formula}, s)"},
    }

    def terms(*theta):
        return stats.norm.logpdf(y, mean(read, *theta[:-1]), theta[-1])

    return Problem(study, (*truth, noise), terms, fit={"errors": "hessian"})


# A distribution of the linear predictor, and SciPy's with its arguments.
RESPONSES = {
    "poisson": ("poisson(exp({}))", stats.poisson, lambda eta: (np.exp(eta),)),
    "bernoulli": ("bernoulli(logistic({}))", stats.bernoulli, lambda eta: (special.expit(eta),)),
    "probit": ("binomial(8, cdf(normal(0, 1), {}))", stats.binom, lambda eta: (8, special.ndtr(eta))),
    "negative_binomial": (
        "negative_binomial(exp({}), 3)",
        stats.nbinom,
        lambda eta: (3, 3 / (3 + np.exp(eta))),
    ),
}


def generalised(response, rng):
    formula, peer, arguments = RESPONSES[response]
    units = Units.drawn(rng)
    x, slope = units.origin + units.size * rng.normal(size=ROWS), rng.uniform(-1, 1) / units.size
    truth = slope, rng.uniform(-1, 1) - slope * units.origin
    y = peer.rvs(*arguments(truth[1] + slope * x), random_state=rng)
    study = {
        "data": {"x": x, "y": y},
        "parameters": {"a": REAL, "b": REAL},
        "model": {"y": formula.format("b + a * x")},
    }
    return Problem(study, truth, lambda a, b: peer.logpmf(y, *arguments(b + a * x)))


def peak_on_a_background(extended, rng):
    units = Units.drawn(rng)
    low, high = abs(units.origin), abs(units.origin) + 10 * units.size
    share, place = rng.uniform(0.2, 0.5), low + units.size * rng.uniform(2, 8)
    width, fall = units.size * rng.uniform(0.1, 0.5), units.size * rng.uniform(3, 8)

    def parts(place, width, fall):
        return (
            (stats.truncnorm, ((low - place) / width, (high - place) / width, place, width)),
            (stats.truncexpon, ((high - low) / fall, low, fall)),
        )

    draws = (peer.rvs(*given, size=ROWS, random_state=rng) for peer, given in parts(place, width, fall))
    x = np.where(rng.random(ROWS) < share, *draws)

    def terms(signal, place, width, fall, *background):
        peak = stats.norm.pdf(x, place, width) / np.diff(stats.norm.cdf([low, high], place, width))
        rest = background[0] if extended else 1 - signal
        logs = np.log(signal * peak + rest * stats.truncexpon.pdf(x, *parts(place, width, fall)[1][1]))
        return logs - (signal + rest) / ROWS if extended else logs

    peak, slope = "truncated(normal(m, w), low, high)", "truncated(exponential(scale=k), low, high)"
    parameters = {
        "s": POSITIVE if extended else SHARE,
        "m": {"min": low, "max": high},
        "w": POSITIVE,
        "k": POSITIVE,
    }
    truth = (share * ROWS if extended else share, place, width, fall)
    if extended:
        parameters["b"], truth = POSITIVE, (*truth, (1 - share) * ROWS)
    line = f"extended(s, {peak}, b, {slope})" if extended else f"mixture(s, {peak}, 1 - s, {slope})"
    study = {"data": {"x": x, "low": low, "high": high}, "parameters": parameters, "model": {"x": line}}
    return Problem(study, truth, terms)


def categories(counted, rng):
    """Blood groups under Hardy-Weinberg proportions, one by one or counted."""

    def chances(a, b):
        return np.hstack([a * (2 - a - 2 * b), b * (2 - b - 2 * a), 2 * a * b, (1 - a - b) ** 2])

    def terms(a, b):
        logs = np.where(a + b < 1, np.log(chances(a, b)), np.nan)
        if counted:
            return counts * logs - special.gammaln(counts + 1) + special.gammaln(ROWS + 1) / 4
        return logs[:, x]

    truth = tuple(rng.uniform(0.1, 0.35, 2))
    x = rng.choice(4, ROWS, p=chances(*truth))
    counts, p = (
        np.bincount(x, minlength=4),
        "[a * (2 - a - 2 * b), b * (2 - b - 2 * a), 2 * a * b, (1 - a - b) * abs(1 - a - b)]",
    )
    model = {"x": f"multinomial({ROWS}, {p})" if counted else f"categorical({p})"}
    return Problem(
        {"data": {"x": counts if counted else x}, "parameters": {"a": SHARE, "b": SHARE}, "model": model},
        truth,
        terms,
    )


def ordinal(rng):
    x, truth = rng.normal(size=ROWS), (rng.uniform(-1, 1), rng.uniform(-1.5, 0), rng.uniform(0.5, 2))
    y = np.searchsorted(truth[1:], truth[0] * x + rng.logistic(size=ROWS))

    def terms(a, b, c):
        first, second = special.expit(b - a * x), special.expit(c - a * x)
        return np.log(np.choose(y, [first, second - first, 1 - second]))

    model = {"y": "ordered_logistic(a * x, [b, c])"}
    study = {"data": {"x": x, "y": y}, "parameters": dict.fromkeys("abc", REAL), "model": model}
    return Problem(study, truth, terms)


def inflated(rng):
    truth = rng.uniform(2, 9), rng.uniform(0.1, 0.6)
    x = rng.poisson(truth[0], ROWS) * (rng.random(ROWS) > truth[1])
    model = {"x": "zero_inflated(b, poisson(a))"}
    study = {"data": {"x": x}, "parameters": {"a": POSITIVE, "b": SHARE}, "model": model}
    return Problem(study, truth, lambda a, b: np.log(b * (x == 0) + (1 - b) * stats.poisson.pmf(x, a)))


def angles(rng):
    """On either usual turn, with a flat background."""
    truth, low = (rng.uniform(2, 9), rng.uniform(-3, 3)), rng.choice([0, -np.pi])
    x = np.where(rng.random(ROWS) < 0.8, rng.vonmises(*truth[::-1], ROWS), rng.uniform(0, 2 * np.pi, ROWS))
    x = (x - low) % (2 * np.pi) + low
    study = {
        "data": {"x": x, "low": low},
        "parameters": {"a": POSITIVE, "b": REAL},
        "model": {"x": "mixture(0.8, von_mises(b, a), 0.2, uniform(low, low + 2 * pi))"},
    }
    return Problem(
        study, truth, lambda a, b: np.log(0.8 * stats.vonmises.pdf(x, a, b) + 0.1 / np.pi), repeats=True
    )


def two_observables(rng):
    truth = rng.uniform(1, 3), rng.uniform(0.2, 0.6), rng.uniform(-1, 1)
    is_signal = rng.random(ROWS) < truth[1]
    m = np.where(is_signal, rng.normal(truth[2], 1, ROWS), rng.uniform(-6, 6, ROWS))
    t = rng.exponential(np.where(is_signal, truth[0], 0.5))

    def terms(a, b, c):
        signal = stats.norm.pdf(m, c) * stats.expon.pdf(t, 0, a)
        return np.log(b * signal + (1 - b) * stats.uniform.pdf(m, -6, 12) * stats.expon.pdf(t, 0, 0.5))

    signal, rest = "normal(c, 1), exponential(scale=a)", "uniform(-6, 6), exponential(scale=0.5)"
    model = {"m, t": f"mixture(b, product({signal}), 1 - b, product({rest}))"}
    study = {"data": {"m": m, "t": t}, "parameters": {"a": POSITIVE, "b": SHARE, "c": REAL}, "model": model}
    return Problem(study, truth, terms)


def correlated(rng):
    """Measurements of one quantity, whose errors are correlated up to a common factor."""
    units, lags = Units.drawn(rng), np.abs(np.subtract.outer(*[np.arange(CORRELATED)] * 2))
    cov = rng.uniform(0.2, 0.9) ** lags
    root, truth = np.linalg.cholesky(cov), (units.origin, units.size)
    x = units.origin + units.size * root @ rng.normal(size=CORRELATED)

    def terms(a, b):
        return stats.norm.logpdf(np.linalg.solve(root, (x - a).T).T, 0, b) - np.log(np.diag(root))

    study = {
        "data": {"x": x, "cov": cov},
        "parameters": {"a": REAL, "b": POSITIVE},
        "model": {"x": "mvnormal(a, b^2 * cov)"},
    }
    return Problem(study, truth, terms)


FAMILIES = {
    f"{form.__name__} {name}": partial(form, shape)
    for name, shape in SHAPES.items()
    for form in (shapes.plain, shapes.truncated, shapes.censored, shapes.binned, shapes.mixed)
    if name != "continuous_poisson" or form is shapes.plain
}
FAMILIES |= {
    f"flagged {name}": partial(shapes.flagged, SHAPES[name])
    for name in ("exponential", "weibull", "lognormal")
}
FAMILIES |= {
    f"two lines of {name}": partial(shapes.in_two_lines, SHAPES[name]) for name in ("cauchy", "gamma")
}
FAMILIES |= {f"regression {curve}": partial(regression, curve) for curve in CURVES}
FAMILIES |= {f"regression {response}": partial(generalised, response) for response in RESPONSES}
FAMILIES |= {
    "peak as a fraction": partial(peak_on_a_background, False),
    "peak as a yield": partial(peak_on_a_background, True),
    "categorical": partial(categories, False),
    "multinomial": partial(categories, True),
    "ordered_logistic": ordinal,
    "zero_inflated": inflated,
    "von_mises": angles,
    "product": two_observables,
    "mvnormal": correlated,
}
FAMILIES |= {
    f"rescaled {name}": partial(rescaled, FAMILIES[name])
    for name in ("truncated normal", "plain weibull", "binned lognormal", "regression decay")
}
FAMILIES |= {
    f"respelled {name}": partial(respelled, FAMILIES[name], formula)
    for name, formula in {
        "truncated normal": "density(exp(-((x - a) / b)^2 / 2), low, high)",
        "truncated exponential": "truncated(weibull(1, a), low, high)",
        "plain cauchy": "student_t(1, a, b)",
        "binned normal": "poisson(n * (cdf(normal(a, b), edges[1:]) - cdf(normal(a, b), edges[:-1])))",
        "regression bernoulli": "binomial(1, (1 + tanh((b + a * x) / 2)) / 2)",
    }.items()
}
FAMILIES |= many_maxima.FAMILIES
