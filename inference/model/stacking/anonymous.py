"""One line without its own names and numbers, so that like lines share a compiled program."""

from dataclasses import dataclass, field

import numpy as np

from inference.arrays import Array
from inference.formula.tree import Call, Name, Node, Number, map_children
from inference.model.formulas import Formulas, Program
from inference.model.stacking.kinds import is_elementwise


@dataclass
class Anonymous:
    """Parameters and data are read by their `aliases`, as if all were data."""

    source: Formulas
    aliases: dict[str, str] = field(default_factory=dict)
    definitions: dict[str, Node] = field(default_factory=dict)
    constants: dict[str, Array] = field(default_factory=dict)

    def alias(self, name: str) -> str:
        if name not in self.aliases:
            alias = self.aliases[name] = f"#{len(self.aliases)}"
            if name in self.source.constants:
                self.constants[alias] = self.source.constants[name]
            if name in self.source.program.definitions:
                self.definitions[alias] = self.renamed(self.source.program.definitions[name])
        return self.aliases[name]

    def renamed(self, node: Node) -> Node:
        match node:
            case Name(name):
                return Name(self.alias(name))
            case Call(function) if is_elementwise(node) and function != "^":
                return map_children(node, self.operand)
        return map_children(node, self.renamed)

    def operand(self, node: Node) -> Node:
        if not isinstance(node, Number):
            return self.renamed(node)
        self.constants[name := f"#number{len(self.constants)}"] = np.asarray(node.value)
        return Name(name)


def anonymous(formulas: Formulas, root: str) -> tuple[Formulas, dict[str, str]]:
    """The formulas of one root, and the alias of each name that it reads. For no events or integrals."""
    if (key := ("anonymous", root)) not in formulas.stacks:
        line = Anonymous(formulas)
        tree = line.renamed(formulas.program.roots[root])
        program = Program({"": tree}, line.definitions, (), (), formulas.program.functions)
        formulas.stacks[key] = Formulas(program, line.constants), line.aliases
    found: tuple[Formulas, dict[str, str]] = formulas.stacks[key]
    return found
