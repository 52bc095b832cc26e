"""The model of a sweep point, from that of an earlier point which differs from it only in numbers."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from inference.arrays import Flags, Floats
from inference.errors import FormulaError
from inference.formula.tree import Node, called, children
from inference.model.build import build_model, hypothesis_of, influence_of, limits, name_of, without_effect
from inference.model.compiler import Compiler, as_number
from inference.model.formulas import Formulas
from inference.model.model import Model, example_theta
from inference.study.options import Under
from inference.study.study import Study


def point_model(study: Study, under: Under, **flags: bool) -> Model:
    """What `build_model` gives, with those flags. Its lines have not always been evaluated."""
    if not study.source.changed:
        return replace(build_model(study, under), **flags)  # type: ignore[arg-type]
    memo, key = study.source.memo, ("model", under if isinstance(under, str) else tuple(under))
    # The full build says where a formula is at fault.
    with suppress(FormulaError):
        if key in memo and (model := memo[key].renumbered(study, under, flags)):
            return model  # type: ignore[no-any-return]
    memo[key] = built = BuiltModel(replace(build_model(study, under), **flags), under)  # type: ignore[arg-type]
    return built.model


def form_of(study: Study, under: Under) -> list[Any]:
    """All that `build_model` reads, apart from numbers, wherever a `BuiltModel` serves."""
    data, hypothesis = study.data, hypothesis_of(study, under)
    texts = (study.model, study.define, study.priors, hypothesis.model, hypothesis.define, hypothesis.priors)
    return [
        *(list(section.items()) for section in (*texts, data.formulas)),
        [(name, values.shape, values.dtype) for name, values in data.values.items()],
        [(name, p.size, p.index, p.integer, p.ordered, p.is_fixed) for name, p in study.parameters.items()],
        *(data.aliases, data.planned, data.categories, data.expected, data.hidden),
        *(study.functions, study.ode, len(study.predictors)),
    ]


@dataclass(frozen=True)
class BuiltModel:
    """A model that was built in full."""

    model: Model
    under: Under
    readers: dict[frozenset[str], tuple[dict[str, Node], dict[Node, bool]]] = field(default_factory=dict)

    @cached_property
    def calls(self) -> set[str]:
        trees = (*self.model.lines.values(), *self.model.compiler.definitions.values())
        return set[str]().union(*map(called, trees))

    @cached_property
    def form(self) -> list[Any] | None:
        """None where the numbers shape the lines: for groups, latent values, angles, series and the like."""
        model, study = self.model, self.model.compiler.study
        is_plain = (
            all(values is study.data.values.get(name) for name, values in model.data.items())
            and not any(parameter.index for parameter in study.parameters.values())
            and not (model.has_latent or model.series or model.compiler.functions or study.predictors)
            and "von_mises" not in self.calls
        )
        return form_of(study, self.under) if is_plain else None

    @cached_property
    def zeros(self) -> dict[Node, bool]:
        """Whether each largest part that cannot vary is zero. Only that and `where` drop parameters."""
        model = self.model
        influence = influence_of(model.compiler, model.lower, model.upper)

        def settled(node: Node) -> Iterator[tuple[Node, bool]]:
            if (value := influence.value(node)) is not None:
                yield node, not value.any()
            else:
                yield from (found for part in children(node) for found in settled(part))

        trees = (*model.lines.values(), *model.compiler.definitions.values())
        return dict(found for tree in trees for found in settled(tree))

    @cached_property
    def held(self) -> Flags:
        """The single parameters that are fixed."""
        model, blocks = self.model, self.model.layout.blocks
        singles = model.layout.mask([block.name for block in blocks if block.size is None])
        return np.asarray(singles & (model.lower == model.upper))

    @cached_property
    def trees(self) -> dict[str, Node] | None:
        """Those of the constants, unless other numbers might give another program."""
        known = self.model.compiler.known_of(self.model.lines)
        return known["trees"] if known.get("program") == self.model.formulas.program else None

    def reading(self, changed: frozenset[str]) -> tuple[dict[str, Node], dict[Node, bool]]:
        """The `trees` and the `zeros` that read any of those names."""

        def reads(node: Node) -> bool:
            return not changed.isdisjoint(self.model.reads(node))

        if changed not in self.readers:
            trees = {name: tree for name, tree in (self.trees or {}).items() if reads(tree)}
            self.readers[changed] = (
                trees,
                {node: is_zero for node, is_zero in self.zeros.items() if reads(node)},
            )
        return self.readers[changed]

    def limits_in(self, study: Study, under: Under) -> tuple[Floats, Floats, Floats, Floats, bool]:
        """The limits, start and example of theta, and whether they differ from ours only in fixed values."""
        old, earlier, layout = self.model, self.model.compiler.study, self.model.layout
        is_named = isinstance(under, str)
        if study.parameters is earlier.parameters and (
            hypothesis_of(study, under) is hypothesis_of(earlier, under) if is_named else under == self.under
        ):
            return old.lower, old.upper, old.start, old.example, True
        (lower, upper), start = limits(study, under, layout), layout.spread(study, "start")
        is_same = (lower == old.lower) & (upper == old.upper)
        if (is_same | (self.held & (lower == upper))).all() and start.tobytes() == old.start.tobytes():
            return lower, upper, start, np.where(is_same, old.example, lower), True
        return lower, upper, start, example_theta(lower, upper, start, layout), False

    def renumbered(self, study: Study, under: Under, flags: dict[str, bool]) -> Model | None:
        """This model with the numbers of another study. None if more than its numbers differ."""
        old, earlier, layout = self.model, self.model.compiler.study, self.model.layout
        if self.form is None or (study.form is not earlier.form and self.form != form_of(study, under)):
            return None
        data, before = {name: study.data.values[name] for name in old.data}, earlier.data.values
        lower, upper, start, example, has_like_limits = self.limits_in(study, under)
        changed = {name for name, values in study.data.values.items() if values is not before[name]}
        examples = {**old.compiler.examples, **data}
        if lower is not old.lower:
            changed.update(compress(layout.names, lower != old.lower))
            examples |= {block.name: block.of(example.copy()) for block in layout.blocks}
        compiler = Compiler(study, layout, old.compiler.definitions, examples, old.compiler.ragged)
        vars(compiler)["form"] = old.compiler.form
        trees, zeros = self.reading(frozenset(changed))
        values = {node: compiler.known.evaluate(node) for node in {*trees.values(), *zeros}}
        if self.trees is None:
            formulas = compiler.formulas(old.lines)
        else:
            constants = {name: as_number(tree, values[tree]) for name, tree in trees.items()}
            formulas = Formulas(old.formulas.program, {**old.formulas.constants, **constants})
        others = [node for node, is_zero in zeros.items() if is_zero == bool(np.count_nonzero(values[node]))]
        # A sweep that starts from zero gets a more typical model to follow.
        if any(map(zeros.get, others)):
            return None
        is_alike = has_like_limits and not others and "where" not in self.calls
        dropped = old.dropped if is_alike else without_effect(old.lines, compiler, lower, upper)
        numbers = (formulas, data, old.planned, lower, upper, start, dropped, old.priors)
        odds = hypothesis_of(study, under).odds
        model = Model(name_of(under), compiler, old.lines, *numbers, odds, **flags)  # type: ignore[arg-type]
        shapes = ([values.shape for values in each.constants.values()] for each in (formulas, old.formulas))
        if is_alike and formulas.program is old.formulas.program and next(shapes) == next(shapes):
            # These cached properties are the same, and would cost as much as all the above.
            vars(model).update(facts=old.facts, rows=old.rows, _example=example)
        return model
