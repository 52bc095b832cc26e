"""The peers' side of the sampling benchmarks: given a peer and models, it prints lines of JSON.

Each model is written once, against a small interface that PyMC and NumPyro both fill.
"""

import json
import sys
import time
from importlib import import_module

import numpy as np

from benchmarks import posteriordb

CHAINS, DRAWS = 4, 2000
# PyMC has no solver that nutpie can compile. NumPyro is given a start near the mode.
HARES = "hudson_lynx_hare-lotka_volterra"
NEAR_MODE = {"k": np.array([0.5, 0.03, 0.8, 0.03]), "initial": np.array([30.0, 4.0]), "sd": np.full(2, 0.3)}


def groups():
    """Twenty groups, each with a mean of known error."""
    rng = np.random.default_rng(0)
    sigma = rng.uniform(1, 3, 20)
    return {"y": rng.normal(rng.normal(5, 2, 20), sigma), "sigma": sigma}


def table(name):
    if name == "groups":
        return groups()
    if name == "horseshoe":
        return posteriordb.crime()
    rows = np.genfromtxt(posteriordb.FOLDER / name / "data.csv", delimiter=",", names=True)
    return {column: rows[column] for column in rows.dtype.names}


def describe(name, m):
    """`m` has `draw`, `keep` and `observe`, and `xp` for arithmetic."""
    data = table(name)

    def column(formula):
        if formula.startswith("log("):
            return np.log(data[formula[4:-1]])
        ones = np.ones(len(next(iter(data.values()))))
        return np.prod([ones if factor == "1" else data[factor] for factor in formula.split(" * ")], axis=0)

    if name in posteriordb.REGRESSIONS:
        response, predictors, beta, sigma = posteriordb.REGRESSIONS[name]
        design = np.column_stack([column(x) for x in predictors])
        beta = m.draw("beta", *(("Flat",) if beta == "flat" else ("Normal", 0, 10)), size=len(predictors))
        priors = {
            "flat": ("HalfFlat",),
            "half_cauchy(2.5)": ("HalfCauchy", 2.5),
            "half_normal(10)": ("HalfNormal", 10),
        }
        m.observe("Normal", m.xp.dot(design, beta), m.draw("sigma", *priors[sigma]), y=column(response))
    elif name.startswith("arK"):
        lags = np.column_stack([data[f"lag{k}"] for k in range(1, 6)])
        mean = m.draw("alpha", "Normal", 0, 10) + m.xp.dot(lags, m.draw("beta", "Normal", 0, 10, size=5))
        m.observe("Normal", mean, m.draw("sigma", "HalfCauchy", 2.5), y=data["y"])
    elif name.startswith(("eight", "groups")):
        mu, tau = m.draw("mu", "Normal", 0, 5), m.draw("tau", "HalfCauchy", 5)
        theta = m.keep("theta", mu + tau * m.draw("z", "Normal", 0, 1, size=len(data["y"])))
        m.observe("Normal", theta, data["sigma"], y=data["y"])
    elif name == "horseshoe":
        sigma, size = m.draw("sigma", "HalfFlat"), data["X"].shape[1]
        scales = sigma * m.draw("tau", "HalfCauchy", 1) * m.draw("local", "HalfCauchy", 1, size=size)
        beta = m.keep("beta", scales * m.draw("z", "Normal", 0, 1, size=size))
        m.observe("Normal", m.draw("a", "Flat") + m.xp.dot(data["X"], beta), sigma, y=data["y"])
        m.add(-m.xp.log(sigma), "log_uniform")
    elif name.startswith("arma"):
        mu, phi, theta = (
            m.draw(*prior)
            for prior in (("mu", "Normal", 0, 10), ("phi", "Normal", 0, 2), ("theta", "Normal", 0, 2))
        )
        y, is_first = data["y"], np.arange(len(data["y"])) == 0
        errors = m.recurrence(y - mu - phi * (np.r_[0, y[:-1]] + is_first * mu), -theta)
        sigma = m.draw("sigma", "HalfCauchy", 2.5)
        m.add(-(errors**2).sum() / (2 * sigma**2) - len(y) * m.xp.log(sigma))
    elif name.endswith("gp_pois_regr"):
        rho, alpha = m.draw("rho", "Gamma", 25, 4), m.draw("alpha", "HalfNormal", 2)
        kernel = alpha**2 * m.xp.exp(-(np.subtract.outer(data["x"], data["x"]) ** 2) / (2 * rho**2))
        factor = m.cholesky(kernel + 1e-10 * np.eye(11))
        f = m.keep("f", m.xp.dot(factor, m.draw("z", "Normal", 0, 1, size=11)))
        m.add((data["k"] * f - m.xp.exp(f)).sum())
    elif name.startswith("gp"):
        rho, alpha = m.draw("rho", "Gamma", 25, 4), m.draw("alpha", "HalfNormal", 2)
        kernel = alpha**2 * m.xp.exp(-(np.subtract.outer(data["x"], data["x"]) ** 2) / (2 * rho**2))
        m.observe(
            "MultivariateNormal",
            np.zeros(11),
            kernel + m.draw("sigma", "HalfNormal", 1) * np.eye(11),
            y=data["y"],
        )
    elif name == HARES:
        k, initial = m.draw("k", "HalfFlat", size=4), m.draw("initial", "LogNormal", np.log(10), 1, size=2)
        m.add(-(((k - np.array([1, 0.05] * 2)) / np.array([0.5, 0.05] * 2)) ** 2).sum() / 2, "prior")
        sd, pelts = m.draw("sd", "LogNormal", -1, 1, size=2), np.column_stack([data["hares"], data["lynx"]])
        m.observe("LogNormal", m.xp.log(m.predation(initial, data["t"], k)), sd, y=pelts)
        for key, value in zip(posteriordb.OTHERS[name]["parameters"], [*k, *initial, *sd], strict=True):
            m.keep(key, value)
    elif name.startswith("kilpis"):
        mean = (
            m.draw("alpha", "Normal", 9.31290322580645, 100) + m.draw("beta", "Normal", 0, 1 / 30) * data["x"]
        )
        m.observe("Normal", mean, m.draw("sigma", "HalfFlat"), y=data["y"])
    else:
        mu, sigma, theta = (
            m.ordered("mu"),
            m.draw("sigma", "HalfNormal", 2, size=2),
            m.draw("theta", "Beta", 5, 5),
        )
        parts = [
            w / sigma[k] * m.xp.exp(-0.5 * ((data["y"] - mu[k]) / sigma[k]) ** 2)
            for k, w in enumerate((theta, 1 - theta))
        ]
        m.add(m.xp.log(parts[0] + parts[1]).sum())


class WithPyMC:
    def __init__(self):
        import pymc

        self.pm, self.xp = pymc, pymc.math

    def draw(self, name, family, *arguments, size=None):
        return getattr(self.pm, family)(name, *arguments, size=size)

    def ordered(self, name):
        return self.pm.Normal(
            name, 0, 2, size=2, transform=self.pm.distributions.transforms.ordered, initval=[-1, 1]
        )

    def keep(self, name, value):
        return self.pm.Deterministic(name, value)

    def observe(self, family, *arguments, y):
        (self.pm.Normal if family == "Normal" else self.pm.MvNormal)("y", *arguments, observed=y)

    def add(self, log_density, name="y"):
        self.pm.Potential(name, log_density)

    def cholesky(self, matrix):
        from pytensor.tensor.linalg import cholesky

        return cholesky(matrix, on_error="nan")

    def recurrence(self, terms, factor):
        """Each term, plus the factor times the result before it."""
        import pytensor

        start = pytensor.tensor.zeros((), "float64")
        return pytensor.scan(lambda term, last, k: term + k * last, [terms], [start], [factor])[0]


class WithNumPyro:
    def __init__(self):
        import jax.numpy
        import numpyro

        self.pyro, self.families, self.xp = numpyro, numpyro.distributions, jax.numpy

    def draw(self, name, family, *arguments, size=None):
        shape, limits = (size,) if size else (), self.families.constraints
        if family.endswith("Flat"):
            flat = self.families.ImproperUniform(
                limits.real if family == "Flat" else limits.positive, shape, ()
            )
            return self.pyro.sample(name, flat)
        return self.pyro.sample(name, getattr(self.families, family)(*arguments).expand(shape))

    def ordered(self, name):
        value = self.pyro.sample(
            name, self.families.ImproperUniform(self.families.constraints.ordered_vector, (), (2,))
        )
        self.pyro.factor("prior", -(value**2).sum() / 8)
        return value

    def keep(self, name, value):
        return self.pyro.deterministic(name, value)

    def observe(self, family, *arguments, y):
        self.pyro.sample("y", getattr(self.families, family)(*arguments), obs=y)

    def add(self, log_density, name="y"):
        self.pyro.factor(name, log_density)

    def cholesky(self, matrix):
        return self.xp.linalg.cholesky(matrix)

    def recurrence(self, terms, factor):
        import jax

        return jax.lax.scan(lambda last, term: (term + factor * last,) * 2, 0.0, terms)[1]

    def predation(self, initial, times, k):
        """At the tolerance of NumPyro's own example of this model."""
        from jax.experimental.ode import odeint

        def rates(y, t, k):
            return self.xp.stack([(k[0] - k[1] * y[1]) * y[0], (k[3] * y[0] - k[2]) * y[1]])

        return odeint(rates, initial, self.xp.asarray(times), k, rtol=1e-6, atol=1e-6, mxstep=1000)


def summary(draws):
    import arviz

    kept = {
        name: np.atleast_3d(values)
        for name, values in draws.items()
        if name != "z" and not name.endswith("__")
    }
    ess = min(float(arviz.ess(v[..., k])) for v in kept.values() for k in range(v.shape[2]))
    return {"ess": ess, "means": {name: v.mean(axis=(0, 1)).tolist() for name, v in kept.items()}}


def compiled_for_nutpie(name):
    import nutpie

    front = WithPyMC()
    with front.pm.Model() as model:
        describe(name, front)
    return nutpie, nutpie.compile_pymc_model(model)


def with_nutpie(name):
    """The better of its diagonal and low-rank mass matrices."""
    began = time.process_time()
    nutpie, compiled = compiled_for_nutpie(name)
    compiling, runs = time.process_time() - began, []
    # A first, short run loads what the library leaves until then.
    nutpie.sample(compiled, draws=10, tune=10, chains=1, progress_bar=False)
    for low_rank in (False, True):
        began = time.process_time()
        trace = nutpie.sample(
            compiled,
            draws=DRAWS,
            chains=CHAINS,
            cores=1,
            seed=1,
            progress_bar=False,
            low_rank_modified_mass_matrix=low_rank,
            save_warmup=False,
        )
        seconds = time.process_time() - began
        runs.append(
            {"seconds": seconds, **summary({k: v.values for k, v in trace.posterior.data_vars.items()})}
        )
    return {**max(runs, key=lambda run: run["ess"] / run["seconds"]), "compiling": compiling}


def with_numpyro(name):
    import jax
    from numpyro.infer import MCMC, NUTS, init_to_value

    jax.config.update("jax_enable_x64", True)

    def chain(key):
        start = {"init_strategy": init_to_value(values=NEAR_MODE)} if name == HARES else {}
        kernel = NUTS(lambda: describe(name, WithNumPyro()), dense_mass=not name.startswith("eight"), **start)
        mcmc = MCMC(kernel, num_warmup=500, num_samples=DRAWS, progress_bar=False)
        mcmc.run(key)
        return mcmc.get_samples()

    keys, began = jax.random.split(jax.random.key(1), CHAINS), time.process_time()
    compiled = jax.jit(chain).lower(keys[0]).compile()
    compiling, began = time.process_time() - began, time.process_time()
    chains = jax.block_until_ready([compiled(key) for key in keys])
    seconds = time.process_time() - began
    return {
        "seconds": seconds,
        "compiling": compiling,
        **summary({k: np.stack([c[k] for c in chains]) for k in chains[0]}),
    }


def whole_nutpie(name, draws):
    """What a user's script does: compile, sample on all cores and summarise."""
    nutpie, compiled = compiled_for_nutpie(name)
    trace = nutpie.sample(
        compiled, draws=int(draws), chains=CHAINS, seed=1, progress_bar=False, save_warmup=False
    )
    return summary({k: v.values for k, v in trace.posterior.data_vars.items()})


if __name__ == "__main__":
    peer, *names = sys.argv[1:]
    if peer == "whole":
        print(json.dumps(whole_nutpie(*names)))
        sys.exit()
    for library in {"nutpie": ("pymc", "nutpie"), "numpyro": ("numpyro",)}[peer]:
        import_module(library)
    importing, run = time.process_time(), {"nutpie": with_nutpie, "numpyro": with_numpyro}[peer]
    for name in (name for name in names if (peer, name) != ("nutpie", HARES)):
        print(json.dumps({"name": name, "importing": importing, **run(name)}), flush=True)
