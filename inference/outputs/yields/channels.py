"""What a table of yields lists: each channel's samples, its total, and its observed counts."""

from collections.abc import Sequence
from dataclasses import dataclass

from inference.formula.parser import parse
from inference.formula.tree import Call, Name, Node, summands, unparse
from inference.model.constraints import constraints_of
from inference.model.model import Model


@dataclass(frozen=True)
class Channel:
    name: str
    # Formulas by the names of their rows. The total comes last.
    yields: dict[str, Node]
    # The line of its counts.
    observed: str | None = None


def channels_of(model: Model, of: Sequence[str] | None) -> list[Channel]:
    """Those under `channels` or in a workspace, and every other Poisson line that is no constraint."""
    if of is not None:
        return [Channel(name, {name: Name(name)}) for name in of]
    study, found = model.compiler.study, {}
    for channel in study.lowered["templates"].channels if "templates" in study.lowered else ():
        line = study.data.aliases.get(channel.observed, channel.observed)
        samples = {name: parse(formula) for name, formula in channel.formulas.items()}
        found[line] = Channel(channel.name, {**samples, channel.total: Name(channel.total)}, line)
    means = {
        name: (*node.arguments, *dict(node.keywords).values())[0]
        for name, node in model.lines.items()
        if isinstance(node, Call) and node.function.endswith("poisson") and name in model.data
    }
    constraints = set(constraints_of(model).lines)
    for name in [name for name in means if name not in constraints] or means:
        parts = list(summands(means[name], model.compiler.definitions))
        samples = {f"{name}.{unparse(part)}": part for part in parts if 1 < len(parts) == len(set(parts))}
        found.setdefault(name, Channel(name, {**samples, f"{name}.total": means[name]}, name))
    return list(found.values())
