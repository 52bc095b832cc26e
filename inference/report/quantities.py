"""How each quantity is named and rounded."""

import math
from decimal import Decimal

from inference.report import rounding
from inference.report.outputs import ResultLine
from inference.report.rounding import is_scale, last_place

HEADINGS = {
    "log_likelihood": "log likelihood",
    "f": "F",
    "aic": "AIC",
    "bic": "BIC",
    "lower_asymptotic": "asymptotic lower",
    "upper_asymptotic": "asymptotic upper",
    "expected_m2": "expected -2 sd",
    "expected_m1": "expected -1 sd",
    "expected_p1": "expected +1 sd",
    "expected_p2": "expected +2 sd",
    "p_asymptotic": "asymptotic p",
    "p_local": "local p",
    "z_local": "local z",
    "p_adjusted": "adjusted p",
    "q05": "5%",
    "q95": "95%",
    "ess_bulk": "bulk ESS",
    "ess_tail": "tail ESS",
    "r_hat": "R-hat",
    "log_occam": "log Occam factor",
    "log_bayes_factor": "log Bayes factor",
    "elpd_loo": "LOO elpd",
    "elpd_loo_se": "its standard error",
    "p_loo": "effective parameters",
    "pareto_k_max": "largest Pareto k",
    "cls": "CLs",
    "error_statistical": "statistical",
    "error_systematic": "systematic",
    "auc": "AUC",
    "rmse": "RMSE",
    "cramer_rao": "Cramér-Rao bound",
}
P_VALUES = ("p", "p_asymptotic", "p_local", "p_adjusted", "cls")
SHARES = {*P_VALUES, "probability", "power", "size", "coverage", "auc", "acceptance"}
# The power of ten that each is rounded to.
PLACES = {
    **dict.fromkeys(
        ("t", "z", "z_local", "median_z", "signed_root", "pull_mean", "pull_sd", "pull", "constraint"), -2
    ),
    **dict.fromkeys(("log_likelihood", "log_max_likelihood", "aic", "bic", "elpd_loo", "log10_p"), -2),
    **dict.fromkeys(("log_evidence", "log_occam", "log_bayes_factor", "log_odds", "log_prior_odds"), -2),
    **dict.fromkeys(("r_hat", "prior_sensitivity"), -3),
    **dict.fromkeys(("ess_bulk", "ess_tail", "divergences"), 0),
}
# Each is rounded to two digits of this spread.
SPREADS = {
    **dict.fromkeys(("estimate", "error", "error_statistical", "error_systematic"), "error"),
    **{f"{fit}{part}": f"{fit}_error" for fit in ("prefit", "postfit") for part in ("", "_error")},
    **dict.fromkeys(("mean", "median", "q05", "q95", "sd", "bias", "rmse", "cramer_rao"), "sd"),
}
ENDS = ("lower", "upper", "lower_asymptotic", "upper_asymptotic", "prediction_lower", "prediction_upper")
EXPECTED = ("expected_m2", "expected_m1", "expected", "expected_p1", "expected_p2")
IN_UNITS = {*SPREADS, *ENDS, *EXPECTED, "mean_width"}
IMPACTS = ("impact_up", "impact_down", "prefit_impact_up", "prefit_impact_down")
MISSING = "\N{EM DASH}"


def heading(quantity: str) -> str:
    return HEADINGS.get(quantity, quantity.replace("_", " "))


def rounded(line: ResultLine, quantity: str) -> tuple[str, str]:
    """The value, and its Monte Carlo error where that reaches the digits shown."""
    value = line.value(quantity)
    if value is None:
        return MISSING, ""
    if quantity == "reject":
        return "yes" if value else "no", ""
    if quantity == "p" and value < 1e-300 and (log10 := line.value("log10_p")) is not None:
        return rounding.from_log10(log10), ""
    if not math.isfinite(value):
        return str(value), ""
    place, mc_error = _place(line, quantity, value), line.mc_error(quantity)
    if mc_error and (place is None or last_place(mc_error, 1) >= place):
        place = last_place(mc_error, 1)
        if quantity in SHARES | {"sd", "error", *ENDS} and value:
            place = min(place, last_place(value, 1))
        if quantity in ENDS and is_scale(width := _width(line)):
            place = min(place, last_place(width, 2))
        text, error = rounding.at_place(value, place), rounding.significant(mc_error, 1)
        # An error is easier to set against its value in the same notation.
        return text, error if "e" in text else f"{Decimal(error):f}"
    return rounding.brief(value) if place is None else rounding.at_place(value, place), ""


def _place(line: ResultLine, quantity: str, value: float) -> int | None:
    """The power of ten of the last digit worth showing. None where nothing sets a scale."""
    if quantity == "correlation":
        return rounding.share_place(max(abs(value), 0.5)) if abs(value) < 1 else -3
    if quantity in SHARES:
        return rounding.share_place(value) if 0 < value < 1 else None
    if quantity in PLACES:
        return max(PLACES[quantity], last_place(value, 12)) if value else PLACES[quantity]
    if quantity in IMPACTS and is_scale(largest := max(abs(line.value(q) or 0.0) for q in IMPACTS)):
        return last_place(largest, 2)
    if quantity in SPREADS:
        spread = line.value(SPREADS[quantity]) or (line.value("q95") or 0.0) - (line.value("q05") or 0.0)
        spread = spread or (_width(line) / 4 if quantity == "mean" else 0.0)
        return last_place(spread, 2) if is_scale(spread) else None
    if value == round(value) and abs(value) < 1e15:
        return None
    if quantity in ENDS and is_scale(width := _width(line)):
        return min(last_place(width, 3), last_place(value, 2))
    return last_place(value, 4 if quantity in ("statistic", *ENDS) else 3)


def _width(line: ResultLine) -> float:
    lower, upper = line.value("lower"), line.value("upper")
    return math.inf if lower is None or upper is None else upper - lower
