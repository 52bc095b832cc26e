"""The simulated data that both sides of the frequentist benchmarks analyse."""

import numpy as np

X = (np.arange(60) + 0.5) / 60
WIDTH, LEVEL, SLOPE = 0.03, 200.0, 2.0
PEAK = np.exp(-0.5 * ((X - 0.5) / WIDTH) ** 2)
POSITIONS = np.linspace(0.1, 0.9, 50)
SIGNALS = np.linspace(1, 20, 20)
# The peak's share, mean and width, and the background's rate.
EVENT_TRUTH = (0.2, 3.0, 0.3, 0.4)
# The same for a Cauchy line over a normal background, whose last number is its width.
LINE_TRUTH = (0.3, 1.0, 0.2, 2.5)
# A second spectrum: a Breit-Wigner resonance over a power law.
MASSES = np.linspace(1.02, 2.98, 50)
RESONANCE = 1 / (1 + ((MASSES - 1.9) / 0.08) ** 2)


def resonance() -> np.ndarray:
    return np.random.default_rng(4).poisson(12 * RESONANCE + 400 * MASSES**-2.5).astype(float)


def line_events(count: int, rng: np.random.Generator) -> np.ndarray:
    share, mean, width, spread = LINE_TRUTH
    in_line = rng.binomial(count, share)
    return np.r_[mean + width * rng.standard_cauchy(in_line), rng.normal(0, spread, count - in_line)]


def spectrum(signal: float = 6.0) -> np.ndarray:
    return np.random.default_rng(3).poisson(signal * PEAK + LEVEL * np.exp(-SLOPE * X)).astype(float)


def systematics(bins: int, nuisances: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each nuisance parameter's effect on the log of each bin's background; the signal; the background."""
    x = (np.arange(bins) + 0.5) / bins
    shapes = 0.04 * np.cos(np.outer(x, np.arange(nuisances)) * np.pi) / np.sqrt(1 + np.arange(nuisances))
    return shapes, 10 * np.exp(-0.5 * ((x - 0.5) / 0.05) ** 2), LEVEL * np.exp(-SLOPE * x)


def systematic_counts(bins: int, nuisances: int) -> np.ndarray:
    _, signal, background = systematics(bins, nuisances)
    return np.random.default_rng(1).poisson(signal + background).astype(float)


def events(count: int, rng: np.random.Generator) -> np.ndarray:
    share, mean, width, rate = EVENT_TRUTH
    in_peak = rng.binomial(count, share)
    return np.r_[rng.normal(mean, width, in_peak), rng.exponential(1 / rate, count - in_peak)]
