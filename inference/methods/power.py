"""Power: how often a test rejects at each truth, beside its true size and the median significance."""

from collections.abc import Iterator
from dataclasses import replace

from inference.frequentist.studies.power import PowerResult, PowerStudy
from inference.frequentist.studies.truths import truths_of
from inference.methods.context import Context
from inference.methods.figures.simulation import power_figures
from inference.methods.required import required
from inference.records import Result, Row
from inference.study.outputs.kinds import Power


def run(options: Power, context: Context) -> Result:
    if options.solve is not None:
        return required(options, options.solve, context)
    study = PowerStudy(options, context)
    model = context.model(study.test.h1)
    truths = truths_of(options.truth, model, context)
    rows = [
        replace(row, truth=truth.shown)
        for truth, reach in zip(truths, study.at(truths), strict=True)
        for row in rows_of(reach)
    ]
    procedure = (
        f"The power is the probability that the test {options.test} rejects, and the size the same under its "
        f"null (Neyman and Pearson 1933). {study.described()}"
    )
    alpha = study.test.alpha if study.test.threshold is None else None
    return Result(rows, procedure, figures=lambda: power_figures(rows, model, alpha))


def rows_of(reach: PowerResult) -> Iterator[Row]:
    for name, rate in (("power", reach.power), ("size", reach.size)):
        if rate is not None:
            yield rate.verdict.on(Row(name, rate.value, mc_error=rate.error, via=rate.via))
    if reach.median_z is not None:
        yield reach.median_z
