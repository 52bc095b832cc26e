"""Running one Bayesian output, and reading its rows."""

import pytest

import inference
from inference.bayes import factor
from inference.model.simulate import batch_of
from inference.outputs.context import Context
from inference.outputs.load import load_study


class Found:
    def __init__(self, answers):
        self.answers, self.rows = answers, answers.rows

    def row(self, quantity, of=None, **columns):
        wanted = {"quantity": quantity, **({} if of is None else {"of": of}), **columns}
        (row,) = (row for row in self.rows if all(row[key] == value for key, value in wanted.items()))
        return row

    def __call__(self, *arguments, **columns):
        return self.row(*arguments, **columns)["value"]

    def agrees(self, right, *arguments, within=0.0, **columns):
        """Sound, and within 4.5 of its own errors, or within the given distance where it has none."""
        row = self.row(*arguments, **columns)
        assert row["status"] in ("ok", "boundary", "multimodal"), row
        assert abs(row["value"] - right) <= 4.5 * (row["mc_error"] or 0) + within, (row, right)


@pytest.fixture(scope="session")
def compute():
    def run(study, kind="posterior", **options):
        return Found(inference.load({**study, "outputs": {"out": {"kind": kind, **options}}}).compute("out"))

    return run


@pytest.fixture(scope="session")
def statistic_of():
    """The log Bayes factor of `full` against `none`, as a function of a batch."""

    def prepare(study):
        context = Context(load_study({**study, "outputs": {"fit": {"kind": "estimate"}}}), "fit")
        model = context.model()
        return factor.prepare(context, context.model("none"), model, batch_of(model.data))[0]

    return prepare


@pytest.fixture(scope="session")
def rate():
    """A Poisson count under a prior; with `flat`, the posterior is gamma(n + 1)."""

    def study(n, prior="flat", background=0):
        return {
            "data": {"n": n, "b": background},
            "parameters": {"s": {"min": 0}},
            "model": {"n": "poisson(s + b)"},
            "priors": {"s": prior},
        }

    return study


@pytest.fixture(scope="session")
def schools():
    return {
        "data": {"y": [28, 8, -3, 7, -1, 1, 18, 12], "sigma": [15, 10, 16, 11, 9, 11, 10, 18]},
        "parameters": {"mu": None, "tau": {"min": 0}, "theta": {"size": 8}},
        "model": {"theta": "normal(mu, tau)", "y": "normal(theta, sigma)"},
        "priors": {"mu": "normal(0, 5)", "tau": "half_cauchy(5)"},
    }


@pytest.fixture(scope="session")
def coal():
    """British coal-mining disasters, 1851 to 1962 (Jarrett 1979)."""
    counts = (
        "45410434063340263354531441553425223421322111130010110031032201110101000210001102"
        "33112111123300014000100000100101"
    )
    return {
        "data": {"n": list(map(int, counts))},
        "parameters": {
            "K": {"min": 1851, "max": 1961, "integer": True},
            "early": {"min": 0},
            "late": {"min": 0},
        },
        "define": {"in_1891": "K == 1891"},
        "model": {"n": "poisson(where(1851 + arange(112) <= K, early, late))"},
        "priors": {"K": "flat", "early": "exponential(rate=1)", "late": "exponential(rate=1)"},
        "hypotheses": {"steady": {"model": {"n": "poisson(early)"}}},
    }
