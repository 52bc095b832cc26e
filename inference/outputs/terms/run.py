"""Each outermost term of a regression, dropped in turn and tested as `test` would."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from inference.errors import OutputFailed
from inference.frequentist.procedures.observed import ObservedTest, observed_test
from inference.frequentist.theory.hypotheses import HypothesisPair
from inference.model.model import Model
from inference.outputs.context import Context
from inference.outputs.soundness import fit_verdict, observed_fit
from inference.outputs.terms.checks import pairs_of
from inference.outputs.terms.spec import Terms
from inference.outputs.test.run import design_of, p_rows
from inference.outputs.test.spec import Test
from inference.records import Result, Row
from inference.verdicts import Verdict

ALIASED = Verdict("unidentified", "The other terms can stand in for this one, so it has no test of its own.")


def run(options: Terms, model: Model, context: Context) -> Result:
    pairs, rows, routes = pairs_of(model, context), [], {}
    test = Test.model_construct(**options.model_dump(include={"via", "toys", "precision", "max_toys"}))
    for term, pair in pairs.items():
        design = design_of(test, pair, own := context.within(term))
        design = replace(design, route=design.route.shared(len(pairs)))
        try:
            found = observed_test(own, design, partial(observed_fit, context))
        except OutputFailed as error:
            rows += [
                Row(quantity, None, term, status="failed", note=str(error)) for quantity in options.answers
            ]
            continue
        verdict, routes[term] = fit_verdict(context, found.alternative), found.p.how
        for row in term_rows(pair, found):
            rows.append(verdict.on(replace(row, of=term, method="likelihood_ratio", via=found.p.via)))
    procedure = (
        "Each term that no other contains was dropped in turn, and tested by twice the logarithm of the "
        "ratio of the maximum likelihoods (Neyman and Pearson 1928). "
    )
    procedure += " ".join(f"The p-value of {term} is from {how}." for term, how in routes.items())
    return Result(rows, procedure)


def term_rows(pair: HypothesisPair, found: ObservedTest) -> Iterator[Row]:
    dof, law = len(pair.tested) - found.redundant, found.asymptotic
    aliased = {name for each in pair.h1.compiler.study.predictors.values() for name in each.aliased}
    if not found.statistic and aliased.issuperset(pair.h1.layout.names[i] for i in pair.tested):
        dof = 0
    yield Row("statistic", found.statistic)
    yield Row("dof", dof)
    if not dof:
        yield ALIASED.on(Row("p", None))
        return
    if pair.pivot and pair.linear and pair.linear.residual:
        # The ratio is n log(1 + dof F / residual).
        yield Row("f", math.expm1(found.statistic / pair.linear.rows) * pair.linear.residual / dof)
    yield p_rows(found.p)[0]
    yield Row("p_asymptotic", math.exp(law.log_tail(found.statistic)) if law else None)
