"""One model written in two ways, against a limit on their ratio: `python -m benchmarks.spellings`.

Times are processor seconds of the whole command, cold.
"""

import resource
from collections.abc import Iterator
from typing import Any

import numpy as np
import yaml

from benchmarks.harness import Measurement, number, run_study, table

LINES, MANY_LINES, TERMS, ROWS = 150, 2_000, 60, 300
MOST_RATIO = 2
Sections = dict[str, Any]


def doses(count: int) -> tuple[Sections, Sections]:
    """Litters of unequal sizes, each with a line and a definition of its own."""
    rng = np.random.default_rng(1)
    dose = [rng.uniform(0, 2, rng.integers(2, 7)).round(3) for _ in range(count)]
    dead = [rng.binomial(20, 1 / (1 + np.exp(1 - 0.5 * x))) for x in dose]
    shared = {"parameters": {"a": None, "b": None}}
    many = {
        "data": {f"{n}{i}": v[i].tolist() for n, v in (("x", dose), ("k", dead)) for i in range(count)},
        "define": {f"p{i}": f"logistic(a + b * x{i})" for i in range(count)},
        "model": {f"k{i}": f"binomial(20, p{i})" for i in range(count)},
    }
    one = {
        "data": {"x": np.concatenate(dose).tolist(), "k": np.concatenate(dead).tolist()},
        "model": {"k": "binomial(20, logistic(a + b * x))"},
    }
    return shared | many, shared | one


def sensors() -> tuple[Sections, Sections]:
    """Each has a line, and a gain of its own."""
    rng = np.random.default_rng(2)
    x = [rng.uniform(0, 2, rng.integers(3, 8)).round(3) for _ in range(LINES)]
    y = [rng.normal(rng.uniform(2, 4) * np.exp(0.5 * each), 0.3).round(3) for each in x]
    many = {
        "parameters": {"b": None, **{f"g{i}": {"min": 0} for i in range(LINES)}},
        "data": {f"{n}{i}": v[i].tolist() for n, v in (("x", x), ("y", y)) for i in range(LINES)},
        "model": {f"y{i}": f"normal(g{i} * exp(b * x{i}), 0.3)" for i in range(LINES)},
    }
    sensor = np.repeat(np.arange(LINES), [*map(len, x)])
    one = {
        "parameters": {"b": None, "g": {"index": "sensor", "min": 0}},
        "data": {"x": np.concatenate(x).tolist(), "y": np.concatenate(y).tolist(), "sensor": sensor.tolist()},
        "model": {"y": "normal(g[sensor] * exp(b * x), 0.3)"},
    }
    return many, one


def regression(line: str, term: str, operator: str, product: str) -> tuple[Sections, Sections]:
    rng = np.random.default_rng(3)
    z, x = rng.normal(0, 0.2, (ROWS, TERMS)).round(3), rng.uniform(0, 2, ROWS).round(3)
    data = {"x": x.tolist(), "n": rng.poisson(30 * np.exp(0.5 * x)).tolist()}
    many = {
        "parameters": {"a": None, "b": None, **{f"c{i}": None for i in range(TERMS)}},
        "data": data | {f"z{i}": z[:, i].tolist() for i in range(TERMS)},
        "model": {"n": line % operator.join(term.format(i=i) for i in range(TERMS))},
    }
    one = {
        "parameters": {"a": None, "b": None, "c": {"size": TERMS}},
        "data": data | {"z": z.tolist()},
        "model": {"n": line % product},
    }
    return many, one


def run(sections: Sections, with_more: bool = True) -> tuple[float, float, float]:
    """Seconds, megabytes and the estimate of b, from a fit and, `with_more`, toys and a posterior."""
    outputs: Sections = {"fit": {"kind": "estimate", "of": ["b"]}}
    if with_more:
        outputs["toys"] = {"kind": "test", "h0": {"b": 0.5}, "via": "toys", "toys": 1000}
        outputs["belief"] = {"kind": "posterior", "of": ["b"]}
    priors = dict.fromkeys(sections["parameters"], "normal(0, 5)")
    study = yaml.safe_dump({**sections, "priors": priors, "outputs": outputs}, default_flow_style=None)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    timing, rows = run_study(study, options=["--cores", "1"])
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return seconds, timing.megabytes, number(rows, output="fit", of="b", quantity="estimate")


def compared(work: str, peer: str, pair: tuple[Sections, Sections], within: float = 1e-5) -> Measurement:
    (ours, megabytes, found), (theirs, _, wanted) = map(run, pair)
    note = f"{ours / theirs:.2g} times as long; {megabytes:.0f} MB"
    return Measurement(work, ours, peer, theirs, 1 / MOST_RATIO, abs(found - wanted) < within, note)


def measure() -> Iterator[Measurement]:
    line, matrix, times = "one vector line", "a matrix product", "poisson(exp(a + b * x) * %s)"
    yield compared(f"{LINES} lines of unequal lengths", line, doses(LINES))
    yield compared(f"{LINES} lines, each with a parameter", line, sensors())
    many, one = doses(MANY_LINES)
    seconds, megabytes, found = run(many, with_more=False)
    agree = abs(found - run(one, with_more=False)[2]) < 1e-5
    note = f"{megabytes:.0f} MB, of 1 GB allowed"
    yield Measurement(f"a fit of {MANY_LINES:,} lines", seconds, target=10, agree=agree, note=note)
    terms = regression("poisson(exp(a + b * x + %s))", "c{i} * z{i}", " + ", "z @ c")
    yield compared(f"a sum of {TERMS} terms", matrix, terms)
    yield compared(
        f"{TERMS} factors exp(c z)", matrix, regression(times, "exp(c{i} * z{i})", " * ", "exp(z @ c)")
    )
    # No matrix product gives this model exactly, so the estimates agree only to first order.
    factors = regression(times, "(1 + c{i} * z{i})", " * ", "exp(z @ c)")
    yield compared(f"{TERMS} factors 1 + c z", matrix, factors, within=1e-3)


if __name__ == "__main__":
    print(table(measure()))
