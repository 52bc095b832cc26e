"""One harness for every sampling distribution, each against its closed form in SciPy."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from inference.errors import OutputFailed
from inference.fit.global_fit import best_fit
from inference.frequentist.procedures.value_test import ValueTest
from inference.frequentist.profiles.profile import Profile
from inference.frequentist.sampling import via
from inference.frequentist.sampling.analytic import AnalyticNull
from inference.frequentist.sampling.cls import AnalyticCLs, EnumeratedCLs, SimulatedCLs
from inference.frequentist.sampling.enumerated import Enumerated
from inference.frequentist.sampling.nulls import Nulls
from inference.frequentist.sampling.simulated import Simulated, Weighted
from inference.frequentist.theory.pivots import linear_model
from inference.model.build import build_model
from inference.outputs.load import load_study
from inference.toys.budget import Budget
from inference.toys.streams import Streams

SIGNAL, BACKGROUND = 3.0, 4.0


@dataclass(frozen=True)
class Case:
    """The one-sided test that mu is SIGNAL, against smaller values."""

    kind: type
    via: str
    line: str
    is_cls: bool = False
    alpha: float = 0.05

    def __str__(self):
        return f"{self.kind.__name__}-{self.via}-{self.line[:6]}"

    @property
    def is_count(self):
        return "poisson" in self.line

    @property
    def data(self):
        """From the most extreme."""
        return np.arange(9.0) if self.is_count else np.linspace(-3, 3, 6001)

    def statistic(self, x):
        best = np.maximum(x - BACKGROUND * self.is_count, 0)
        return (
            np.sign(SIGNAL - best) * 2 * (self.law(best).logpmf(x) - self.law(SIGNAL).logpmf(x))
            if self.is_count
            else np.sign(SIGNAL - best) * ((x - SIGNAL) ** 2 - (x - best) ** 2)
        )

    def law(self, mu):
        return stats.poisson(mu + BACKGROUND) if self.is_count else stats.norm(mu)

    def p(self, x):
        return self.law(SIGNAL).cdf(x) / (self.law(0).cdf(x) if self.is_cls else 1)

    def nulls(self):
        study = {"data": {"x": 1}, "parameters": {"mu": {"min": 0}}, "model": {"x": self.line}}
        model = build_model(load_study({**study, "outputs": {"fit": {"kind": "estimate"}}}), "full")
        profile, streams = Profile(best_fit(model), model.quantities()[0]), Streams(part=repr(self))
        test = ValueTest(streams, profile.poi, lambda: profile, SIGNAL, outward=1, linear=linear_model(model))
        test = replace(test, limit=0.0, is_cls=self.is_cls)
        backgrounds = np.zeros((1, 1)) if self.is_cls else None
        return Nulls(test, streams, "null", np.array([[SIGNAL]]), np.array([SIGNAL]), backgrounds)

    def distribution(self, toys=20_000):
        route = via.Route(self.via, Budget(0.01, max_toys=1_000_000))
        (found,) = via.null_distributions(self.nulls(), route, self.alpha)
        found.refine(toys)
        return found


NORMAL, COUNT = "normal(mu, 1)", f"poisson(mu + {BACKGROUND})"
CASES = [
    Case(AnalyticNull, "auto", NORMAL),
    Case(AnalyticNull, "asymptotic", NORMAL),
    Case(Enumerated, "auto", COUNT),
    Case(Simulated, "toys", NORMAL),
    Case(Simulated, "toys", COUNT),
    Case(Weighted, "importance", NORMAL, alpha=1e-6),
    Case(AnalyticCLs, "exact", NORMAL, True),
    Case(EnumeratedCLs, "exact", COUNT, True, 0.1),
    Case(SimulatedCLs, "toys", NORMAL, True),
    Case(SimulatedCLs, "toys", COUNT, True, 0.1),
]


@pytest.fixture(scope="module", autouse=True)
def _as_in_a_run():
    with np.errstate(all="ignore"):
        yield


@pytest.fixture(scope="module", params=CASES, ids=str)
def built(request):
    return request.param, request.param.distribution()


def last_rejected(case):
    return case.data[case.p(case.data) <= case.alpha][-1]


def is_near(found, right):
    """Within four errors, which must themselves be small."""
    error = found.relative_error or 0.0
    return error < 0.1 and found.p == approx(right, rel=4 * error + 1e-6)


def test_the_route_gives_the_kind_that_was_asked_for(built):
    case, distribution = built
    assert type(distribution) is case.kind and distribution.via == case.via.replace("auto", "exact")
    assert bool(distribution.toys) == (case.via in ("toys", "importance"))


def test_p_value_with_ties_counted(built):
    case, distribution = built
    x = last_rejected(case)
    found = distribution.p_value(float(case.statistic(x)))
    assert is_near(found, case.p(x)) and found.verdict.status == "ok"
    assert (found.relative_error is None) == (not distribution.toys)


def test_many_tails_at_once_are_the_p_values(built):
    case, distribution = built
    values = case.statistic(last_rejected(case) + np.array([0, 1]))
    assert distribution.tails(values)[0] == approx([distribution.p_value(q).p for q in values], rel=1e-6)


def test_the_critical_value_has_the_size_asked_for(built):
    case, distribution = built
    found = distribution.critical_value(case.alpha)
    right = case.statistic(case.data[case.p(case.data) > case.alpha][0])
    assert found.low <= found.value <= found.high < math.inf
    assert found.value == approx(right, abs=found.high - found.low + (1e-4 if case.is_count else 0.01))
    assert found.high - found.low < 0.1 * right


@pytest.mark.parametrize("case", [case for case in CASES if issubclass(case.kind, Simulated)], ids=str)
def test_toys_that_are_only_counted_give_the_same_p(case):
    observed, route = float(case.statistic(last_rejected(case))), via.Route(case.via, Budget(0.01, cost=1e3))
    (counted,) = via.simulated(case.nulls(), route, case.alpha, observed)
    sizes, errors = [], []
    for toys in (8192, 16 * 8192):
        counted.refine(toys)
        found = counted.p_value(observed)
        assert is_near(found, case.p(last_rejected(case)))
        sizes.append(sum(map(np.size, counted.loop.sums.values())))
        errors.append(found.relative_error)
    assert sizes[0] == sizes[1] and errors[1] == approx(errors[0] / 4, rel=0.25)


@pytest.mark.parametrize("sigmas", [-1, 0, 2])
@pytest.mark.parametrize("case", [case for case in CASES if case.is_cls], ids=str)
def test_expected_cls(case, sigmas):
    distribution = case.distribution(toys=0)
    if case.via == "toys":
        (distribution,) = via.simulated(case.nulls(), via.Route("toys", Budget(0.01, cost=1e3)), 0.05, 1.0)
        distribution.refine(20_000)
    assert is_near(distribution.expected(sigmas), case.p(case.law(0).ppf(stats.norm.cdf(sigmas))))


@pytest.mark.parametrize(
    ("asked", "toys", "available", "taken"),
    [
        ("auto", None, "pivot sum", "pivot"),
        ("auto", None, "sum", "sum"),
        ("auto", None, "", "toys"),
        ("auto", 100, "pivot sum", "toys"),
        ("exact", None, "sum", "sum"),
        ("asymptotic", None, "pivot sum", "asymptotic"),
        ("importance", None, "pivot sum", "toys"),
        ("exact", None, "", None),
    ],
)
def test_the_order_of_the_routes(asked, toys, available, taken):
    def offered(means):
        return means if means in available else None

    def choose():
        route = via.Route.of(asked, Budget(0.05, toys))
        return route.choose(
            lambda exact: offered("pivot") if exact else "asymptotic", lambda: offered("sum"), lambda: "toys"
        )

    if taken is None:
        with pytest.raises(OutputFailed):
            choose()
    else:
        assert choose() == taken
