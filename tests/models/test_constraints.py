"""Which lines are constraints, and the values and widths that they give."""

import numpy as np
import pytest
import yaml

from inference.model.build import build_model
from inference.model.constraints import constraints_of
from inference.outputs.load import load_study

STUDY = """
data: {y: 10, control: 1, a0: 0.5, twice: [1, 3], aux: [25, 0, 0], tau: [25, 4, 0], pair: [1, 2], shared: 3,
       later: planned, both: [4, 5], passed: 30}
parameters: {mu: , a: , c: , gamma: {size: 3, min: 0}, v: {size: 2}, d: , s: {min: 0}, e: , p: , q: ,
             known: {fixed: 2}, eff: {min: 0, max: 1}}
model:
  y: normal(mu + 2 * a, 1)
  control: normal(2 * a, 1)
  a0: normal(a, known)
  twice: normal(c, [0.5, 1])
  aux: continuous_poisson(gamma * tau)
  pair: mvnormal(v, [[4, 1], [1, 9]])
  shared: normal(d, s)
  later: normal(e, 1)
  both: normal([q, p], 3)
  passed: binomial(40, eff)
outputs: {fit: {kind: estimate}}
"""


def test_constraints_are_found_element_by_element():
    model = build_model(load_study(yaml.safe_load(STUDY)))
    found = constraints_of(model)
    right = {
        "a": (0.5, 2),
        "c": (1.4, 0.2**0.5),
        "gamma[0]": (1, 0.2),
        "gamma[1]": (0, 0.25),
        "v[0]": (1, 2),
        "v[1]": (2, 3),
        "e": (np.nan, np.nan),
        "p": (5, 3),
        "q": (4, 3),
        "eff": (0.75, (0.75 * 0.25 / 40) ** 0.5),
    }
    assert list(np.array(model.layout.names)[found.is_constrained]) == list(right)
    numbers = np.c_[found.measured, found.width][found.is_constrained]
    assert numbers == pytest.approx(np.array(list(right.values())), nan_ok=True)
    assert set(found.lines) == {"a0", "twice", "aux", "pair", "later", "both", "passed"}
