"""`python -m benchmarks.bayesian_errors`: whether numbers scatter over 50 seeds as their errors say."""

import json
from collections import defaultdict

import numpy as np

import inference
from benchmarks import evidence, posteriors

SEEDS = 50
SCHOOLS = {
    "y": np.array([28.0, 8, -3, 7, -1, 1, 18, 12]),
    "sigma": np.array([15.0, 10, 16, 11, 9, 11, 10, 18]),
}
ON_OFF = {
    "data": {"on": 3, "off": 7},
    "parameters": {"s": {"min": 0}, "b": {"min": 0}},
    "model": {"on": "poisson(s + b)", "off": "poisson(2 * b)"},
    "priors": {"s": "flat", "b": "flat"},
}
HEAVY_TAILS = {
    "data": {"y": np.linspace(-8, 4, 20).tolist()},
    "parameters": {"t": {"size": 20}},
    "model": {"y": "student_t(4, t, 0.3)"},
    "priors": {"t": "normal(0, 3)"},
}
PEAK, EVIDENCE = json.loads(evidence.study(4)), {"kind": "compare", "hypotheses": ["full"]}
STUDIES = {
    "eight schools": (
        json.loads(posteriors.hierarchy(SCHOOLS, 4000)),
        {"kind": "posterior", "of": ["mu", "tau"]},
    ),
    "on/off": (ON_OFF, {"kind": "posterior", "of": "s", "via": "mcmc"}),
    "on/off, hdi": (ON_OFF, {"kind": "interval", "of": "b", "method": "hdi", "via": "mcmc"}),
    "peak": (PEAK, {"kind": "posterior", "of": ["s", "m"]}),
    "peak, evidence": (PEAK, EVIDENCE),
    "20 heavy tails, evidence": (HEAVY_TAILS, EVIDENCE),
}
CHECKED = ("mean", "sd", "q95", "lower", "upper", "log_evidence")


def main() -> None:
    print("| study | of | quantity | scatter | mean mc_error | ratio | unsound runs |\n" + "|---" * 7 + "|")
    for name, (study, output) in STUDIES.items():
        analysis, rows = inference.load({**study, "outputs": {"out": output}}), defaultdict(list)
        for seed in range(SEEDS):
            for row in analysis.compute("out", set={"seed": seed}).rows:
                rows[row["of"], row["quantity"]].append(row)
        for (of, quantity), found in ((key, found) for key, found in rows.items() if key[1] in CHECKED):
            scatter = np.std([row["value"] for row in found], ddof=1)
            error = np.sqrt(np.mean([row["mc_error"] ** 2 for row in found]))
            unsound = sum(row["status"] not in ("ok", "boundary", "multimodal") for row in found)
            print(
                f"| {name} | {of} | {quantity} | {scatter:.3g} | {error:.3g} | {scatter / error:.2f} | "
                f"{unsound} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
