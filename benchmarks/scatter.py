"""`python -m benchmarks.scatter [NAME…]`: whether numbers from toys scatter over seeds as their errors say.

With 50 seeds, an honest error gives a ratio between 0.8 and 1.2 nineteen times in twenty.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

import inference

SEEDS = 50
Study = dict[str, Any]

DECAY: Study = {
    "data": {"t": [0.3, 2.9, 1.4, 0.8, 4.1, 1.9]},
    "parameters": {"life": {"min": 0}},
    "model": {"t": "exponential(scale=life)"},
}
ON_OFF: Study = {
    "data": {"on": 52, "off": 70},
    "parameters": {"s": {"min": 0}, "b": {"min": 0}},
    "model": {"on": "poisson(s + b)", "off": "poisson(2 * b)"},
}
TWO_DECAYS: Study = {
    "data": {"t": [0.3, 2.9, 1.4, 0.8], "u": [0.2, 0.9, 0.4, 0.1]},
    "parameters": {"ratio": {"min": 0}, "life": {"min": 0}},
    "model": {"t": "exponential(scale=ratio * life)", "u": "exponential(scale=life)"},
}
SERVING: Study = {
    "same": {"kind": "test", "h0": {"ratio": 1}},
    "range": {"kind": "interval", "of": "ratio", "level": 0.9},
    "fit": {"kind": "estimate", "of": "life"},
}
COMPARISON = {**TWO_DECAYS, "outputs": SERVING}
TRUTH = {"ratio": 4, "life": 1}
SOLVE = {"for": "truth.life", "between": [1, 30]}

# Each study, its output, and the quantities to compare.
STUDIES: dict[str, tuple[Study, Study, str]] = {
    "test by toys": (DECAY, {"kind": "test", "h0": {"life": 1}, "precision": 0.1}, "p z"),
    "test by importance": (TWO_DECAYS, {"kind": "test", "h0": {"ratio": 0.01}, "via": "importance"}, "p"),
    "interval": (DECAY, {"kind": "interval", "level": 0.9, "precision": 0.02}, "lower upper"),
    "CLs": (
        ON_OFF,
        {"kind": "interval", "of": "s", "method": "cls", "via": "toys", "precision": 0.03},
        "upper expected",
    ),
    "power": (
        COMPARISON,
        {"kind": "power", "test": "same", "truth": TRUTH, "precision": 0.01},
        "power size median_z",
    ),
    "power at 5 sigma": (
        {**DECAY, "outputs": {"strict": {"kind": "test", "h0": {"life": 1}, "alpha": "5 sigma"}}},
        {"kind": "power", "test": "strict", "truth": {"life": 5}, "precision": 0.01},
        "power size median_z",
    ),
    "solve": (
        {**DECAY, "outputs": {"same": {"kind": "test", "h0": {"life": 1}}}},
        {"kind": "power", "test": "same", "solve": SOLVE, "precision": 0.01},
        "required",
    ),
    "roc": (COMPARISON, {"kind": "roc", "test": "same", "truth": TRUTH, "toys": 1000}, "auc"),
    "coverage": (
        COMPARISON,
        {"kind": "coverage", "interval": "range", "truth": TRUTH, "precision": 0.01},
        "coverage mean_width",
    ),
    "recovery": (
        COMPARISON,
        {"kind": "recovery", "estimate": "fit", "truth": TRUTH, "toys": 2000},
        "bias sd rmse pull_mean pull_sd",
    ),
    "region": (
        {**ON_OFF, "data": {"on": 90, "off": 70}},
        {"kind": "region", "of": ["s", "b"], "level": 0.68, "toys": 500},
        "area",
    ),
}


def table_rows(name: str) -> Iterator[str]:
    study, output, quantities = STUDIES[name]
    analysis = inference.load({**study, "outputs": {**study.get("outputs", {}), "it": output}})
    rows = defaultdict(list)
    for seed in range(SEEDS):
        for row in analysis.compute("it", set={"seed": seed}).rows:
            rows[row["quantity"]].append(row)
    for quantity in quantities.split():
        values, errors = np.array([(row["value"], row["mc_error"]) for row in rows[quantity]], float).T
        scatter, error = values.std(ddof=1), np.sqrt(np.mean(errors**2))
        unsound = sum(row["status"] not in ("ok", "boundary") for row in rows[quantity])
        numbers = f"{values.mean():.4g} | {scatter:.2g} | {error:.2g} | {scatter / error:.2f} | {unsound}"
        yield f"| {name} | {quantity} | {numbers} |"


def main(names: list[str]) -> None:
    print("| study | quantity | mean | scatter | mc_error | ratio | unsound runs |\n" + "|---" * 7 + "|")
    for name in names or STUDIES:
        print(*table_rows(name), sep="\n", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
