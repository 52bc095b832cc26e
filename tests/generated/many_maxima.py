"""Families whose maximum is hard to reach: sinusoids and poles."""

from functools import partial
from itertools import product

import numpy as np
from scipy import optimize, stats

from tests.generated.peer import Problem
from tests.generated.shapes import POSITIVE, REAL

POINTS = 60
# The angle in `a` and the phase `p`, and the value of `a` for an angular frequency.
ANGLES = {
    "period": ("2 * pi * t / a + p", lambda t, a, p: 2 * np.pi * t / a + p, lambda w: 2 * np.pi / w),
    "frequency": ("a * t + p", lambda t, a, p: a * t + p, lambda w: w),
    "epoch": ("2 * pi * a * (t - p)", lambda t, a, p: 2 * np.pi * a * (t - p), lambda w: w / (2 * np.pi)),
}


def sinusoid(form, is_even, is_limited, rng):
    """An amplitude of 3 to 30 times the noise, with up to 1,000 cycles or, for even rows, to Nyquist's."""
    formula, angle, value_of = ANGLES[form]
    span, height = 10 ** rng.uniform(-3, 5, 2)
    origin = span * rng.choice([0, 0, 3, 1000])
    t = origin + span * (np.linspace(0, 1, POINTS) if is_even else rng.random(POINTS))
    cycles = rng.uniform(1.5, POINTS / 2 - 2) if is_even else 10 ** rng.uniform(0.3, 3)
    phase = origin + span * rng.random() if form == "epoch" else rng.uniform(-np.pi, np.pi)
    truth = (
        value_of(2 * np.pi * cycles / span),
        height,
        phase,
        height * rng.normal(),
        height / rng.uniform(3, 30),
    )

    def terms(a, k, p, c, s):
        return stats.norm.logpdf(y, c + k * np.sin(angle(t, a, p)), s)

    y = rng.normal(truth[3] + height * np.sin(angle(t, truth[0], phase)), truth[4])
    low, high = sorted(value_of(2 * np.pi * np.array([0.5, 3000]) / span))
    study = {
        "data": {"t": t, "y": y},
        "parameters": {
            "a": {"min": low, "max": high} if is_limited else POSITIVE,
            **{"k": POSITIVE, "p": REAL, "c": REAL, "s": POSITIVE},
        },
        "model": {"y": f"normal(c + k * sin({formula}), s)"},
    }
    return Problem(study, truth, terms, repeats=True, fit={"errors": "hessian"})


def pole(rng):
    """A noisy saturation curve. Its `truth` is the best fit with the pole anywhere, between rows too."""
    x = rng.uniform(0.1, 10, 12)
    y = rng.normal(3 * x / (2 + x), 1.5)

    def fitted(a):
        shape = x / (a + x)
        return shape @ y / (shape @ shape), y @ y - (shape @ y) ** 2 / (shape @ shape)

    edges = np.r_[-1e3, np.sort(-x), 1e3]
    grid = (edges[:-1, None] + np.diff(edges)[:, None] * stats.norm.cdf(np.linspace(-4.5, 4.5, 200))).ravel()
    best = np.argmin([fitted(a)[1] for a in grid]).clip(1, len(grid) - 2)
    a = optimize.minimize_scalar(lambda a: fitted(a)[1], bounds=grid[[best - 1, best + 1]]).x
    study = {
        "data": {"x": x, "y": y},
        "parameters": {"a": REAL, "b": REAL},
        "model": {"y": "normal(b * x / (a + x), 1.5)"},
    }
    return Problem(study, (a, fitted(a)[0]), lambda a, b: stats.norm.logpdf(y, b * x / (a + x), 1.5), False)


FAMILIES = {
    f"sinusoid {form}, {'even' if even else 'uneven'}, {'limited' if limited else 'unlimited'}": partial(
        sinusoid, form, even, limited
    )
    for form, even, limited in product(ANGLES, (False, True), (False, True))
} | {"pole": pole}
