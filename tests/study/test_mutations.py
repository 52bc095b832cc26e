"""Whatever is done to a study, loading it gives points or InvalidStudy. MUTATIONS=100000 tries more."""

import copy
import os
import random

import pytest

from inference.errors import InvalidStudy
from inference.outputs.load import load_points
from inference.study.document import read_document

COUNT = int(os.environ.get("MUTATIONS", 500))
STUDY = """\
title: Everything
seed: 3
data:
  runs: {file: runs.csv, where: x > cut, columns: {z: x}, missing: drop}
  more: {table: {k: [1, 2]}, only: {k: 1}}
  cov: {matrix: cov.txt, rows: runs}
  n: {histogram: x, bins: 2, range: [0, 4]}
  cut: 0
  w: [1, 2 * cut]
  later: {planned: len(w)}
parameters:
  mu: {min: 0, max: 10, start: 1}
  a: {index: site}
  t: {size: 2, ordered: true, start: [1, 2]}
define:
  e: mu * u
  d: integral(e, u, 0, 1)
model:
  y: mvnormal(d + a[site], cov)
  n: poisson(mu * n.centres)
  later: normal(t, 1)
priors:
  mu: density(1 / mu)
  a: flat
hypotheses:
  h: {fix: {"t[0]": 0}, range: {mu: [0, 1]}, define: {d: mu}, priors: {a: remove}, odds: 2}
outputs:
  fit: {kind: estimate, of: [mu, d], under: [h, {mu: 1}], sweep: {table: points.csv}}
  range: {kind: interval, level: [90%, 1 sigma], side: upper}
  zero: {kind: test, h0: {range: {mu: [0, 1]}}, statistic: sum(y), alpha: 3 sigma}
  reach: {kind: power, test: zero, truth: {mu: {from: 1, to: 2, steps: 2}}}
  enough: {kind: power, test: zero, solve: {for: data.cut, between: [0, 1]}}
  walk: {kind: posterior, via: metropolis, proposal: {mu: "normal(mu, 1)"}}
  which: {kind: compare, hypotheses: [h, full]}
sweep: {each: runs.site, seed: [1]}
"""
ODD = [
    *(
        None,
        True,
        0,
        -1,
        0.5,
        1e308,
        10**400,
        float("nan"),
        float("inf"),
        [],
        {},
        [[]],
        [None],
        [{}],
        {"": 1},
    ),
    *(
        "",
        " ",
        "remove",
        "planned",
        "full",
        "prior",
        "runs",
        "runs.x",
        "n",
        "later",
        "mu",
        "site",
        "w",
        "t[",
        "a[]",
    ),
    *(
        "\0",
        "x" * 5000,
        "1e999 sigma",
        "0/0",
        "'a'",
        "w[9]",
        "normal(0, 1)",
        "len()",
        "../",
        "data.w.0",
        "\ud800",
    ),
    *({"from": 1, "to": 1, "steps": 1}, {"file": "runs.csv"}, {"fix": 1}, [1, "a"], [[1], 2], ["a", ["b"]]),
]


@pytest.fixture(autouse=True)
def files(write, tmp_path, monkeypatch):
    write("site,x,y\na,1,2\nb,2,3\na,3,\n", "runs.csv")
    write("1 0 0\n0 1 0\n0 0 1\n", "cov.txt")
    write("data.cut\n0.5\n", "points.csv")
    monkeypatch.chdir(tmp_path)


def slots(node, path=()):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key, ".".join(map(str, (*path, key)))
        yield from slots(node[key], (*path, key))


def loads(source, changes=None):
    try:
        load_points(source, changes or {})
    except InvalidStudy as error:
        assert error.problems and all(problem.cause for problem in error.problems)
        return False
    return True


def test_mutated_values():
    rng, original, outcomes = random.Random(1), read_document(STUDY, "").value, set()
    assert loads(original)
    for _ in range(COUNT):
        study, changes = copy.deepcopy(original), {}
        for _ in range(rng.choice((1, 1, 2, 3))):
            (node, key, path), (other, other_key, _) = rng.choices(list(slots(study)), k=2)
            value = copy.deepcopy(rng.choice(ODD) if rng.random() < 0.7 else other[other_key])
            match rng.randrange(7):
                case 0:
                    del node[key]
                case 1 if isinstance(node, dict):
                    node[str(rng.choice([other_key, rng.choice(ODD)]))] = node.pop(key)
                case 2:
                    changes[path] = value
                case 3 if isinstance(study.get("sweep"), dict):
                    study["sweep"][path] = rng.choice([value, [value]])
                case _:
                    node[key] = value
        outcomes.add(loads(study, changes))
    assert outcomes == {True, False}


def test_mutated_text(write):
    rng, outcomes = random.Random(2), set()
    for _ in range(COUNT):
        start = rng.randrange(len(STUDY))
        inserted = rng.choice(["", *"{}[](),:#&*!|>-?'\"%@\t\n .0", ": ", "\n  ", "<<: ", "\n---\n", "\x85"])
        outcomes.add(loads(write(STUDY[:start] + inserted + STUDY[start + rng.choice((0, 1, 1, 5)) :])))
    assert outcomes == {True, False}
