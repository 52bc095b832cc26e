"""A program with its like lines and its like terms stacked, and the data that it then reads."""

import math
from collections import ChainMap, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, reduce

import numpy as np

from inference.arrays import Array, Floats
from inference.formula.lines import ONE, call
from inference.formula.tree import Call, Index, Lambda, Name, Node, map_children, names, reachable, walk
from inference.model.formulas import HELD_THETA, ROW_WEIGHTS, THETA, DataSet, Formulas, Program
from inference.model.model import Model, by_form
from inference.model.priors import Prior
from inference.model.stacking.kinds import FEWEST_LINES, FEWEST_TERMS, OBSERVED, Kinds
from inference.model.stacking.merge import EndToEnd, SideBySide
from inference.model.stacking.terms import Terms

# A stack of terms with more numbers than this would take more memory than the terms do one by one.
MOST_NUMBERS = 5_000_000
# Each operator, and the one whose chain it continues.
CHAINS = {"+": "+", "-": "+", "*": "*", "/": "*"}


@dataclass(frozen=True)
class Stack:
    """Formulas with the same sum over their lines as those that they were made from."""

    formulas: Formulas
    # The roots that each stacked root stands for.
    members: Mapping[str, tuple[str, ...]]
    # Each array of data that the formulas read, and the observed names that lie end to end in it.
    joins: Mapping[str, tuple[str, ...]]
    # The observed names that are read as they are.
    kept: tuple[str, ...]
    # Of each array of a data set; None where the number of rows is random.
    shapes: Mapping[str, tuple[int, ...] | None]

    def suits(self, batch: DataSet) -> bool:
        """Whether the data sets are laid out as the model's own."""
        return batch.keys() == self.shapes.keys() and all(
            shape in (None, batch[name].shape[1:]) for name, shape in self.shapes.items()
        )

    def batch(self, batch: DataSet) -> dict[str, Array]:
        """What the formulas read of data sets with a leading axis of toys."""
        joined = {
            name: np.concatenate([batch[part].reshape(len(batch[part]), -1) for part in parts], axis=1)
            for name, parts in self.joins.items()
        }
        return {name: batch[name] for name in self.kept} | joined

    def data(self, data: DataSet) -> dict[str, Array]:
        batch = self.batch({name: np.asarray(values)[None] for name, values in data.items()})
        return {name: values[0] for name, values in batch.items()}


def stack_of(model: Model, held: tuple[str, ...] = (), apart: tuple[str, ...] = ()) -> Stack | None:
    """None if too little is alike. `held` parameters have no derivatives, and lines `apart` are left."""
    if not may_stack(model):
        return None
    stacks, key = model.formulas.stacks, (held, apart, *map(np.shape, model.data.values()))
    if key not in stacks:
        observed = model.data.keys() - set(model.formulas.program.ragged)
        lines = (observed & set(model.lines)).difference(apart)
        stacks[key] = stacked(model.formulas.holding(held), model, lines, observed)
    found: Stack | None = stacks[key]
    return found


@by_form
def may_stack(model: Model) -> bool:
    return has_enough(model.formulas.program, model.lines)


def has_enough(program: Program, lines: Collection[str]) -> bool:
    trees = (*program.roots.values(), *program.definitions.values())
    return len(lines) >= FEWEST_LINES or any(map(has_long_chain, trees))


def stacked_prior(prior: Prior, model: Model, apart: Collection[str] = ()) -> Prior:
    """A prior that serves for `log_density` alone. The parameters `apart` keep their own terms."""
    whole = [block.name for block in prior.blocks if not block.latent and prior.varies[block.span].all()]
    stacks, key = prior.formulas.stacks, frozenset(whole).difference(apart)
    if key not in stacks:
        stacks[key] = stacked(prior.formulas, model, key, ())
    return prior if stacks[key] is None else prior._replace(formulas=stacks[key].formulas)


def stacked(
    formulas: Formulas, model: Model, lines: Collection[str], observed: Collection[str]
) -> Stack | None:
    """`lines` are the roots that may be stacked, and `observed` the data that may be joined."""
    if not has_enough(formulas.program, lines):
        return None
    formulas = with_each_constant_once(formulas)
    with np.errstate(all="ignore"):
        stacker = Stacker(formulas, model.example, model.data, observed)
        roots = stacker.lines(lines)
        roots = {name: stacker.with_terms(root) for name, root in roots.items()}
    return stacker.finished(roots) if stacker.members or stacker.functions or stacker.has_gathers else None


def is_long_list(node: Node) -> bool:
    return isinstance(node, Call) and node.function == "concatenate" and len(node.arguments) >= FEWEST_TERMS


@lru_cache(maxsize=64)
def has_long_chain(tree: Node) -> bool:
    links = sum(isinstance(node, Call) and node.function in CHAINS for node in walk(tree))
    return links >= FEWEST_TERMS - 1 or any(map(is_long_list, walk(tree)))


def with_each_constant_once(formulas: Formulas) -> Formulas:
    """Each mention of a column has a constant of its own, which would hide that two trees are the same."""
    firsts: dict[int, Name] = {}
    lifted = {name: value for name, value in formulas.constants.items() if name.startswith("#")}
    same = {name: firsts.setdefault(id(value), Name(name)) for name, value in lifted.items()}

    def renamed(node: Node) -> Node:
        return same.get(node.name, node) if isinstance(node, Name) else map_children(node, renamed)

    program = formulas.program
    roots, definitions = (
        {name: renamed(tree) for name, tree in trees.items()}
        for trees in (program.roots, program.definitions)
    )
    return replace(formulas, program=replace(program, roots=roots, definitions=definitions))


def operands(node: Node, operator: str) -> list[tuple[Node, bool]]:
    """The terms of a sum or the factors of a product, and whether each is subtracted or divides."""
    if not isinstance(node, Call) or CHAINS.get(node.function) != operator or len(node.arguments) != 2:
        return [(node, False)]
    left, right = (operands(part, operator) for part in node.arguments)
    return left + [(part, is_inverse != (node.function != operator)) for part, is_inverse in right]


def grouped(keys: Iterable[Hashable], fewest: int) -> list[list[int]]:
    """The places of each key that comes often enough."""
    groups = defaultdict(list)
    for place, key in enumerate(keys):
        groups[key].append(place)
    return [places for places in groups.values() if len(places) >= fewest]


@dataclass
class Stacker:
    formulas: Formulas
    theta: Floats
    data: DataSet
    observed: Collection[str]
    members: dict[str, tuple[str, ...]] = field(default_factory=dict)
    functions: dict[str, Callable[..., Array]] = field(default_factory=dict)
    # The definitions that the stacked program reads.
    definitions: dict[str, Node] = field(default_factory=dict)
    has_gathers: bool = False

    def __post_init__(self) -> None:
        program = self.formulas.program
        constants, example = dict(self.formulas.constants), self.formulas.scope(np, self.theta, self.data)
        example.values = ChainMap(dict(example.values), constants)
        self.kinds = Kinds(
            example,
            dict(program.definitions),
            constants,
            {block.name: block for block in program.blocks},
            self.observed,
        )
        # What an integrand reads may read its variable, and quadrature relies on how it is written.
        trees = (*program.roots.values(), *program.definitions.values())
        bodies = {node.body for tree in trees for node in walk(tree) if isinstance(node, Lambda)}
        self.in_integrands = {name for body in bodies for name in reachable(body, program.definitions)}

    def lines(self, wanted: Collection[str]) -> dict[str, Node]:
        """The roots, with one for each large enough group of like lines."""
        kinds, roots = self.kinds, dict(self.formulas.program.roots)
        lines = [name for name in roots if name in wanted and self.is_row_by_row(name, roots[name])]
        for places in grouped(((kinds.kind(roots[n]), kinds.source(Name(n))) for n in lines), FEWEST_LINES):
            members = tuple(lines[place] for place in places)
            merger = EndToEnd(kinds, [math.prod(kinds.shape(Name(member))) for member in members])
            self.members[name := f"{members[0]}, …"] = members
            roots[name] = merger.merged(tuple(roots.pop(member) for member in members))
            if members[0] not in self.data:
                self.definitions[name] = merger.merged(tuple(map(Name, members)))
        return roots

    def is_row_by_row(self, name: str, root: Node) -> bool:
        kinds = self.kinds
        if not kinds.source(Name(name)) or not kinds.is_mergeable(root):
            return False
        shape = kinds.shape(Name(name))
        return len(shape) <= 1 and 0 not in shape and kinds.shape(root) in ((), shape)

    def with_terms(self, node: Node) -> Node:
        """The tree with its like terms stacked, and those of the definitions that it reads."""
        match node:
            case Name(name):
                self.keep(name)
                return node
            case Lambda():
                for name in names(node):
                    self.keep(name)
                return node
            case Call(function) if function in CHAINS and (chain := self.chain(node, CHAINS[function])):
                return chain
            case Call(_, parts) if is_long_list(node) and (gathered := self.gathered(parts)):
                return gathered
        return map_children(node, self.with_terms)

    def gathered(self, parts: tuple[Node, ...]) -> Node | None:
        """Parameters end to end, as one gather from theta."""
        kinds, sources = self.kinds, [self.kinds.source(part) for part in parts]
        if not {*sources} <= {Name(THETA), Name(HELD_THETA)}:
            return None
        self.has_gathers = True
        places = [np.ravel(kinds.places(part)) for part in parts]
        if Name(HELD_THETA) not in sources and np.array_equal(np.hstack(places), range(len(self.theta))):
            return Name(THETA)
        free, held = (Index(Name(n), (kinds.named(np.concatenate(places)),)) for n in (THETA, HELD_THETA))
        is_held = np.repeat([source == Name(HELD_THETA) for source in sources], list(map(len, places)))
        return call("where", kinds.named(is_held.astype(float)), held, free) if is_held.any() else free

    def keep(self, name: str) -> None:
        if name not in self.kinds.definitions or name in self.definitions:
            return
        tree = self.definitions[name] = self.kinds.definitions[name]
        if name in self.in_integrands:
            for read in names(tree):
                self.keep(read)
        else:
            self.definitions[name] = self.with_terms(tree)

    def chain(self, node: Node, operator: str) -> Node | None:
        kinds, parts = self.kinds, operands(node, operator)
        if len(parts) < FEWEST_TERMS:
            return None
        if operator == "*" and (product := self.with_one_exponential(parts)):
            return self.with_terms(product)
        keys = [(kinds.kind(part), is_inverse, len(kinds.shape(part))) for part, is_inverse in parts]
        size = math.prod(kinds.shape(node))
        groups = [
            places
            for places in grouped(keys, FEWEST_TERMS)
            if len(places) * size <= MOST_NUMBERS and kinds.is_mergeable(parts[places[0]][0])
        ]
        if not groups:
            return None
        # Groups of one size make one stack. If they alternate, as gains and losses may, they then still do.
        found: dict[int, tuple[Node, bool]] = {}
        for chosen in grouped(map(len, groups), 1):
            columns = [[parts[place] for place in groups[group]] for group in chosen]
            found[groups[chosen[0]][0]] = self.terms(columns, operator), False
        rest = sorted(set(range(len(parts))).difference(*groups))
        found |= {place: (self.with_terms(parts[place][0]), parts[place][1]) for place in rest}
        return chained([found[place] for place in sorted(found)], operator)

    def with_one_exponential(self, factors: list[tuple[Node, bool]]) -> Node | None:
        """The product with its many exponentials as that of a sum, whose derivatives cost less."""
        exponents = [(self.exponent_of(part), is_inverse) for part, is_inverse in factors]
        terms = [(exponent, is_inverse) for exponent, is_inverse in exponents if exponent is not None]
        if len(terms) < FEWEST_TERMS:
            return None
        rest = [factor for factor, (exponent, _) in zip(factors, exponents, strict=True) if exponent is None]
        return chained([*rest, (call("exp", chained(terms, "+")), False)], "*")

    def exponent_of(self, factor: Node) -> Node | None:
        match self.kinds.resolved(factor):
            case Call("exp", (exponent,)):
                return exponent
            case Call("^", (base, power)) if (values := self.kinds.constant(base)) is not None:
                logs = np.asarray(np.log(values))
                return call("*", power, self.kinds.named(logs)) if np.isfinite(logs).all() else None
        return None

    def terms(self, columns: list[list[tuple[Node, bool]]], operator: str) -> Node:
        merger = SideBySide(self.kinds, max(len(self.kinds.shape(column[0][0])) for column in columns))
        merged = [(merger.merged(tuple(part for part, _ in column)), column[0][1]) for column in columns]
        shape = (len(columns[0]), *[1] * merger.ndim)
        name = f"#terms{len(self.functions)}"
        self.functions[name] = Terms(operator == "*", chained(merged, operator), merger.definitions, shape)
        return Call(name, tuple(map(self.with_terms, merger.arguments)))

    def finished(self, roots: dict[str, Node]) -> Stack:
        program, kinds = self.formulas.program, self.kinds
        trees = (*roots.values(), *self.definitions.values())
        read = {*roots, *(node.name for tree in trees for node in walk(tree) if isinstance(node, Name))}
        joins = {name: members for name, members in self.members.items() if members[0] in self.data}
        if OBSERVED in read:
            joins[OBSERVED] = tuple(kinds.offsets)
        is_gathered = not read.isdisjoint((THETA, HELD_THETA))
        program = replace(
            program,
            roots=roots,
            definitions=self.definitions,
            functions={**program.functions, **self.functions},
            named=tuple(name for name in kinds.blocks if name in read) if is_gathered else None,
        )
        constants = {name: value for name, value in kinds.constants.items() if name in read}
        kept = tuple(
            name for name in self.data if name in read or name.removesuffix(ROW_WEIGHTS) in program.ragged
        )
        shapes = {name: None if name in program.ragged else np.shape(v) for name, v in self.data.items()}
        return Stack(Formulas(program, constants), self.members, joins, kept, shapes)


def chained(parts: list[tuple[Node, bool]], operator: str) -> Node:
    """The inverse of `operands`."""
    (first, is_inverse), inverse = parts[0], "-" if operator == "+" else "/"
    if is_inverse:
        first = call("negative", first) if operator == "+" else call("/", ONE, first)
    return reduce(lambda tree, part: call(inverse if part[1] else operator, tree, part[0]), parts[1:], first)
