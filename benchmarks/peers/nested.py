"""The peers' side of the evidence benchmark: `python -m benchmarks.peers.nested PEER MODEL` prints JSON."""

import json
import sys

import numpy as np
from scipy.special import gammaln, ndtri

X = np.linspace(100.5, 159.5, 60)
# Beyond the first four, each parameter scales the background in one stretch of bins.
STRETCH = np.arange(60) * 11 // 60


def mean(theta):
    s, m, b, slope = (theta[..., [k]] for k in range(4))
    scale = 1 + 0.03 * theta[..., 4:][..., STRETCH] if theta.shape[-1] > 4 else 1
    return s * np.exp(-((X - m) ** 2) / 8) + b * np.exp(-slope * (X - 100)) * scale


COUNTS = np.random.default_rng(0).poisson(mean(np.array([35, 125, 200, 0.03])))
CONSTANT = gammaln(COUNTS + 1).sum()


def log_likelihood(theta):
    expected = mean(theta)
    return np.log(expected) @ COUNTS - expected.sum(axis=-1) - CONSTANT


def from_cube(u):
    return np.concatenate([[0, 105, 0, 0] + u[..., :4] * [100, 50, 1000, 0.1], ndtri(u[..., 4:])], axis=-1)


TIMES = np.linspace(0, 10, 50)
READINGS = np.random.default_rng(1).normal(4 * np.exp(-0.6 * TIMES) + 1, 0.3)
DECAY_LIMITS = {"height": (0, 20), "rate": (0, 5), "level": (-5, 5), "noise": (0.01, 3)}


def decay_log_likelihood(theta):
    height, rate, level, noise = (theta[..., [k]] for k in range(4))
    z = (READINGS - height * np.exp(-rate * TIMES) - level) / noise
    return -(z**2 / 2 + np.log(noise * np.sqrt(2 * np.pi))).sum(axis=-1)


def decay_from_cube(u):
    low, high = np.transpose([*DECAY_LIMITS.values()])
    return low + u * (high - low)


MODELS = {
    "a peak": (from_cube, log_likelihood, 4),
    "a peak with systematics": (from_cube, log_likelihood, 15),
    "a decay": (decay_from_cube, decay_log_likelihood, 4),
}


def with_nautilus(from_cube, log_likelihood, size):
    from nautilus import Sampler

    sampler = Sampler(from_cube, log_likelihood, n_dim=size, vectorized=True, seed=1)
    sampler.run(n_eff=10_000)
    return sampler.log_z, sampler.n_eff**-0.5


def with_dynesty(from_cube, log_likelihood, size):
    from dynesty import NestedSampler

    sampler = NestedSampler(log_likelihood, from_cube, size, rstate=np.random.default_rng(1))
    sampler.run_nested(print_progress=False)
    return sampler.results.logz[-1], sampler.results.logzerr[-1]


def with_ultranest(from_cube, log_likelihood, size):
    from ultranest import ReactiveNestedSampler

    np.random.seed(1)
    sampler = ReactiveNestedSampler(
        [f"p{k}" for k in range(size)], log_likelihood, from_cube, vectorized=True
    )
    result = sampler.run(show_status=False, viz_callback=False)
    return result["logz"], result["logzerr"]


PEERS = {"nautilus": with_nautilus, "dynesty": with_dynesty, "UltraNest": with_ultranest}

if __name__ == "__main__":
    print(json.dumps(PEERS[sys.argv[1]](*MODELS[sys.argv[2]])))
