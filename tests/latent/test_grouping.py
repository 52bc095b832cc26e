"""The groups that are read from a model, and the models that are refused."""

import numpy as np
import pytest

from inference.errors import OutputFailed

DATA = {"y": np.arange(12.0), "g": np.arange(12) % 6, "k": np.arange(12)[::-1]}


def model_of(integrated, mean, line="normal(mu, 1)", data=DATA, sections=None, **declared):
    parameters = {"mu": {"min": 0}, "u": {"size": len(data["y"]), **declared}}
    return integrated(data, parameters, {"u": line, "y": f"normal({mean}, 1)"}, **(sections or {}))


@pytest.mark.parametrize(
    ("mean", "groups", "slots"),
    [
        ("u", 12, 1),
        ("u[k]", 12, 1),
        ("u + u[k]", 6, 2),
        ("u[g] + u[g + 6] * k", 6, 2),
        ("where(mu > 5, u[k], u)", 6, 2),
        ("(mu - 1) * u[k] + u", 6, 2),
        ("max(u, 0) + interp(u, [0, 1], [2, mu]) + cdf(normal(u, 1), k)", 12, 1),
        ("integral(exp(-t * mu), t, 0, u)", 12, 1),
        ("diag(k + 1) @ u", 12, 1),
        ("u - mean(u)", 1, 12),
        ("cumsum(u)", 1, 12),
        ("u + u[0]", 1, 12),
    ],
)
def test_groups_follow_the_formulas(integrated, mean, groups, slots):
    plan = model_of(integrated, mean).plan
    assert (plan.groups, plan.slots, plan.by_laplace) == (groups, slots, slots == 12)


@pytest.mark.parametrize(("body", "slots"), [("u * u", 1), ("u - u.mean()", 12), ("u[::-1]", 12)])
def test_own_functions_are_tried_out(integrated, tmp_path, body, slots):
    (file := tmp_path / "own.py").write_text(f"def bent(u):\n    return {body}\n")
    assert model_of(integrated, "bent(u)", sections={"python": str(file)}).plan.slots == slots


@pytest.mark.parametrize(
    ("mean", "line", "declared", "message"),
    [
        ("u", "poisson(mu)", {"integer": True, "min": 0}, "Give it a `max`"),
        ("sum(u)", "bernoulli(mu / 2)", {"integer": True}, "too many combinations"),
        ("u", "normal(mu, 1)", {"integer": True}, "continuous distribution"),
        ("u", "normal(mu, 1)", {"ordered": True}, "ordered"),
    ],
)
def test_refusals_name_a_remedy(integrated, mean, line, declared, message):
    with pytest.raises(OutputFailed, match=message):
        model_of(integrated, mean, line, **declared)


def test_too_many_tied_values_are_refused(integrated):
    with pytest.raises(OutputFailed, match="10,000 latent values are tied together"):
        model_of(integrated, "cumsum(u)", data={"y": np.zeros(10_000)})
