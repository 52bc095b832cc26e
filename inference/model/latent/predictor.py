"""Finds whether a model is a mixed model: normal latent values that reach each row through one linear sum."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from inference.arrays import Array, Floats, Indices, Namespace
from inference.formula.tree import Call, Name, Node, map_children
from inference.model.degenerate import as_written
from inference.model.formulas import Formulas
from inference.model.latent.design import Design, Entries, design_of
from inference.model.latent.expansion import ROW_WISE, Expander, NotLinear, Sum
from inference.model.latent.separation import by_rows
from inference.model.likelihood import gaps
from inference.model.linear import CURVED, LARGEST_DESIGN, Degree, normal_arguments
from inference.model.model import Model
from inference.model.traced import jax

# A fixed part with more monomials than this for each parameter is nonlinear, and is taken row by row.
MONOMIALS_PER_PARAMETER = 4
# With larger counts, the plain form of a family's likelihood loses too many digits.
LARGEST_COUNT = 1e6


@dataclass(frozen=True)
class Polynomial:
    """Sums of monomials in the atoms, as a function of theta. They are NaN where the model is undefined."""

    atoms: Formulas
    # What may not be negative.
    scales: Formulas
    # (monomials, factors): positions in a vector of 1 and then the atoms' elements.
    factors: Indices
    # (sums, monomials)
    weights: Floats

    def __call__(self, xp: Namespace, theta: Array) -> Array:
        atoms = (xp.ravel(value) for value in self.atoms.evaluate(xp, theta, {}).values())
        monomials = math.prod(xp.concatenate([xp.ones(1), *atoms])[self.factors.T])
        slacks = [*self.scales.evaluate(xp, theta, {}).values(), *gaps(xp, self.atoms, theta)]
        return self.weights @ monomials + sum(xp.where(xp.all(slack >= 0), 0.0, np.nan) for slack in slacks)


jax.tree_util.register_dataclass(Polynomial)


class FixedDesign(NamedTuple):
    """Rows whose mean is offset + X c, and whose sigma is `scale` times s, for c and s that theta gives."""

    offset: Floats
    scale: Floats
    # X, divided by the scale and made orthonormal.
    matrix: Floats


@dataclass(frozen=True)
class Predictor:
    design: Design
    # The shape of each line whose rows, end to end, are those of the design.
    lines: tuple[tuple[str, tuple[int, ...]], ...]
    # The entries of the loadings; and then, with a fixed design, s^2 and c.
    polynomial: Polynomial
    # Whether every line is normal, with the sum as its mean.
    is_normal: bool
    fixed: FixedDesign | None
    # The model's, with the name `shift(line)` added to each line's sum.
    formulas: Formulas
    # What the loadings read.
    spreads: frozenset[str]
    # Whether the rest of each sum is linear in the parameters.
    is_linear: bool
    # "binomial" or "poisson", if every line is that, and the sum is its log odds or the log of its mean.
    family: str | None
    # (rows, 1), for the first of those.
    trials: Floats | None
    reads_data: bool


def shift(line: str) -> str:
    return f"{line}#shift"


def predictor_of(model: Model) -> Predictor | None:
    if model.compiler.ragged or model.series or model.formulas.program.integrates:
        return None
    try:
        return Finder(model, Expander(model)).predictor()
    except NotLinear:
        return None


@dataclass(frozen=True)
class Finder:
    model: Model
    expander: Expander

    def predictor(self) -> Predictor:
        model, expander, program = self.model, self.expander, self.model.formulas.program
        for name in expander.latents:
            expander.of(Name(name))
        roots, sums, sigmas, shapes = dict(program.roots), {}, {}, {}
        observed = [line for line in model.evaluated(model.example) if line.name in model.data]
        for line in observed:
            name, found = line.name, set[Node]()
            with np.errstate(all="ignore"):
                shapes[name] = np.shape(line.log_kernels())
            roots[name] = self.shifted(roots[name], name, found)
            if len(found) > 1 or (found and line.distribution.event_ndim):
                raise NotLinear
            kind, mean, sigma = normal_arguments(program.roots[name], program.definitions) or (
                "",
                None,
                None,
            )
            if mean and sigma and kind == "normal" and found <= {mean} and not self.is_latent(sigma):
                found, sigmas[name] = {mean}, sigma
            if found:
                sums[name] = expander.of(found.pop()).broadcast(shapes[name])
        is_normal = len(sigmas) == len(observed)
        sums = {name: value for name, value in sums.items() if is_normal or value.has_latent}
        rows = sum(math.prod(value.shape) for value in sums.values())
        entries = entries_of(sums.values(), True)
        if not len(entries.row) or (entries.monomial == ROW_WISE).any():
            raise NotLinear

        scales = [
            as_written(parts[2])
            for name in sorted(expander.latents)
            if (parts := normal_arguments(program.roots[name], program.definitions))
        ]
        fixed, extra = self.fixed_design(sums, sigmas, rows) if is_normal else (None, None)
        if fixed is not None:
            entries = entries._replace(weight=entries.weight / fixed.scale[entries.row])
            scales += sigmas.values()
        design = design_of(entries, rows, len(expander.monomials))
        weights = design.loadings if extra is None else np.vstack([design.loadings, extra])
        families = {self.family(roots[name], name) for name in shapes}
        family = families.pop() if len(families) == 1 and len(sums) == len(shapes) else None
        trials = [
            np.broadcast_to(line.distribution.support()[1], line.x.shape).ravel()
            for line in observed
            if family
        ]
        return Predictor(
            design,
            tuple((name, shapes[name]) for name in sums),
            self.polynomial(weights, scales),
            is_normal,
            fixed,
            replace(model.formulas, program=replace(program, roots=roots)),
            frozenset(name for atom in self.atoms_of(entries.monomial) for name in expander.reads(atom)),
            all(
                self.is_linear(term.monomial)
                for value in sums.values()
                for term in value.terms
                if term.latent is None
            ),
            family,
            np.concatenate(trials)[:, None] if family == "binomial" else None,
            any(expander.reads(root) & set(model.data) for root in program.roots.values()),
        )

    def family(self, root: Node, line: str) -> str | None:
        """Of a line that has been `shifted`."""

        def is_sum(node: Node) -> bool:
            return isinstance(node, Call) and node.arguments[-1:] == (Name(shift(line)),)

        def is_exponential(node: Node) -> bool:
            match node:
                case Call("*", (a, b)) if not self.is_latent(a):
                    return is_exponential(b)
                case Call("*" | "/", (a, b)) if not self.is_latent(b):
                    return is_exponential(a)
            return isinstance(node, Call) and node.function == "exp" and is_sum(node.arguments[0])

        match root:
            case _ if np.max(self.model.data[line]) > LARGEST_COUNT:
                return None
            case Call("bernoulli of logit", (x,)) if is_sum(x):
                return "binomial"
            case Call("binomial", (n, x), (("logit", _), *_)) if is_sum(x) and not self.expander.reads(n):
                return "binomial"
            case Call("poisson of log", (x,)) if is_sum(x):
                return "poisson"
            case Call("poisson", (mean,)) if is_exponential(mean):
                return "poisson"
        return None

    def atoms_of(self, monomials: Indices) -> list[Node]:
        every = list(self.expander.monomials)
        return [self.expander.atoms[atom] for i in np.unique(monomials) for atom, _ in every[i]]

    def is_linear(self, monomials: Indices) -> bool:
        degree = Degree(self.model.layout.positions, self.model.formulas.program.definitions)
        return ROW_WISE not in np.unique(monomials) and all(
            sum(map(degree.of, self.atoms_of(one))) < CURVED for one in np.unique(monomials)
        )

    def is_latent(self, node: Node) -> bool:
        return bool(self.expander.reads(node) & self.expander.latents)

    def shifted(self, node: Node, line: str, found: set[Node]) -> Node:
        """The tree with the line's shift added to its largest parts that are linear, which join `found`."""
        definitions = self.model.formulas.program.definitions
        if not self.is_latent(node):
            return node
        try:
            self.expander.of(node)
        except NotLinear:
            if isinstance(node, Name):
                return self.shifted(definitions[node.name], line, found)
            if not isinstance(node, Call) or not by_rows(node, self.is_latent):
                raise
            return map_children(node, lambda child: self.shifted(child, line, found))
        found.add(node)
        return Call("+", (node, Name(shift(line))))

    def fixed_design(
        self, means: dict[str, Sum], sigmas: dict[str, Node], rows: int
    ) -> tuple[FixedDesign, Floats] | tuple[None, None]:
        """The design, and s^2 and c as sums of monomials; if the rows have that form."""
        expander = self.expander
        scale = entries_of((expander.of(sigmas[name]).broadcast(means[name].shape) for name in means), False)
        mean = entries_of(means.values(), False)
        monomials, column = np.unique(np.r_[0, mean.monomial], return_inverse=True)
        most = min(MONOMIALS_PER_PARAMETER * (self.model.layout.ordinary + 1), LARGEST_DESIGN / rows)
        units = np.bincount(scale.row, scale.weight, rows)
        is_common = len(set(scale.monomial.tolist())) == 1 and (units > 0).all()
        if not is_common or ROW_WISE in (monomials[0], scale.monomial[0]) or len(monomials) > most:
            return None, None
        columns = np.bincount(mean.row * len(monomials) + column[1:], mean.weight, rows * len(monomials))
        columns = columns.reshape(rows, -1)
        basis, triangle = np.linalg.qr(columns[:, 1:] / units[:, None])
        square = expander.multiplied(scale.monomial[0], scale.monomial[0])
        weights = np.zeros((1 + len(triangle), len(expander.monomials)))
        weights[0, square], weights[1:, monomials[1:]] = 1.0, triangle
        return FixedDesign(columns[:, 0].astype(float), units.astype(float), basis), weights

    def polynomial(self, weights: Floats, scales: Sequence[Node]) -> Polynomial:
        expander, used = (
            self.expander,
            np.flatnonzero(weights.any(axis=0) | (np.arange(weights.shape[1]) == 0)),
        )
        every = list(expander.monomials)
        monomials = [every[i] for i in used]
        atoms = sorted({atom for monomial in monomials for atom, _ in monomial})
        sizes = [np.size(expander.scope.evaluate(expander.atoms[atom])) for atom in atoms]
        firsts = dict(zip(atoms, np.cumsum([1, *sizes]), strict=False))
        factors = np.zeros((len(used), max(1, *map(len, monomials))), int)
        for row, monomial in zip(factors, monomials, strict=True):
            row[: len(monomial)] = [firsts[atom] + element for atom, element in monomial]
        if any(expander.reads(scale) & set(self.model.data) for scale in scales):
            raise NotLinear
        return Polynomial(
            self.formulas_of(expander.atoms[atom] for atom in atoms),
            self.formulas_of(filter(expander.reads, scales)),
            factors,
            weights[:, used],
        )

    def formulas_of(self, nodes: Iterable[Node]) -> Formulas:
        formulas, roots = self.model.formulas, {str(i): node for i, node in enumerate(nodes)}
        return replace(formulas, program=replace(formulas.program, roots=roots)).pruned()


def entries_of(sums: Iterable[Sum], latent: bool) -> Entries:
    """The terms with a latent value, or those without, over the rows of all the sums."""
    found, first = [[np.zeros(0, kind) for kind in (int, int, int, float)]], 0
    for value in sums:
        rows = np.arange(first, first := first + math.prod(value.shape)).reshape(value.shape)
        for term in value.terms:
            if (term.latent is not None) == latent:
                places = np.where(term.weight != 0, 0, -1) if term.latent is None else term.latent
                parts = [
                    part.ravel() for part in np.broadcast_arrays(rows, places, term.monomial, term.weight)
                ]
                found.append([part[parts[1] >= 0] for part in parts])
    return Entries(*map(np.concatenate, zip(*found, strict=True)))
