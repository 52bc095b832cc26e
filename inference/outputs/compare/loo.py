"""`compare` with `method: loo`: how well each hypothesis predicts an observation from the others."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from inference.bayes.infer import infer
from inference.bayes.loo import PROCEDURE, LeaveOneOut, leave_one_out, refit_unreliable, standard_error
from inference.bayes.sample import PosteriorRequest
from inference.bayes.target import Target
from inference.errors import OutputFailed
from inference.outputs.compare.checks import auxiliary_lines
from inference.outputs.compare.spec import Compare
from inference.outputs.context import Context
from inference.records import Figure, Layer, Panel, Result, Row
from inference.verdicts import Verdict

REMEDIES = {
    "integrated": "Where observations have latent values of their own, these were integrated out (Vehtari et "
    "al. 2016).",
    "refit": "Observations with a high Pareto k were left out of posteriors of their own, and predicted by "
    "bridge sampling (Meng and Wong 1996).",
}
UNMENDED = Verdict(note="Their refits failed, or the budget ran out: raise `budget`.")


def compare_by_loo(options: Compare, context: Context) -> Result:
    names = options.hypotheses
    kept_in = auxiliary_lines([context.model(name) for name in names])
    found, verdicts, rows, sentences = {}, {}, [], []
    for name in names:
        own, target = context.within(name), Target.of(context.model(name))
        request = PosteriorRequest(via=options.via, ess=options.ess, share=1 / len(names), streams=own)
        try:
            posterior = infer(target, request, own.rng("posterior"))
        except OutputFailed as error:
            verdicts[name] = Verdict("failed", f"Under `{name}`: {error}")
            rows.append(verdicts[name].on(Row("elpd_loo", None, name)))
            continue
        found[name] = loo = leave_one_out(posterior, own.rng("loo"), kept_in)
        refit_unreliable(loo, posterior, target, request, own)
        doubt = posterior.verdict + (UNMENDED if len(loo.unreliable) else Verdict())
        rows += [doubt.on(replace(row, via=posterior.via)) for row in loo.summary(name)]
        verdicts[name] = loo.verdict + doubt
        sentences += [
            posterior.procedure,
            PROCEDURE,
            *(REMEDIES.get(way) for way in sorted(set(loo.methods))),
        ]
    differences = {}
    for name in names[1:]:
        of, verdict = f"{name}/{names[0]}", verdicts[names[0]] + verdicts[name]
        pair = [Row("elpd_difference", None, of), Row("elpd_difference_se", None, of)]
        if name in found and names[0] in found:
            first, other = found[names[0]], found[name]
            here, there = in_order(first), in_order(other)
            differences[of] = other.shares[there] - first.shares[here]
            spread = standard_error(other.elpd[there] - first.elpd[here], first.is_event[here])
            mc_error = np.sqrt(first.variance + other.variance)
            pair = [
                pair[0].but(value=other.total - first.total, mc_error=mc_error),
                pair[1].but(value=spread),
            ]
        rows += map(verdict.on, pair)
    if kept_in:
        sentences.append(f"The constraints ({', '.join(sorted(kept_in))}) were kept in, and not predicted.")
    tables = {f"pointwise-{n}": {**loo.table(), "method": loo.methods} for n, loo in found.items()}
    procedure = " ".join(filter(None, dict.fromkeys(sentences)))
    return Result(rows, procedure, tables, lambda: difference_figures(differences))


def in_order(loo: LeaveOneOut) -> np.ndarray:
    """The observations by the names of their lines, since hypotheses may order their lines differently."""
    return np.argsort(loo.lines, kind="stable")


def difference_figures(differences: Mapping[str, np.ndarray]) -> list[Figure]:
    layers = [
        Layer("points", np.arange(len(terms)) + 1, terms, label=of) for of, terms in differences.items()
    ]
    panel = Panel([*layers, Layer("hline", y=[0.0])], "observation number", "difference in elpd")
    caption = "How much better each observation is predicted from the others than under the first hypothesis."
    return [Figure("differences", caption, [panel])] if layers else []
