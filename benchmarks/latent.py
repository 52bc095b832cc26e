"""Cold fits with 10,000 latent values, against their 30 s limit: `python -m benchmarks.latent`."""

import io
from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Measurement, number, run_study, table

ROWS = 10_000
COUNTS = """
parameters: {mu: , tau: {min: 0}, u: {size: len(n)}}
model:
  u: normal(mu, tau)
  n: poisson(exp(u))
"""
LINE = """
parameters: {a: , b: , scatter: {min: 0}, mu: , tau: {min: 0}, true_x: {size: len(x)}}
model:
  true_x: normal(mu, tau)
  x: normal(true_x, 0.5)
  y: %s
"""
AROUND_LINE = "normal(a + b * true_x, sqrt(scatter^2 + 0.2^2))"
CROSSED = """
parameters: {mu: , tau: {min: 0}, sigma: {min: 0}, a: {index: person}, b: {index: item}}
model:
  a: normal(mu, tau)
  b: normal(0, sigma)
  y: normal(a[person] + b[item], 1)
"""
TRUTH = {"mu": 0.4, "tau": 1.3}


def studies() -> Iterator[tuple[str, str, dict[str, np.ndarray]]]:
    rng = np.random.default_rng(0)
    u = rng.normal(TRUTH["mu"], TRUTH["tau"], ROWS)
    yield "overdispersed counts", COUNTS, {"n": rng.poisson(np.exp(u))}
    x, y = rng.normal(u, 0.5), rng.normal(0.5 + u, 0.4)
    yield "a line with errors in x and y", LINE % AROUND_LINE, {"x": x, "y": y}
    censored = LINE % f"censored({AROUND_LINE}, below=limit)"
    yield "that line with upper limits", censored, {"x": x, "y": np.maximum(y, 0), "limit": y < 0}
    person, item = np.repeat(np.arange(ROWS), 2), rng.integers(10, size=2 * ROWS)
    y = rng.normal(u[person] + rng.normal(0, 0.5, 10)[item])
    yield "normal effects crossed with 10 others", CROSSED, {"person": person, "item": item, "y": y}


def measure() -> Iterator[Measurement]:
    for name, sections, columns in studies():
        text = io.BytesIO()
        values = np.column_stack([*columns.values()])
        np.savetxt(text, values, "%.8g", ",", header=",".join(columns), comments="")
        study = f"data: {{rows: {{file: rows.csv}}}}{sections}outputs: {{fit: {{kind: estimate}}}}"
        timing, rows = run_study(study, {"rows.csv": text.getvalue()})
        agree = all(
            abs(number(rows, of=of, quantity="estimate") - value) < 4 * number(rows, of=of, quantity="error")
            for of, value in TRUTH.items()
        )
        work = f"10,000 latent values: {name}"
        yield Measurement(work, timing.seconds, target=30, agree=agree, note=f"{timing.megabytes:.0f} MB")


if __name__ == "__main__":
    print(table(measure()))
