"""A Source to a Study, with everything that is wrong with it reported at once.

Each step is reused while what it reads stays the same, so a sweep point costs only what it changes.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any

from inference.errors import InvalidStudy, Problem, nearest
from inference.study.blind import blind_note, blind_problems
from inference.study.checks.across import check_formulas
from inference.study.checks.labels import check_labels
from inference.study.checks.ode import check_labelled_tables
from inference.study.checks.outputs import Outputs
from inference.study.checks.series import check_gaps
from inference.study.data.build import DataBuilder
from inference.study.fields import Constants, shown
from inference.study.formulas import LINE_ROLES, ParsedFormulas, find_formulas, written_terms
from inference.study.limits import MAX_PROBLEMS
from inference.study.lowering.lower import lower
from inference.study.options import Kinds, Options
from inference.study.python import NO_PYTHON, load_python
from inference.study.sections import Hypothesis, Outline, Parameter
from inference.study.source import Source, mapping
from inference.study.study import Study
from inference.study.validation import Model, Validated, validate
from inference.study.values import Values
from inference.study.variants import Variants, find_variants

FORMULA_SECTIONS = ("parameters", "define", "ode", "model", "priors", "hypotheses", "outputs")


@dataclass
class Sections:
    """What could be validated of the sections that hold named mappings."""

    parameters: dict[str, Parameter] = field(default_factory=dict)
    hypotheses: dict[str, Hypothesis] = field(default_factory=dict)
    outputs: dict[str, Options] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    # The parameters of which no key had to be left out.
    whole_parameters: dict[str, Parameter] = field(default_factory=dict)

    def take(self, into: dict[str, Model], name: str, result: Validated[Model]) -> None:
        self.problems += result.problems
        if result.value is not None:
            into[name] = result.value


def build_study(source: Source, kinds: Kinds) -> Study:
    problems: list[Problem] = []
    try:
        source, lowered = lower(source, partial(read_data, source, kinds))
    except InvalidStudy as error:
        raise refusal(source, error.problems) from None
    source = with_default_of(source, kinds, lowered.poi)
    written = tuple(source.raw.get(name) for name in FORMULA_SECTIONS)
    variants, formulas = find_all(source, kinds, lowered.reads)
    try:
        python = load_python(source)
    except InvalidStudy as error:
        python, problems = NO_PYTHON, list(error.problems)
    builder = DataBuilder(source, formulas, python.functions)
    given = {k: v for k, v in source.raw.items() if v is not None or k not in Outline.model_fields}
    outline = validate(Outline, given, (), source, builder.constant)
    inputs = (*written, python, builder.data if formulas.has_numbers_from_data else None)
    read = partial(read_sections, source, kinds, variants, builder.constant)
    sections = source.reuse("sections", inputs, read)
    values = Values(source, builder.data, sections.whole_parameters, lowered.predictors)
    builder.check_sizes({name: values.size(name) for name in values.parameters})
    problems += [*outline.problems, *formulas.problems, *builder.entries.problems, *sections.problems]
    data, entries = builder.data, builder.entries
    functions = None if "python" in source.raw and python is NO_PYTHON else python.functions

    def check_values() -> Iterator[Problem]:
        yield from values.declarations(entries)
        for name, hypothesis in sections.hypotheses.items():
            yield from values.hypothesis(hypothesis, variants.hypotheses[name][0])
        yield from values.element_priors(formulas)
        for name, options in sections.outputs.items():
            yield from Outputs(values, variants, formulas, kinds).check(name, options)

    # The checks read the data's names and make-up, which most sweeps leave as they are.
    names = list(source.section("data")), list(data.values), data.aliases, entries.failed, source.added
    layout = repr((names, data.formulas, data.planned, data.filters))
    problems += source.reuse(
        "check formulas",
        (formulas, functions, layout),
        lambda: first_problems(check_formulas(source, variants, formulas, builder, functions)),
    )
    shapes = data if formulas.indexed or problems else repr([v.ndim for v in data.values.values()])
    problems += source.reuse(
        "check values",
        (sections, layout, shapes, *lowered.predictors.values()),
        lambda: first_problems(check_values()),
    )
    misspelt, notes = check_labels(builder, formulas)
    problems += misspelt
    problems += () if problems else check_gaps(builder, formulas, values)
    problems += () if problems else check_labelled_tables(builder, formulas)
    if (blind := outline.value and outline.value.blind) and not problems:
        problems += blind_problems(blind, values, source.section("model"))
        notes.append(blind_note(blind, data))
    if problems or source.slips or (top := outline.value) is None:
        raise refusal(source, problems)
    notes += [
        *lowered.notes,
        *without_rows(sections.outputs, [n for n in data.planned if n not in data.hidden]),
    ]
    if notes or lowered.files:
        data = replace(data, notes=(*data.notes, *notes), files=(*data.files, *lowered.files))
    if builder.footprint.read_values:
        data = replace(data, sets_sizes=True)
    return Study(
        title=top.title,
        description=top.description,
        seed=top.seed,
        budget=top.budget,
        data=data,
        parameters=sections.parameters,
        define=top.define,
        ode=top.ode,
        model=top.model,
        priors=top.priors,
        hypotheses={name: values.with_terms_dropped(each) for name, each in sections.hypotheses.items()},
        outputs=sections.outputs,
        source=source,
        build=partial(build_study, kinds=kinds),
        functions=python.functions,
        python_digest=python.digest,
        blind=top.blind,
        plot=top.plot,
        lowered=lowered.descriptions,
        predictors=lowered.predictors,
    )


def read_data(source: Source, kinds: Kinds, wanted: frozenset[str] = frozenset()) -> DataBuilder:
    """The data of a study that is not yet lowered or validated, with some further names in use."""
    return DataBuilder(source, find_all(source, kinds, wanted)[1], load_python(source).functions)


def with_default_of(source: Source, kinds: Kinds, poi: tuple[str, ...]) -> Source:
    """The study with its parameters of interest as the `of` of the outputs that default to them."""

    def filled(name: str, keys: Any) -> Any:
        spec = kinds.get(str(mapping(keys).get("kind")))
        if not (spec and "of" in spec.model_fields and spec.defaults_to_poi) or keys.get("of") is not None:
            return keys
        if poi[0] not in source.section("parameters"):
            cause = f"`{name}` is about the parameter of interest, `{poi[0]}`, which no sample has."
            remedy = "Add the signal's `patch` to `workspace`, or name a parameter in `of`."
            raise InvalidStudy(source.problem(("outputs", name), cause, remedy))
        return {**keys, "of": list(poi) if poi[1:] else poi[0]}

    if not poi or not (written := source.section("outputs")):
        return source
    inputs = (written, repr(poi), source.raw.get("parameters"))
    outputs = source.reuse("of", inputs, lambda: {name: filled(name, keys) for name, keys in written.items()})
    return replace(source, raw={**source.raw, "outputs": outputs})


def without_rows(outputs: Mapping[str, Options], planned: Collection[str]) -> Iterator[str]:
    """A note for each output that needs the data which are only planned."""
    names = " and ".join(f"`{name}`" for name in planned)
    for name, options in outputs.items():
        if planned and options.needs_observations:
            yield (
                f"`{name}` gives no rows, since {names} {'is' if len(planned) == 1 else 'are'} planned, "
                "not observed. It serves only the simulation studies that name it."
            )


def estimate_size(source: Source, kinds: Kinds) -> tuple[float, list[Problem]]:
    """How many values the study's formulas would hold, and the problem if that is past a limit."""
    builder = DataBuilder(source, find_all(source, kinds)[1], {}, sizes_only=True)
    return builder.footprint.held, builder.entries.problems[-1:] if builder.is_too_large else []


def first_problems(problems: Iterable[Problem]) -> list[Problem]:
    return list(islice(problems, MAX_PROBLEMS))


def find_all(
    source: Source, kinds: Kinds, wanted: frozenset[str] = frozenset()
) -> tuple[Variants, ParsedFormulas]:
    """The study's hypotheses and parsed formulas, which sweep points share unless they change them."""

    def parsed(variants: Variants) -> ParsedFormulas:
        formulas = find_formulas(source, variants, kinds.output_keys)
        return replace(formulas, wanted=formulas.wanted | wanted)

    def find() -> tuple[Variants, ParsedFormulas]:
        variants = find_variants(source, kinds.output_keys.hypotheses)
        # A number is a formula only in a line, so other limits, fixed values or options need no new parsing.
        hypotheses = [keys for _, keys in variants.hypotheses.values()]
        own_lines = [mapping(keys).get(role) for keys in hypotheses for role in LINE_ROLES]
        rest = without_numbers([source.raw.get("parameters"), variants.outputs, hypotheses])
        outline = repr((rest, own_lines, list(variants.hypotheses), written_terms(source)))
        return variants, source.reuse("parsed", (*lines, outline), partial(parsed, variants))

    seed, settings = source.raw.get("seed"), ("parameters", "hypotheses", "outputs")
    sections = (source.raw.get(name) for name in FORMULA_SECTIONS if name not in settings)
    lines = (*sections, seed if isinstance(seed, str) else None, wanted)
    return source.reuse("formulas", (*lines, *map(source.raw.get, settings)), find)


def without_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(without_numbers, value))
    return ... if type(value) in (int, float) else value


def read_sections(source: Source, kinds: Kinds, variants: Variants, constants: Constants) -> Sections:
    found = Sections()
    for name, keys in source.section("parameters").items():
        result = validate(Parameter, {} if keys is None else keys, ("parameters", name), source, constants)
        found.take(found.parameters, name, result)
        if not result.problems and result.whole:
            found.take(found.whole_parameters, name, result)
    for name, (path, keys) in variants.hypotheses.items():
        found.take(found.hypotheses, name, validate(Hypothesis, keys, path, source, constants))
    for name, keys in variants.outputs.items():
        found.take(found.outputs, name, read_output(source, kinds, name, keys, constants))
    return found


def read_output(
    source: Source, kinds: Kinds, name: str, keys: Any, constants: Constants
) -> Validated[Options]:
    path, kind = ("outputs", name), mapping(keys).get("kind")
    if not isinstance(kind, str) or kind not in kinds:
        cause, remedy = f"{shown(kind)} is not a kind of output.", nearest(str(kind or ""), kinds)
        if kind is None:
            cause, remedy = f"`outputs.{name}` has no `kind`.", f"Write `{name}: {{kind: …}}`. {remedy}"
        return Validated(None, (source.problem((*path, "kind"), cause, remedy),), False)
    result = validate(kinds[kind], keys, path, source, constants)
    if result.value is None or not result.whole:
        return result
    conflicts = [
        source.problem((*path, key), f"`outputs.{name}`: {cause}", remedy)
        for key, cause, remedy in result.value.conflicts()
    ]
    return Validated(result.value, (*result.problems, *conflicts))


def refusal(source: Source, problems: Iterable[Problem]) -> InvalidStudy:
    """The problems in the order of their lines, less those that only follow from YAML cutting a line."""
    cut = {(slip.file, slip.line) for slip in source.slips if slip.code == "cut"}
    kept = [*source.slips, *(problem for problem in problems if (problem.file, problem.line) not in cut)]
    files = {file: order for order, file in enumerate(dict.fromkeys(problem.file for problem in kept))}
    ordered = sorted(dict.fromkeys(kept), key=lambda problem: (files[problem.file], problem.line or 0))
    return InvalidStudy(*ordered[:MAX_PROBLEMS])
