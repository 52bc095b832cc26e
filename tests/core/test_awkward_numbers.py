"""Whatever numbers a study holds, it is refused or gets a status: no exception, and no NaN marked ok."""

import math
import random
import re

import pytest

from inference.errors import InvalidStudy

STUDIES = [
    "data: {y: [2, 3, 5]}\nparameters: {mu: , sigma: {min: 0}}\nmodel: {y: 'normal(mu, sigma)'}",
    "data: {x: [1, 2, 4]}\nparameters: {rate: {min: 0}}\nmodel: {x: exponential(rate=rate)}",
    "data: {n: 281, m: 4086, a: 0.04}\nparameters: {s: {min: 0}, b: {min: 0}}\n"
    "model: {n: poisson(s + b), m: poisson(b / a)}",
]
AWKWARD = ["0", "-1", "0.5", "1e15", "1e300", "1e-300", "inf"]


@pytest.mark.parametrize("study", STUDIES, ids=["mean", "rate", "on-off"])
def test_awkward_numbers(analyse, study):
    rng, fitted = random.Random(0), 0
    for _ in range(25):
        spot = rng.choice(list(re.finditer(r"\d[\d.]*", study)))
        changed = study[: spot.start()] + rng.choice(AWKWARD) + study[spot.end() :]
        try:
            rows = analyse(changed, kind="estimate").rows
        except InvalidStudy:
            continue
        fitted += 1
        assert all(
            math.isfinite(row.value) for row in rows if row.status == "ok" and row.value is not None
        ), changed
    assert fitted > 5
