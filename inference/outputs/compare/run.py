"""`compare`: evidence, Bayes factors and the probability of each hypothesis."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from inference.arrays import Floats
from inference.bayes.evidence import PRECISION, Evidence, evidence
from inference.bayes.transform import build_transform
from inference.errors import OutputFailed
from inference.fit.global_fit import best_fit
from inference.model.model import Model
from inference.model.priors import build_prior
from inference.numerics.sampling.state import normalised
from inference.outputs.compare.loo import compare_by_loo
from inference.outputs.compare.prior_widths import FACTORS, bayes_factor_curves
from inference.outputs.compare.spec import Compare
from inference.outputs.context import Context
from inference.outputs.measures import ratio_verdict
from inference.records import Figure, Layer, Panel, Result, Row
from inference.toys.budget import work_limit, work_limited_to
from inference.verdicts import Verdict

# The least Bayes factor for each wording: Jeffreys (1961), appendix B.
SCALE = {100: "decisive", 30: "very strong", 10: "strong", 3: "substantial", 1: "barely worth mentioning"}
MOST_CURVES = 6
RATIOS = ("probability", "log_bayes_factor", "log_odds", "elpd_difference", "elpd_difference_se")
SHARED = "A shared prior is improper, so only ratios of evidence have a meaning."


def run(options: Compare, model: Model, context: Context) -> Result:
    result = (compare_by_loo if options.method == "loo" else compare_by_evidence)(options, context)
    doubt = ratio_verdict([context.model(name) for name in options.hypotheses])
    return replace(result, rows=[doubt.on(row) if row.quantity in RATIOS else row for row in result.rows])


def compare_by_evidence(options: Compare, context: Context) -> Result:
    names, models = options.hypotheses, [context.model(name) for name in options.hypotheses]
    found, failures = {}, {}
    # Two hypotheses have a budget each, and more of them share those two.
    share = min(1, 2 / len(names))
    for name, model in zip(names, models, strict=True):
        try:
            with work_limited_to(work_limit(1) * share, is_strict=True):
                found[name] = evidence(model, options.via, options.precision or PRECISION, context.rng(name))
        except OutputFailed as error:
            failures[name] = Verdict("failed", f"Under `{name}`: {error}")
    proper = not build_prior(models[0]).improper.any()
    rows = [row for name, own in found.items() for row in own_rows(name, context.model(name), own, proper)]
    procedure = " ".join(filter(None, dict.fromkeys(own.procedure for own in found.values())))
    if failures:
        verdict = sum(failures.values(), Verdict())
        rows += [failure.on(Row("log_evidence", None, name)) for name, failure in failures.items()]
        rows += [verdict.on(Row("probability", None, name)) for name in names]
        for ratio in (f"{name}/{names[0]}" for name in names[1:]):
            rows += [verdict.on(Row(q, None, ratio)) for q in ("log_bayes_factor", "log_odds")]
        return Result(rows, procedure)
    every, log_odds = list(found.values()), np.log([model.odds for model in models])
    chances = normalised(np.array([own.log_value for own in every]) + log_odds)
    rows += [*probability_rows(names, every, chances), *ratio_rows(names, every, log_odds)]

    def figures() -> list[Figure]:
        curves = dict(islice(bayes_factor_curves(models, every, context.rng("figures")), MOST_CURVES))
        return [probability_figure(names, chances), *width_figures(curves)]

    procedure = f"{procedure} Bayes factors are worded on the scale of Jeffreys (1961).".strip()
    return Result(rows, procedure, figures=figures)


def own_rows(name: str, model: Model, found: Evidence, proper: bool) -> Iterator[Row]:
    """One hypothesis's log evidence, and its split into the best fit and the Occam factor."""
    total = found.verdict.on(Row("log_evidence", found.log_value, name, found.error, via=found.via))
    if not proper:
        total = Row("log_evidence", None, name, note=SHARED, via=found.via)
    yield total
    try:
        best, doubt = log_max_likelihood(model, found)
    except OutputFailed as error:
        for quantity in ("log_max_likelihood", "log_occam"):
            yield Row(quantity, None, name, status="unidentified", note=str(error))
        return
    yield doubt.on(Row("log_max_likelihood", best, name, via=found.via))
    occam = replace(total, quantity="log_occam")
    yield doubt.on(replace(occam, value=found.log_value - best)) if proper else occam


def log_max_likelihood(model: Model, found: Evidence) -> tuple[float, Verdict]:
    """The maximum over the values that the priors allow, and any doubt about it."""
    if not model.free.any():
        return model.log_likelihood(model.example), Verdict()
    prior = build_prior(model)
    low, high = build_transform(model, prior).limits
    size = model.layout.ordinary
    fitted = prior.varies & (np.arange(len(low)) < size)
    within = replace(
        model, lower=np.where(fitted, low, model.lower), upper=np.where(fitted, high, model.upper)
    )
    thetas, weights = found.posterior()
    hints = thetas[np.searchsorted(np.cumsum(weights), np.linspace(0.05, 0.95, 8)), :size]
    hints = np.where(model.dropped[:size], model.example[:size], hints).T
    best = best_fit(within, hints=hints, for_toys=False)
    return best.log_likelihood, Verdict("multimodal", best.caution) if best.caution else Verdict()


def with_propagated_error(found: Sequence[Evidence], slopes: Floats, row: Row) -> Row:
    """The row with the errors and verdicts of several evidences, given its slope with each one's log."""
    errors = np.array([own.error or 0.0 for own in found]) * slopes
    error = None if all(own.error is None for own in found) else float(np.linalg.norm(errors))
    via = max((own.via for own in found), key=lambda via: via != "quadrature")
    return sum((own.verdict for own in found), Verdict()).on(replace(row, mc_error=error, via=via))


def probability_rows(names: Sequence[str], found: Sequence[Evidence], chances: Floats) -> Iterator[Row]:
    for name, chance, own in zip(names, chances, np.eye(len(names)), strict=True):
        yield with_propagated_error(found, chance * (own - chances), Row("probability", chance, name))


def ratio_rows(names: Sequence[str], found: Sequence[Evidence], log_odds: Floats) -> Iterator[Row]:
    for k in range(1, len(names)):
        pair, of = [found[0], found[k]], f"{names[k]}/{names[0]}"
        value = found[k].log_value - found[0].log_value
        words = next((words for least, words in SCALE.items() if abs(value) >= np.log(least)), "undefined")
        note = f"The evidence for `{names[k if value > 0 else 0]}` is {words}, on Jeffreys' scale."
        yield with_propagated_error(pair, np.ones(2), Row("log_bayes_factor", value, of, note=note))
        yield Row("log_prior_odds", log_odds[k] - log_odds[0], of, via=found[k].via)
        yield with_propagated_error(pair, np.ones(2), Row("log_odds", value + log_odds[k] - log_odds[0], of))


def probability_figure(names: Sequence[str], chances: Floats) -> Figure:
    panel = Panel([Layer("bars", names, chances)], "hypothesis", "posterior probability")
    caption = "The probability of each hypothesis, given that one of them holds."
    return Figure("probabilities", caption, [panel])


def width_figures(curves: Mapping[str, Floats]) -> list[Figure]:
    layers = [Layer("line", FACTORS, curve, label=label) for label, curve in curves.items()]
    layers += [Layer("hline", y=[0.0]), Layer("vline", [1.0])]
    panel = Panel(layers, "width of the prior, relative to that given", "ln Bayes factor", log_x=True)
    caption = (
        "The Bayes factor as one prior is stretched. A curve stops where the posterior's points cannot tell."
    )
    return [Figure("prior_width", caption, [panel])] if curves else []
