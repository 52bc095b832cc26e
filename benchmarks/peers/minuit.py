"""iminuit's side of the frequentist benchmarks, with numba costs and one process per core.

`python -m benchmarks.peers.minuit WORK COUNT` prints JSON: the seconds for the fits, those for start-up and
compiling, and the answer.
"""

import json
import math
import multiprocessing
import sys
import time

BEGAN = time.perf_counter()

import numba  # noqa: E402
import numpy as np  # noqa: E402
from iminuit import Minuit  # noqa: E402

from benchmarks import models  # noqa: E402
from benchmarks.harness import CORES  # noqa: E402

jit = numba.njit(fastmath=True, error_model="numpy")
X, PEAK, WIDTH = models.X, models.PEAK, models.WIDTH
LOG_MASSES = np.log(models.MASSES)
SHAPES, SIGNAL, BACKGROUND = models.systematics(200, 30)


@jit
def spectrum_cost(p, counts, peak):
    total = 0.0
    for i in range(len(counts)):
        mean = p[0] * peak[i] + p[1] * math.exp(-p[2] * X[i])
        total += mean - counts[i] * math.log(mean)
    return total


@jit
def resonance_cost(p, counts, peak):
    total = 0.0
    for i in range(len(counts)):
        mean = p[0] * peak[i] + p[1] * math.exp(-p[2] * LOG_MASSES[i])
        total += mean - counts[i] * math.log(mean)
    return total


@jit
def systematics_cost(p, counts, measured):
    nuisances = p[1:]
    mean = p[0] * SIGNAL + BACKGROUND * np.exp(SHAPES @ nuisances)
    return (mean - counts * np.log(mean)).sum() + 0.5 * ((nuisances - measured) ** 2).sum()


@jit
def events_cost(p, events):
    share, mean, width, rate = p[0], p[1], p[2], p[3]
    peak, falling = share / (width * math.sqrt(2 * math.pi)), (1 - share) * rate
    total = 0.0
    for x in events:
        total -= math.log(peak * math.exp(-0.5 * ((x - mean) / width) ** 2) + falling * math.exp(-rate * x))
    return total


@jit
def line_cost(p, events):
    share, mean, width, spread = p[0], p[1], p[2], p[3]
    line, rest = share / (math.pi * width), (1 - share) / (spread * math.sqrt(2 * math.pi))
    total = 0.0
    for x in events:
        total -= math.log(line / (1 + ((x - mean) / width) ** 2) + rest * math.exp(-0.5 * (x / spread) ** 2))
    return total


class Fit:
    """One Minuit object, reset for each toy: quicker than making a new one."""

    def __init__(self, cost, start, errors, limits, *data):
        self.data = data
        self.minuit = Minuit(lambda p: cost(p, *self.data), np.array(start, float))
        self.minuit.errordef, self.minuit.strategy = Minuit.LIKELIHOOD, 0
        self.start, self.errors, self.limits = start, errors, limits

    def __call__(self, start=None, fix_first=False):
        minuit = self.minuit.reset()
        minuit.values, minuit.errors, minuit.limits = start or self.start, self.errors, self.limits
        minuit.fixed[0] = fix_first
        return minuit.migrad().fval


def ratio(fit, peaks=()):
    """The likelihood ratio for the first parameter being 0, at the best of some peak shapes."""
    null = fit(fix_first=True)
    start = [fit.errors[0] / 2, *fit.minuit.values[1:]]
    counts, lowest = fit.data[0], null
    for peak in peaks or fit.data[1:]:
        fit.data = (counts, peak)
        lowest = min(lowest, fit(start))
    return 2 * (null - lowest)


def null_fit(cost, start, errors, counts, peak):
    fit = Fit(cost, start, errors, [(0, None), None, None], counts, peak)
    fit(fix_first=True)
    fit.start = list(fit.minuit.values)
    return fit


def spectrum_fit(counts):
    return null_fit(spectrum_cost, [0, models.LEVEL, models.SLOPE], [5, 4, 0.1], counts, PEAK)


def p_value(fit, x, rng, count, peaks=()):
    """From toys of the fitted background, which falls exponentially in x."""
    peak, hits = fit.data[1], 0
    observed, mean = ratio(fit, peaks), fit.start[1] * np.exp(-fit.start[2] * x)
    for toy in rng.poisson(mean, (count, len(x))).astype(float):
        fit.data = (toy, peak)
        hits += ratio(fit, peaks) >= observed
    return hits / max(count, 1)


def spectrum_toys(rng, count, peaks=()):
    return p_value(spectrum_fit(models.spectrum()), X, rng, count, peaks)


def resonance_toys(rng, count):
    fit = null_fit(resonance_cost, [0, 400, 2.5], [5, 10, 0.05], models.resonance(), models.RESONANCE)
    return p_value(fit, LOG_MASSES, rng, count)


def search_toys(rng, count):
    return spectrum_toys(rng, count, [np.exp(-0.5 * ((X - m) / WIDTH) ** 2) for m in models.POSITIONS])


def power_toys(rng, count):
    """Toys at each signal in turn, against the asymptotic critical value."""
    fit, rejected = spectrum_fit(models.spectrum()), 0
    for signal in np.resize(models.SIGNALS, count):
        fit.data = (rng.poisson(signal * PEAK + models.LEVEL * np.exp(-models.SLOPE * X)).astype(float), PEAK)
        rejected += ratio(fit) > 2.7055
    return rejected / max(count, 1)


def systematics_toys(rng, count):
    size = SHAPES.shape[1]
    data = (models.systematic_counts(200, 30), np.zeros(size))
    fit = Fit(systematics_cost, [0.0] * (size + 1), [0.3] * (size + 1), [(0, None)] + [None] * size, *data)
    fit(fix_first=True)
    fit.start = list(fit.minuit.values)
    observed, truth, hits = ratio(fit), np.array(fit.start[1:]), 0
    for _ in range(count):
        fit.data = (rng.poisson(BACKGROUND * np.exp(SHAPES @ truth)).astype(float), rng.normal(truth))
        hits += ratio(fit) >= observed
    return hits / max(count, 1)


def events_fit(events, cost=events_cost, truth=models.EVENT_TRUTH, errors=(0.02, 0.03, 0.03, 0.02)):
    return Fit(cost, list(truth), list(errors), [(0, 1), (0, 10), (0, None), (0, None)], events)


def spread_of_share(fit, draw, rng, count):
    shares = []
    for _ in range(count + 1):
        fit.data = (draw(1000, rng),)
        fit()
        shares.append(fit.minuit.values[0])
    return float(np.std(shares))


def event_toys(rng, count):
    return spread_of_share(events_fit(models.events(1000, rng)), models.events, rng, count)


def line_toys(rng, count):
    fit = events_fit(models.line_events(1000, rng), line_cost, models.LINE_TRUTH, (0.02, 0.02, 0.03, 0.07))
    return spread_of_share(fit, models.line_events, rng, count)


def one_fit(events):
    """From values as read off a histogram, where we are given none, and with errors."""
    fit = events_fit(events)
    fit([0.25, 2.9, 0.4, 0.5])
    return fit.minuit.hesse().values[0]


WORKS = {
    work.__name__: work
    for work in (
        spectrum_toys,
        resonance_toys,
        search_toys,
        power_toys,
        systematics_toys,
        event_toys,
        line_toys,
    )
}


def share(job):
    name, seed, count = job
    return WORKS[name](np.random.default_rng(seed), count)


def on_all_cores(work, what, count):
    """Times a share of the toys on each core. `work` must have been called once, to compile it."""
    compiled = time.perf_counter()
    with multiprocessing.get_context("fork").Pool(CORES) as pool:
        answers = pool.map(work, [(what, seed + 1, count // CORES) for seed in range(CORES)])
    return {"seconds": time.perf_counter() - compiled, "start": compiled - BEGAN, "answer": np.mean(answers)}


def main(name, count):
    if name == "one_fit":
        events, imported = models.events(count, np.random.default_rng(1)), time.perf_counter()
        events_cost(np.array(models.EVENT_TRUTH), events[:10])
        compiled = time.perf_counter()
        answer = one_fit(events)
        return {"seconds": time.perf_counter() - compiled, "start": compiled - imported, "answer": answer}
    share((name, 0, 0))
    return on_all_cores(share, name, count)


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1], int(sys.argv[2]))))
