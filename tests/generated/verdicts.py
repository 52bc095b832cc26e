"""One generated study, run and set beside its right answers."""

from dataclasses import dataclass, field

import numpy as np
from scipy import stats

import inference
from tests.generated.families import FAMILIES
from tests.generated.peer import Maximum

DEARER = ("test", "interval", "posterior")
# Statuses that offer a number without a warning.
TRUSTED = ("ok", "boundary")
# In log likelihood, and as a share of a standard error.
HEIGHT, PLACE = 1e-3, 0.02
# How far results from toys may be from Wilks' theorem, where the likelihood is ordinary: in p, and in the
# root of the statistic at an interval's end. The theorem errs by about 1 / rows, times a few.
WILKS_P, WILKS_ROOT = 0.04, 0.15


@dataclass
class Verdict:
    family: str
    seed: int
    # The gravest status of each output.
    statuses: dict = field(default_factory=dict)
    # Wrong numbers given without a warning, and warnings on an ordinary study.
    wrong: list = field(default_factory=list)
    needless: list = field(default_factory=list)
    is_ordinary: bool = False

    def rows(self, study, is_ordinary, **output):
        """An output's rows, by quantity and name."""
        rows = inference.load(study | {"seed": self.seed, "outputs": {"it": output}}).compute("it").rows
        # Near alpha, a decision is rightly in doubt.
        flagged = [row for row in rows if row["status"] != "ok" and row["quantity"] != "reject"]
        self.statuses[output["kind"]] = flagged[0]["status"] if flagged else "ok"
        if flagged and is_ordinary:
            self.needless.append("{kind}: {quantity} {of} is {status}: {note}".format(**flagged[0]))
        return {(row["quantity"], row["of"] or ""): row for row in rows}

    def expect(self, row, right, within, found=None):
        """`found` stands for the row's value, if something that follows from it is compared."""
        if row["status"] in TRUSTED and row["value"] is not None:
            found = row["value"] if found is None else found
            if not abs(found - right) <= within:
                told = "{kind}: {quantity} {of} = {value} is {status}".format(**row)
                self.wrong.append(f"{told}: {found:.9g} should be {right:.9g} within {within:.2g}")


def simulated(row):
    return 4.5 * (row["mc_error"] or 0)


def estimate(verdict, problem):
    """Returns the peer's maximum: that from the truth, unless ours leads to a higher one."""
    best = Maximum.near(problem, problem.truth)
    rows = verdict.rows(problem.study, best.is_ordinary and problem.smooth, kind="estimate", **problem.fit)
    estimates = [rows.get(("estimate", name)) for name in problem.names]
    if (height := rows.get(("log_likelihood", ""))) is None or height["value"] is None:
        return best
    # Each trusted row claims that this is the maximum.
    for row in height, *estimates:
        verdict.expect(row, best.value, HEIGHT, min(height["value"], best.value))
    if any(row["value"] is None for row in estimates):
        return best
    ours = np.array([row["value"] for row in estimates])
    # A maximum at an edge is a rounding away from impossible.
    there = problem.log_likelihood(ours * (1 + 1e-15 * np.arange(-4, 5)[:, None])).max()
    if there == -np.inf and not any(row["status"] == "ok" for row in estimates):
        return best
    verdict.expect(height, there, HEIGHT)
    if there > best.value - 1e-6 and (there > best.value + 1e-6 or problem.repeats):
        best = Maximum.near(problem, ours)
    if problem.smooth and best.axes is not None:
        for name, value, error in zip(problem.names, best.theta, best.errors, strict=True):
            verdict.expect(rows["estimate", name], value, PLACE * error)
            verdict.expect(rows["error", name], error, PLACE * error)
    return best


def test(verdict, best, rng):
    name, value = best.problem.names[0], best.theta[0] + rng.uniform(-1.8, 1.8) * best.errors[0]
    rows = verdict.rows(best.problem.study, best.problem.smooth, kind="test", h0={name: value})
    statistic = best.statistic(value)
    verdict.expect(rows["statistic", ""], statistic, 2 * HEIGHT)
    verdict.expect(p := rows["p", ""], stats.chi2.sf(statistic, 1), WILKS_P + simulated(p))


def interval(verdict, best, rng):
    name, z = best.problem.names[0], stats.norm.isf(0.025)
    rows = verdict.rows(best.problem.study, best.problem.smooth, kind="interval", of=name)
    for (quantity, _), row in rows.items():
        if quantity.startswith(("lower", "upper")) and row["status"] == "ok" and row["value"] is not None:
            root = np.sign(row["value"] - best.theta[0]) * np.sqrt(abs(best.statistic(row["value"])))
            within = PLACE / 4 if "asymptotic" in quantity else WILKS_ROOT + simulated(row) / best.errors[0]
            verdict.expect(row, z if "upper" in quantity else -z, within, root)


def posterior(verdict, best, rng):
    names, study = best.problem.names, best.problem.study
    centres, widths = best.theta + best.errors * rng.normal(size=len(names)), 4 * best.errors
    data = {
        f"{n}_{k}": v
        for k, values in (("centre", centres), ("width", widths))
        for n, v in zip(names, values, strict=True)
    }
    priors = {name: f"normal({name}_centre, {name}_width)" for name in names}
    study = study | {"data": study["data"] | data, "priors": priors}
    rows = verdict.rows(study, best.problem.smooth, kind="posterior")
    moments, errors = best.posterior(centres, widths)
    for (i, j), right in np.ndenumerate(moments):
        row = rows[("mean", "sd")[i], names[j]]
        verdict.expect(row, right, PLACE * moments[1, j] + 4.5 * errors[i, j] + simulated(row))


def judge(family, seed, dearer=()):
    """The fit; and the dearer outputs named, if the likelihood is ordinary enough to know their answers."""
    verdict, rng = Verdict(family, seed), np.random.default_rng(seed)
    best = estimate(verdict, FAMILIES[family](rng))
    verdict.is_ordinary = best.is_ordinary
    # Wilks' theorem says nothing of a moving edge, however like a parabola its likelihood happens to look.
    for check in (posterior,) if "uniform" in family else (test, interval, posterior):
        if check.__name__ in dearer and best.is_ordinary:
            check(verdict, best, np.random.default_rng([seed, DEARER.index(check.__name__)]))
    return verdict
