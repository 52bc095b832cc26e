"""What a fit of a regression is expected to show: tests of its coefficients, and its residuals."""

from collections.abc import Iterator

import numpy as np

from inference.arrays import Floats
from inference.frequentist.theory.pivots import linear_model
from inference.model.model import Model, Quantity
from inference.records import Row, Table
from inference.verdicts import Verdict

# Longer tables of residuals are written only on request.
MOST_RESIDUALS = 100_000
# With fewer clusters, White's errors are too small by some tenths (Cameron and Miller 2015).
FEW_CLUSTERS = 30
WALD = Verdict(
    note="This Wald test is too ready to reject with few rows or groups: `kind: terms` is calibrated."
)


def exact_dof(model: Model, errors: str) -> float | None:
    """The degrees of freedom on which a coefficient over its error follows Student's t, if it does."""
    linear = linear_model(model) if model.compiler.study.predictors else None
    if linear is None or not linear.unlimited():
        return None
    if linear.scale is None:
        return np.inf if errors in ("hessian", "fisher") else None
    return linear.residual if errors == "least_squares" and linear.residual else None


def wald_rows(model: Model, quantity: Quantity, ratio: float, dof: float | None) -> Iterator[Row]:
    """For a coefficient of `terms`: its estimate over its error, and the p-value of that against 0."""
    if quantity.parent not in model.compiler.study.predictors:
        return
    from scipy.special import ndtr, stdtr

    if dof is None:
        yield Row("z", ratio, quantity.name)
        yield WALD.on(Row("p_asymptotic", 2 * ndtr(-abs(ratio)), quantity.name))
    else:
        yield Row("t" if np.isfinite(dof) else "z", ratio, quantity.name)
        yield Row("p", 2 * stdtr(dof, -abs(ratio)), quantity.name)


def why_undetermined(model: Model, quantity: Quantity) -> str:
    """A cause or a remedy that the design suggests, if any."""
    study = model.compiler.study
    if quantity.parent in study.predictors:
        return study.predictors[quantity.parent].aliased.get(quantity.name, "")
    column = getattr(study.parameters.get(quantity.parent), "index", None)
    if column is None:
        return ""
    return (
        f"An offset for every `{column}` can trade against a common one. A parameter with "
        f"`terms: factor({column})` measures them from a reference."
    )


def cluster_verdict(count: int) -> Verdict:
    note = f"With only {count} independent rows or clusters, these errors tend to be too small."
    return Verdict(note=note if count < FEW_CLUSTERS else "")


def residual_table(model: Model, theta: Floats) -> Table:
    """Each row of each line whose rows have means of their own. `theta` includes any latent values."""
    data, parts = model.compiler.study.data, []
    for line in model.evaluated(theta):
        distribution = line.distribution
        by_row = line.name in model.data and distribution.shape and np.ndim(line.x) == 1
        if not by_row or line.name in data.categories or (mean := distribution.mean()) is None:
            continue
        rows, residual, variance = len(line.x), line.x - mean, distribution.variance()
        parts.append(
            {
                "line": np.full(rows, line.name),
                "place": np.array([data.place(line.name, row).rpartition(", ")[2] for row in range(rows)]),
                "observed": line.x,
                "fitted": np.broadcast_to(mean, rows),
                "residual": residual,
                "pearson": residual / np.sqrt(np.nan if variance is None else variance),
            }
        )
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]} if parts else {}
