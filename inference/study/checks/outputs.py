"""Whether what each output names exists, and is of the right kind."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from inference.errors import Problem, closest, nearest
from inference.study.document import KeyPath
from inference.study.formulas import ParsedFormulas
from inference.study.limits import MAX_GRID
from inference.study.options import Options, Truth
from inference.study.source import as_list, mapping
from inference.study.values import Values
from inference.study.variants import Variants


@dataclass(frozen=True)
class Outputs:
    values: Values
    variants: Variants
    formulas: ParsedFormulas
    kinds: Collection[str]

    def check(self, name: str, options: Options) -> Iterator[Problem]:
        given = {
            key: value for key, value in options if key in options.model_fields_set and value is not None
        }
        for key, value in sorted(given.items()):
            path = ("outputs", name, key)
            if key in options.references:
                for other in as_list(value):
                    yield from self.reference(other, options.references[key], path)
            elif key in options.hypothesis_keys:
                for hypothesis in as_list(value):
                    yield from self.hypothesis(hypothesis, path)
            elif key == "of":
                under = ["full", *(item for item in given.get("under", ()) if isinstance(item, str))]
                yield from self.quantities(value, under, path)
            elif key == "asimov":
                yield from self.values.fixes(value, path)
            elif key == "truth":
                yield from self.truth(value, path)
        yield from options.problems(self.values, ("outputs", name))

    def reference(self, name: str, wanted: tuple[str, ...], path: KeyPath) -> Iterator[Problem]:
        kinds = {other: str(mapping(options).get("kind")) for other, options in self.variants.outputs.items()}
        if name in kinds and (kinds[name] in wanted or kinds[name] not in self.kinds):
            return
        cause = f"There is no output `{name}`."
        if name in kinds:
            cause = f"`{name}` is of kind `{kinds[name]}`, not `{'` or `'.join(wanted)}`."
        remedy = nearest(name, [other for other, kind in kinds.items() if kind in wanted])
        yield self.values.problem(
            path, cause, remedy or f"Add an output with `kind: {wanted[0]}`, and name it here."
        )

    def hypothesis(self, hypothesis: str | dict[str, float], path: KeyPath) -> Iterator[Problem]:
        if isinstance(hypothesis, dict):
            yield from self.values.fixes(hypothesis, path)
        elif hypothesis != "full" and hypothesis not in self.variants.hypotheses:
            remedy = nearest(hypothesis, known := ["full", *self.variants.hypotheses])
            if closest(hypothesis, known) is None:
                remedy += " To fix a parameter, write `{s: 0}`."
            yield self.values.problem(path, f"There is no hypothesis `{hypothesis}`.", remedy)

    def quantities(self, asked: list[str], under: list[str], path: KeyPath) -> Iterator[Problem]:
        source, hypotheses = self.values.source, self.formulas.hypotheses
        defined = {name for key in under for name in hypotheses.get(key, hypotheses["full"]).lines["define"]}
        for name in asked:
            whole = name.partition("[")[0]
            if self.values.is_derived(name):
                continue
            if whole in source.section("parameters"):
                yield from self.values.named(name, path)
            elif whole not in defined:
                remedy = nearest(name, [*source.section("parameters"), *defined])
                if whole in source.section("data") or any(sign in name for sign in "+-*/^("):
                    remedy = "Give the formula a name under `define`, and use that name."
                elif "," in name:
                    remedy = f"Write a list: `[{name}]`."
                yield self.values.problem(path, f"`{name}` is neither a parameter nor a definition.", remedy)

    def truth(self, truth: Truth, path: KeyPath) -> Iterator[Problem]:
        grids = {name: values for name, values in truth.items() if isinstance(values, list)}
        for name in truth:
            yield from self.values.named(name, (*path, name))
        for name, values in grids.items():
            yield from self.values.allowed(name, values, (*path, name))
            if name in self.values.parameters and len(values) == self.values.size(name) != 1:
                cause = f"This list could be a grid for all of `{name}`, or a value for each of its elements."
                remedy = (
                    f'Name each element, as in `"{name}[0]": {values[0]:g}`, or use a grid of another length.'
                )
                yield self.values.problem((*path, name), cause, remedy)
        if (count := math.prod(map(len, grids.values()))) > MAX_GRID:
            yield self.values.problem(
                path, f"This is {count:,} truths; the limit is {MAX_GRID:,}.", "Use coarser grids."
            )
