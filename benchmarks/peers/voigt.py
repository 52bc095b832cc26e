"""Toys of a Voigt peak by iminuit, with SciPy's profile called from numba, as numba-stats does.

`python -m benchmarks.peers.voigt TRUTH COUNT`, with the truth as a JSON list, prints as `minuit` does.
"""

import ctypes
import json
import math
import sys

import numpy as np
from numba.extending import get_cython_function_address

from benchmarks.peers.minuit import Fit, jit, on_all_cores

LOW, HIGH, GAMMA = 60.0, 120.0, 1.2476
NODES, WEIGHTS = np.polynomial.legendre.leggauss(48)
profile = ctypes.CFUNCTYPE(*[ctypes.c_double] * 4)(
    get_cython_function_address("scipy.special.cython_special", "voigt_profile")
)


@jit
def cost(p, masses):
    s, b, centre, sigma, slope = p
    first, last, area = math.asinh((LOW - centre) / 2), math.asinh((HIGH - centre) / 2), 0.0
    for k in range(len(NODES)):
        u = first + (last - first) * (NODES[k] + 1) / 2
        area += WEIGHTS[k] * (last - first) * math.cosh(u) * profile(2 * math.sinh(u), sigma, GAMMA)
    peak, flat, total = s / area, b * slope / -math.expm1(-slope * (HIGH - LOW)), s + b
    for mass in masses:
        total -= math.log(
            peak * profile(mass - centre, sigma, GAMMA) + flat * math.exp(-slope * (mass - LOW))
        )
    return total


def toy(rng, s, b, centre, sigma, slope):
    count = rng.poisson(s)
    peak = centre + sigma * rng.normal(size=2 * count) + GAMMA * rng.standard_cauchy(2 * count)
    rest = LOW - np.log1p(rng.random(rng.poisson(b)) * np.expm1(-slope * (HIGH - LOW))) / slope
    return np.r_[peak[(peak > LOW) & (peak < HIGH)][:count], rest]


def spread(job):
    """Of the fitted centre."""
    truth, seed, count = job
    rng, centres = np.random.default_rng(seed), []
    fit = Fit(cost, truth, [45, 20, 0.07, 0.09, 0.009], [(0, None), (0, None), None, (0, None), (0, None)])
    for _ in range(count):
        fit.data = (toy(rng, *truth),)
        fit()
        centres.append(fit.minuit.values[2])
    return np.std(centres)


def main(truth, count):
    spread((truth, 0, 1))
    return on_all_cores(spread, truth, count)


if __name__ == "__main__":
    print(json.dumps(main(json.loads(sys.argv[1]), int(sys.argv[2]))))
