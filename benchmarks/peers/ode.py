"""The peers' side of `benchmarks.dynamics`. Each run prints one line of JSON."""

import json
import sys
import time

import numpy as np

from benchmarks import posteriordb
from benchmarks.harness import CORES

PELTS = posteriordb.FOLDER / "hudson_lynx_hare-lotka_volterra" / "data.csv"
CASES = [5, 10, 20, 39, 78, 151, 193, 216, 249, 233, 172, 111, 114, 70, 57, 46, 36, 26, 20, 6]
# That of NumPyro's own example of this model. Ours is 100 times tighter.
TOLERANCE = 1e-6


def hares(solver, draws):
    """A chain on each core, with a dense mass matrix and a start near the mode."""
    import numpyro

    numpyro.set_host_device_count(CORES)
    numpyro.enable_x64()
    import jax
    import jax.numpy as jnp
    from numpyro import distributions as d
    from numpyro.diagnostics import effective_sample_size
    from numpyro.infer import MCMC, NUTS, init_to_value

    table = np.genfromtxt(PELTS, delimiter=",", skip_header=1)
    times = jnp.asarray(table[:, 0])

    def rates(t, y, k):
        return jnp.stack([(k[0] - k[1] * y[1]) * y[0], (k[3] * y[0] - k[2]) * y[1]])

    def solve(initial, k):
        if solver == "odeint":
            from jax.experimental.ode import odeint

            return odeint(
                lambda y, t, k: rates(t, y, k), initial, times, k, rtol=TOLERANCE, atol=TOLERANCE, mxstep=1000
            )
        import diffrax as dx

        control = dx.PIDController(TOLERANCE, TOLERANCE)
        options = {"saveat": dx.SaveAt(ts=times), "stepsize_controller": control, "adjoint": dx.ForwardMode()}
        return dx.diffeqsolve(
            dx.ODETerm(rates), dx.Tsit5(), 0, times[-1], 0.1, initial, k, throw=False, **options
        ).ys

    def model():
        k = numpyro.sample(
            "k", d.TruncatedNormal(jnp.array([1, 0.05] * 2), jnp.array([0.5, 0.05] * 2), low=0)
        )
        initial = numpyro.sample("initial", d.LogNormal(np.log(10), 1).expand([2]))
        sigma = numpyro.sample("sigma", d.LogNormal(-1, 1).expand([2]))
        numpyro.sample("y", d.LogNormal(jnp.log(solve(initial, k)), sigma), obs=table[:, 1:])

    start = {"k": np.array([0.5, 0.03, 0.8, 0.03]), "initial": table[0, 1:], "sigma": np.full(2, 0.3)}
    kernel = NUTS(
        model,
        dense_mass=True,
        init_strategy=init_to_value(values=start),
        forward_mode_differentiation=solver != "odeint",
    )
    mcmc = MCMC(kernel, num_warmup=500, num_samples=int(draws), num_chains=CORES, progress_bar=False)
    mcmc.run(jax.random.key(1))
    found = jax.block_until_ready(mcmc.get_samples(group_by_chain=True))
    ess = min(float(effective_sample_size(np.asarray(values)).min()) for values in found.values())
    return {"ess": ess, "alpha": float(found["k"][..., 0].mean())}


def refits(toys):
    """Migrad from the best fit, with the quicker of SciPy's RK45, LSODA and DOP853."""
    from iminuit import Minuit
    from scipy.integrate import solve_ivp

    days = np.arange(1.0, 21)

    def infected(beta, gamma, method):
        def rates(_, y):
            return [-(new := beta * y[0] * y[1] / 800), new - gamma * y[1]]

        return solve_ivp(rates, (0, 20), [798, 2], method, days, rtol=1e-8, atol=1e-8).y[1]

    def fit(cases, start, method):
        def nll(beta, gamma):
            return np.sum((mean := infected(beta, gamma, method)) - cases * np.log(mean))

        minuit = Minuit(nll, *start)
        minuit.errordef, minuit.strategy, minuit.errors = 0.5, 0, [0.01, 0.01]
        return np.array(minuit.migrad().values)

    best, seconds = fit(np.array(CASES), [1.2, 0.4], "DOP853"), {}
    drawn = np.random.default_rng(0).poisson(infected(*best, "DOP853"), (int(toys), len(days)))
    for method in ("RK45", "LSODA", "DOP853"):
        began = time.process_time()
        found = [fit(cases, best, method) for cases in drawn]
        seconds[method] = (time.process_time() - began) / len(drawn)
    method = min(seconds, key=seconds.get)
    return {"method": method, "seconds": seconds[method], "error": float(np.std(found, axis=0, ddof=1)[0])}


if __name__ == "__main__":
    print(json.dumps({"hares": hares, "refits": refits}[sys.argv[1]](*sys.argv[2:])))
