"""All the checks of names and formulas. A sweep point repeats them only if it changes either."""

from collections.abc import Collection, Iterator

from inference.errors import Problem
from inference.study.checks import names
from inference.study.checks.lines import Lines, removals
from inference.study.data.build import DataBuilder
from inference.study.formulas import ParsedFormulas
from inference.study.source import Source
from inference.study.variants import Variants


def check_formulas(
    source: Source,
    variants: Variants,
    formulas: ParsedFormulas,
    builder: DataBuilder,
    functions: Collection[str] | None,
) -> Iterator[Problem]:
    """What depends on the data's names, but not on their values. `functions` is None if unknown."""
    entries, data = builder.entries, builder.data
    for section, example in (("model", "y: normal(mu, 1)"), ("outputs", "fit: {kind: estimate}")):
        if source.raw.get(section) == {}:
            yield source.problem((section,), f"`{section}` is empty.", f"Add a line such as `{example}`.")
    yield from names.declared_names(source, formulas, entries.tables)
    yield from names.hypothesis_names(source)
    yield from names.output_names(source)
    yield from removals(source, variants)
    if functions is not None:
        yield from names.calls(source, formulas, functions)
    known = {*data.values, *data.aliases, *entries.columns, *source.section("parameters")}
    known.update(filter(entries.is_entry, source.section("data")))
    full = Lines(entries, data, formulas.hypotheses["full"])
    suggestions: set[str] = set()
    for name, hypothesis in formulas.hypotheses.items():
        lines = Lines(entries, data, hypothesis)
        for problem, meant in names.unknown_names(entries, hypothesis, known):
            suggestions.update([meant] if meant else [])
            yield problem
        yield from lines.model(known)
        yield from lines.priors()
        if name != "full" and not entries.open_ended:
            yield from lines.same_data(full, variants.hypotheses[name][0])
    for use in formulas.uses:
        if use.role == "statistic" and not entries.failed:
            yield from full.statistic(use, known)
    if formulas.complete and not formulas.problems and full.hypothesis.lines["model"]:
        yield from full.planned()
        yield from names.unused_parameters(source, formulas, suggestions)
        yield from names.unused_definitions(source, formulas)
        yield from names.unused_changes(source, formulas, builder.read)
