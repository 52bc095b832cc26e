"""The distributions by their names in formulas."""

import math

from inference.arrays import Array, Namespace
from inference.distributions import constructors
from inference.distributions.bounded import Beta, PowerLaw, Uniform
from inference.distributions.counts import (
    Binomial,
    ContinuousPoisson,
    DiscreteUniform,
    LogitBernoulli,
    LogPoisson,
    NegativeBinomial,
    Poisson,
)
from inference.distributions.density import density
from inference.distributions.positive import (
    Chi2,
    Exponential,
    Gamma,
    HalfCauchy,
    HalfNormal,
    InverseGamma,
    LogNormal,
    Weibull,
)
from inference.distributions.real import Cauchy, CrystalBall, Laplace, Normal, StudentT
from inference.distributions.signature import Builtin


def as_rate(xp: Namespace, rate: Array = None, scale: Array = None) -> Array:
    return 1 / scale if rate is None else rate


def binomial(xp: Namespace, n: Array, p: Array, **flags: Array) -> Binomial:
    return Binomial(xp, n, p, logit="logit" in flags, known_n="known_n" in flags)


DISTRIBUTIONS = {
    "normal": Builtin(Normal, "mu sigma"),
    "lognormal": Builtin(LogNormal, "mu sigma"),
    "student_t": Builtin(lambda xp, nu, mu, sigma: StudentT(xp, mu, sigma, nu), "nu mu sigma"),
    "cauchy": Builtin(Cauchy, "mu scale"),
    "laplace": Builtin(Laplace, "mu scale"),
    "half_normal": Builtin(HalfNormal, "sigma"),
    "half_cauchy": Builtin(HalfCauchy, "scale"),
    "uniform": Builtin(Uniform, "low high"),
    "log_uniform": Builtin(lambda xp, low, high: PowerLaw(xp, xp.ones(()), low, high), "low high"),
    "exponential": Builtin(lambda xp, **named: Exponential(xp, as_rate(xp, **named)), "", ("rate", "scale")),
    "gamma": Builtin(lambda xp, k, **named: Gamma(xp, k, as_rate(xp, **named)), "shape", ("rate", "scale")),
    "inverse_gamma": Builtin(InverseGamma, "shape scale"),
    "weibull": Builtin(Weibull, "shape scale"),
    "beta": Builtin(Beta, "a b"),
    "chi2": Builtin(lambda xp, dof: Chi2(xp, dof / 2, xp.asarray(0.5)), "dof"),
    "power_law": Builtin(PowerLaw, "index low high"),
    "crystal_ball": Builtin(CrystalBall, "mu sigma alpha n"),
    "poisson": Builtin(Poisson, "mean"),
    "poisson of log": Builtin(LogPoisson, "x"),
    "continuous_poisson": Builtin(ContinuousPoisson, "mean"),
    "binomial": Builtin(binomial, "n p", internal="logit known_n"),
    "bernoulli": Builtin(lambda xp, p: Binomial(xp, xp.ones(()), p, known_n=True), "p"),
    "bernoulli of logit": Builtin(lambda xp, x: LogitBernoulli(xp, xp.ones(()), x, True, True), "x"),
    "negative_binomial": Builtin(NegativeBinomial, "mean shape"),
    "discrete_uniform": Builtin(DiscreteUniform, "low high"),
    "categorical": Builtin(constructors.categorical, "p"),
    "multinomial": Builtin(constructors.multinomial, "n p", rowwise=False),
    "mvnormal": Builtin(constructors.mvnormal, "mean cov", internal="factor inverse", rowwise=False),
    "truncated": Builtin(
        constructors.truncated, "dist low high", defaults={"low": -math.inf, "high": math.inf}
    ),
    "censored": Builtin(constructors.censored, "dist", ("low high", "above below"), internal="recorded"),
    "mixture": Builtin(constructors.mixture, "weight dist", repeats=True, rowwise=False),
    "extended": Builtin(constructors.extended, "yield dist", repeats=True, rowwise=False),
    "density": Builtin(density, "formula low high", internal="smooth breaks log"),
}
