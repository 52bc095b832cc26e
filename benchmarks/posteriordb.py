"""Fifteen posteriors of posteriordb (Magnusson et al. 2025) as studies, with their reference summaries."""

import json
from pathlib import Path
from typing import Any

import numpy as np

FOLDER = Path(__file__).parents[2] / "shared" / "reference" / "posteriordb"
POSITIVE = {"min": 0}
# Response, predictors, and the priors of the coefficients and of sigma.
REGRESSIONS = {
    "earnings-logearn_height": ("log(earn)", ["1", "height"], "flat", "flat"),
    "earnings-logearn_interaction": ("log(earn)", ["1", "height", "male", "height * male"], "flat", "flat"),
    "kidiq-kidscore_momiq": ("kid_score", ["1", "mom_iq"], "flat", "half_cauchy(2.5)"),
    "kidiq-kidscore_interaction": (
        "kid_score",
        ["1", "mom_hs", "mom_iq", "mom_hs * mom_iq"],
        "flat",
        "half_cauchy(2.5)",
    ),
    "mesquite-logmesquite": (
        "log(weight)",
        [
            "1",
            *(f"log({x})" for x in ("diam1", "diam2", "canopy_height", "total_height", "density")),
            "group",
        ],
        "flat",
        "flat",
    ),
    "nes2000-nes": (
        "partyid7",
        ["1", "real_ideo", "race_adj", "age30_44", "age45_64", "age65up", "educ1", "gender", "income"],
        "flat",
        "flat",
    ),
    "sblrc-blr": ("y", [f"x{k}" for k in range(5)], "normal(0, 10)", "half_normal(10)"),
}
OTHERS: dict[str, dict[str, Any]] = {
    "arK-arK": {
        "parameters": {"alpha": {}, "beta": {"size": 5}, "sigma": POSITIVE},
        "model": {"y": f"normal(alpha + {' + '.join(f'beta[{k}] * lag{k + 1}' for k in range(5))}, sigma)"},
        "priors": {"alpha": "normal(0, 10)", "beta": "normal(0, 10)", "sigma": "half_cauchy(2.5)"},
    },
    "arma-arma11": {
        "parameters": {"mu": {}, "phi": {}, "theta": {}, "sigma": POSITIVE},
        "define": {"nu": "mu + phi * lag(y, mu) + theta * lag(y - nu, 0)"},
        "model": {"y": "normal(nu, sigma)"},
        "priors": {
            "mu": "normal(0, 10)",
            "phi": "normal(0, 2)",
            "theta": "normal(0, 2)",
            "sigma": "half_cauchy(2.5)",
        },
    },
    "eight_schools-eight_schools_noncentered": {
        "parameters": {"mu": {}, "tau": POSITIVE, "theta": {"size": 8}},
        "model": {"theta": "normal(mu, tau)", "y": "normal(theta, sigma)"},
        "priors": {"mu": "normal(0, 5)", "tau": "half_cauchy(5)"},
    },
    "gp_pois_regr-gp_pois_regr": {
        "parameters": {"rho": POSITIVE, "alpha": POSITIVE, "f": {"size": 11}},
        "model": {
            "f": "mvnormal(0, alpha^2 * exp(-(x[:, None] - x)^2 / (2 * rho^2)) + diag(1e-10 + 0 * x))",
            "k": "poisson(exp(f))",
        },
        "priors": {"rho": "gamma(25, rate=4)", "alpha": "half_normal(2)"},
    },
    "gp_pois_regr-gp_regr": {
        "parameters": {"rho": POSITIVE, "alpha": POSITIVE, "sigma": POSITIVE},
        "model": {
            "y": (
                "mvnormal(0 * x, alpha^2 * exp(-(x[:, None] - x)^2 / (2 * rho^2)) + sigma * (x[:, None] == "
                "x))"
            )
        },
        "priors": {"rho": "gamma(25, rate=4)", "alpha": "half_normal(2)", "sigma": "half_normal(1)"},
    },
    "hudson_lynx_hare-lotka_volterra": {
        "parameters": dict.fromkeys(
            ("alpha", "beta", "gamma", "delta", "u0", "v0", "sigma_u", "sigma_v"), POSITIVE
        ),
        "ode": {
            "time": "t",
            "states": {
                "u": {"initial": "u0", "rate": "(alpha - beta * v) * u"},
                "v": {"initial": "v0", "rate": "(delta * u - gamma) * v"},
            },
        },
        "model": {"hares": "lognormal(log(u), sigma_u)", "lynx": "lognormal(log(v), sigma_v)"},
        "priors": {
            **dict.fromkeys(("alpha", "gamma"), "normal(1, 0.5)"),
            **dict.fromkeys(("beta", "delta"), "normal(0.05, 0.05)"),
            **dict.fromkeys(("u0", "v0"), "lognormal(log(10), 1)"),
            **dict.fromkeys(("sigma_u", "sigma_v"), "lognormal(-1, 1)"),
        },
    },
    "kilpisjarvi_mod-kilpisjarvi": {
        "parameters": {"alpha": {}, "beta": {}, "sigma": POSITIVE},
        "model": {"y": "normal(alpha + beta * x, sigma)"},
        "priors": {"alpha": "normal(9.31290322580645, 100)", "beta": "normal(0, 1 / 30)", "sigma": "flat"},
    },
    "low_dim_gauss_mix-low_dim_gauss_mix": {
        "parameters": {
            "mu": {"size": 2, "ordered": True},
            "sigma": {"size": 2, "min": 0},
            "theta": {"min": 0, "max": 1},
        },
        "model": {"y": "mixture(theta, normal(mu[0], sigma[0]), 1 - theta, normal(mu[1], sigma[1]))"},
        "priors": {"mu": "normal(0, 2)", "sigma": "half_normal(2)", "theta": "beta(5, 5)"},
    },
}
NAMES = sorted([*REGRESSIONS, *OTHERS])
TIMED = [*NAMES, "horseshoe"]
HORSESHOE = {
    "parameters": {
        "a": {},
        "beta": {"size": 15},
        "local": {"size": 15, **POSITIVE},
        "tau": POSITIVE,
        "sigma": POSITIVE,
    },
    "model": {"y": "normal(a + X @ beta, sigma)"},
    "priors": {
        "a": "flat",
        "beta": "normal(0, sigma * tau * local)",
        "local": "half_cauchy(1)",
        "tau": "half_cauchy(1)",
        "sigma": "log_uniform",
    },
}


def crime() -> dict[str, Any]:
    """The horseshoe's data: crime in 47 states, with 15 predictors."""
    folder = FOLDER.parent / "regression"
    x, y = (np.genfromtxt(folder / f"UScrime_{name}.csv", delimiter=",")[1:, 1:] for name in "Xy")
    return {"X": x, "y": y[:, 0]}


def study(name: str, **options: Any) -> dict[str, Any]:
    data = {"table": {"file": str(FOLDER / name / "data.csv")}}
    outputs = {"belief": {"kind": "posterior", **options}}
    if name == "horseshoe":
        return {"data": {k: v.tolist() for k, v in crime().items()}, **HORSESHOE, "outputs": outputs}
    if name in OTHERS:
        return {"data": data, **OTHERS[name], "outputs": outputs}
    response, predictors, beta, sigma = REGRESSIONS[name]
    mean = " + ".join(f"beta[{k}] * ({x})" for k, x in enumerate(predictors))
    return {
        "data": {**data, "response": response},
        "parameters": {"beta": {"size": len(predictors)}, "sigma": POSITIVE},
        "model": {"response": f"normal({mean}, sigma)"},
        "priors": {"beta": beta, "sigma": sigma},
        "outputs": outputs,
    }


def reference(name: str) -> dict[str, dict[str, float]]:
    summaries: dict[str, dict[str, float]] = json.loads((FOLDER / name / "reference.json").read_text())[
        "parameters"
    ]
    return summaries
