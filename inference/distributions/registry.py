"""The distributions by their names in formulas."""

import math

from inference.arrays import Array, Namespace
from inference.distributions import constructors
from inference.distributions.bounded import LKJ, Beta, PowerLaw, Uniform
from inference.distributions.circular import VonMises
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
from inference.distributions.quadrature.hints import KEYWORDS
from inference.distributions.real import Cauchy, CrystalBall, Laplace, Normal, StudentT
from inference.distributions.signature import SCALAR, Builtin, Trait
from inference.distributions.skewed import ExpNormal, GeneralisedExtremeValue
from inference.distributions.voigt import Voigt


def as_rate(xp: Namespace, rate: Array = None, scale: Array = None) -> Array:
    return 1 / scale if rate is None else rate


def binomial(xp: Namespace, n: Array, p: Array, **flags: Array) -> Binomial:
    return Binomial(xp, n, p, logit="logit" in flags, known_n="known_n" in flags)


LIGHT, HEAVY = SCALAR | Trait.LIGHT_TAILS | Trait.FIXED_SUPPORT, SCALAR | Trait.FIXED_SUPPORT
# The arguments move the ends of the support.
WINDOWED = SCALAR | Trait.LIGHT_TAILS
SHIFTED = Trait.LOCATION_SCALE

DISTRIBUTIONS = {
    "normal": Builtin(Normal, "mu sigma", traits=LIGHT | SHIFTED),
    "lognormal": Builtin(LogNormal, "mu sigma", traits=LIGHT),
    "student_t": Builtin(
        lambda xp, nu, mu, sigma: StudentT(xp, mu, sigma, nu), "nu mu sigma", traits=HEAVY | SHIFTED
    ),
    "cauchy": Builtin(Cauchy, "mu scale", traits=HEAVY | SHIFTED),
    "laplace": Builtin(Laplace, "mu scale", traits=LIGHT | SHIFTED),
    "half_normal": Builtin(HalfNormal, "sigma", traits=LIGHT),
    "half_cauchy": Builtin(HalfCauchy, "scale", traits=HEAVY),
    "uniform": Builtin(Uniform, "low high", traits=WINDOWED),
    "log_uniform": Builtin(
        lambda xp, low, high: PowerLaw(xp, xp.ones(()), low, high), "low high", traits=WINDOWED
    ),
    "exponential": Builtin(
        lambda xp, **named: Exponential(xp, as_rate(xp, **named)), "", ("rate", "scale"), traits=LIGHT
    ),
    "gamma": Builtin(
        lambda xp, k, **named: Gamma(xp, k, as_rate(xp, **named)), "shape", ("rate", "scale"), traits=LIGHT
    ),
    "inverse_gamma": Builtin(InverseGamma, "shape scale", traits=LIGHT),
    "weibull": Builtin(Weibull, "shape scale", traits=LIGHT),
    "beta": Builtin(Beta, "a b", traits=LIGHT),
    "lkj": Builtin(LKJ, "eta", traits=LIGHT),
    "chi2": Builtin(lambda xp, dof: Chi2(xp, dof / 2, xp.asarray(0.5)), "dof", traits=LIGHT),
    "power_law": Builtin(PowerLaw, "index low high", traits=WINDOWED),
    "crystal_ball": Builtin(CrystalBall, "mu sigma alpha n", traits=HEAVY),
    "double_crystal_ball": Builtin(
        constructors.double_crystal_ball,
        "mu sigma alpha_low n_low alpha_high n_high",
        traits=HEAVY | Trait.LONG,
    ),
    "voigt": Builtin(Voigt, "mu sigma gamma", traits=HEAVY | Trait.LONG, row_cost=4),
    "exp_normal": Builtin(ExpNormal, "mu sigma scale", traits=HEAVY | Trait.LONG, row_cost=2),
    "gev": Builtin(GeneralisedExtremeValue, "mu scale shape", traits=SCALAR),
    "von_mises": Builtin(VonMises, "mu kappa", internal="start", traits=HEAVY),
    "bernstein": Builtin(constructors.bernstein, "weights low high", same_lengths=False, traits=Trait.FUSES),
    "poisson": Builtin(Poisson, "mean", traits=LIGHT),
    "poisson of log": Builtin(LogPoisson, "x", traits=LIGHT),
    "continuous_poisson": Builtin(ContinuousPoisson, "mean", traits=LIGHT),
    "binomial": Builtin(binomial, "n p", internal="logit known_n", traits=WINDOWED),
    "bernoulli": Builtin(lambda xp, p: Binomial(xp, xp.ones(()), p, known_n=True), "p", traits=LIGHT),
    "bernoulli of logit": Builtin(
        lambda xp, x: LogitBernoulli(xp, xp.ones(()), x, True, True), "x", traits=LIGHT
    ),
    "negative_binomial": Builtin(NegativeBinomial, "mean shape", traits=LIGHT),
    "discrete_uniform": Builtin(DiscreteUniform, "low high", traits=WINDOWED),
    "categorical": Builtin(constructors.categorical, "p", traits=LIGHT & ~Trait.ELEMENTWISE),
    "ordered_logistic": Builtin(
        constructors.ordered_logistic,
        "eta cuts",
        same_lengths=False,
        traits=LIGHT & ~Trait.ELEMENTWISE,
        row_cost=3,
    ),
    "multinomial": Builtin(
        constructors.multinomial, "n p", same_lengths=False, traits=LIGHT & ~Trait.ELEMENTWISE
    ),
    "mvnormal": Builtin(
        constructors.mvnormal,
        "mean cov",
        internal="factor inverse times",
        same_lengths=False,
        traits=Trait.LIGHT_TAILS | Trait.FIXED_SUPPORT,
    ),
    "truncated": Builtin(
        constructors.truncated,
        "dist low high",
        internal="#share",
        defaults={"low": -math.inf, "high": math.inf},
        traits=WINDOWED | Trait.LONG,
        row_cost=2,
    ),
    "censored": Builtin(
        constructors.censored,
        "dist",
        ("low high", "above below"),
        internal="recorded",
        traits=WINDOWED | Trait.LONG,
        row_cost=6,
    ),
    "mixture": Builtin(
        constructors.mixture, "weight dist", repeats=True, same_lengths=False, traits=SCALAR, row_cost=2
    ),
    "product": Builtin(constructors.product, "dist", repeats=True, same_lengths=False),
    "given others": Builtin(constructors.part_given_others, "dist log", same_lengths=False, traits=SCALAR),
    "zero_inflated": Builtin(constructors.zero_inflated, "p dist", traits=SCALAR, row_cost=2),
    "extended": Builtin(
        constructors.extended, "yield dist", repeats=True, same_lengths=False, traits=SCALAR, row_cost=2
    ),
    "density": Builtin(
        density, "formula low high", internal=KEYWORDS, traits=Trait.ELEMENTWISE | Trait.LONG, call_cost=5000
    ),
}
