from collections.abc import Iterator

from inference.errors import FormulaError, Problem, nearest
from inference.model.model import Model
from inference.model.new_rows import NewRows, new_rows
from inference.outputs.checks.checker import Checker
from inference.outputs.checks.priors import usable_prior
from inference.outputs.predict.spec import Predict


def target_of(options: Predict, model: Model) -> str:
    study = model.compiler.study
    aliases = study.data.aliases
    observed = [name for name in study.model if aliases.get(name, name) in model.data]
    if options.target is None and len(observed) > 1:
        raise FormulaError("Several names are observed.", f"Say which to predict, as in `of: {observed[0]}`.")
    name = options.target or observed[0]
    if aliases.get(name, name) not in (*model.lines, *model.compiler.definitions):
        cause = f"`{name}` has no line in `model`, and is no definition."
        raise FormulaError(cause, nearest(name, [*study.model, *study.define]))
    return name


def rows_of(options: Predict, model: Model) -> NewRows:
    return new_rows(model, target_of(options, model), options.at)


def problems(options: Predict, checker: Checker) -> Iterator[Problem]:
    for under in options.under:
        try:
            rows = rows_of(options, checker.model(under))
        except FormulaError as error:
            yield checker.problem("at", f"`outputs.{checker.output}`: {error.cause}", error.remedy)
            continue
        if options.is_bayesian():
            usable_prior(checker, under, rows.parameters)
