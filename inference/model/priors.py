"""The joint prior of a model's parameters, cut to their limits."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import numpy as np

from inference.arrays import Array, Flags, Floats, Indices, Namespace
from inference.distributions.base import Distribution
from inference.distributions.truncated import Truncated
from inference.errors import FormulaError
from inference.formula.tree import Call, Name, Node
from inference.model.formulas import DataSet, Formulas
from inference.model.jeffreys import log_jeffreys
from inference.model.layout import Block
from inference.model.likelihood import gaps
from inference.model.model import Model
from inference.model.prior_terms import JEFFREYS, can_vary, is_exchangeable, parents_of, term_of
from inference.model.series import Series
from inference.model.shapes import diverges


class Prior(NamedTuple):
    """A tuple of arrays and Formulas, so that it can be the argument of a jitted function."""

    # One root per parameter, after those that it reads: a distribution, or the log of a bare shape.
    # A latent parameter's root is its line.
    formulas: Formulas
    # The observed data, for the priors that read them.
    data: DataSet
    lower: Floats
    upper: Floats
    # The elements that a posterior is over: the free ones, and those that their priors read.
    varies: Flags
    # The elements with the Jeffreys prior, and the lines whose information defines it.
    jeffreys: Indices
    lines: Formulas | None
    log_constant: float
    missing: Flags
    improper: Flags
    # Proper, but `log_density` lacks their constant.
    unnormalised: Flags
    # The latent parameters that read their own earlier rows, and the formulas of what else they read.
    series: Mapping[str, tuple[Series, Formulas]] = {}

    @property
    def blocks(self) -> list[Block]:
        by_name = {block.name: block for block in self.formulas.program.blocks}
        return [by_name[name] for name in self.formulas.program.roots]

    def names(self, elements: Flags) -> list[str]:
        """The parameters to which the flagged elements belong, as in `names(prior.improper)`."""
        return [block.name for block in self.formulas.program.blocks if elements[block.span].any()]

    def log_term(self, xp: Namespace, block: Block, term: Distribution | Array, theta: Array) -> Array:
        if isinstance(term, Distribution):
            if term.event_ndim:
                return xp.sum(term.log_density(block.of(theta)))
            term = term.log_density(block.of(theta))
        return xp.sum(xp.where(block.of(self.varies), term, 0.0))

    def log_density(
        self, xp: Namespace, theta: Array, data: DataSet | None = None, without: Collection[str] = ()
    ) -> Array:
        """In the parameters as declared. Latent parameters are left to their lines."""
        data = self.data if data is None else data
        with np.errstate(all="ignore"):
            scope, total = self.formulas.scope(xp, theta, data), self.log_constant
            blocks = {block.name: block for block in self.formulas.program.blocks}
            for name, root in self.formulas.program.roots.items():
                if name not in blocks:
                    # A stack of like priors, all of whose elements vary.
                    term, x = scope.evaluate(root), scope[name]
                    term = term.log_density(x) if isinstance(term, Distribution) else term
                    total = total + xp.sum(xp.broadcast_to(term, x.shape))
                elif not blocks[name].latent and name not in without:
                    total = total + self.log_term(xp, blocks[name], scope.evaluate(root), theta)
            if self.lines is not None:
                total = total + log_jeffreys(
                    xp, self.lines, theta, data, self.jeffreys, self.lower, self.upper
                )
        size = theta.shape[0]
        inside = xp.all((theta >= self.lower[:size]) & (theta <= self.upper[:size]) | ~self.varies[:size])
        for steps in gaps(xp, self.formulas, theta):
            inside &= xp.all(steps >= 0)
        return xp.where(inside & ~xp.isnan(total), total, -np.inf)


def build_prior(model: Model, also: Collection[str] = (), only: Collection[str] | None = None) -> Prior:
    """The prior of the free parameters, or of `only` these; `also` adds some that the model does not read."""
    blocks = {block.name: block for block in model.layout.blocks}
    can_vary = model.lower < model.upper
    wanted = (
        [name for name, block in blocks.items() if model.free[block.span].any()] if only is None else only
    )
    order = parents_first(model, [name for name in (*wanted, *also) if name in blocks])
    varies = model.layout.mask(order) & can_vary
    ordinary = [name for name in order if not blocks[name].latent]
    roots: dict[str, Node] = {}
    limits: dict[str, Array] = {}
    improper, unnormalised, log_constant = [], [], 0.0
    for name in (name for name in ordinary if name in model.priors):
        block, declared = blocks[name], model.compiler.study.parameters[name]
        # A fixed element has no term, but must not make that of the others undefined.
        low = block.of(np.where(can_vary, model.lower, declared.min))
        high = block.of(np.where(can_vary, model.upper, declared.max))
        limits |= {f"{name}#low": low, f"{name}#high": high}
        try:
            roots[name], exact, proper = term_of(model, block, low, high)
        except FormulaError as error:
            raise PriorError(name, error.cause, error.remedy) from None
        if block.ordered:
            exact = exact and is_exchangeable(model, block)
            if not exact and proper and parents_of(model, name):
                raise PriorError(name, *unlike(name))
            log_constant += math.lgamma((block.size or 1) + 1) if exact else 0.0
        improper += [] if proper else [name]
        unnormalised += [] if exact or not proper else [name]
    for block in (blocks[name] for name in order if blocks[name].latent and blocks[name].ordered):
        if not is_exchangeable(model, block):
            raise PriorError(block.name, *unlike(block.name))
        log_constant += math.lgamma((block.size or 1) + 1)
    marked = model.layout.mask([name for name in roots if model.priors[name] == JEFFREYS]) & varies
    roots = {name: node for name in order if (node := roots.get(name) or model.lines.get(name))}
    formulas = model.compile(roots)
    series = {name: (s, model.compile(s.inputs)) for name, s in model.series.items() if name in roots}
    prior = Prior(
        formulas=with_known_shares(replace(formulas, constants={**formulas.constants, **limits})),
        data=model.data if marked.any() or reads_data(model, roots) else {},
        lower=model.lower,
        upper=model.upper,
        varies=varies,
        jeffreys=np.flatnonzero(marked),
        lines=model.formulas if marked.any() else None,
        log_constant=log_constant,
        missing=model.layout.mask([name for name in ordinary if name not in roots]),
        improper=model.layout.mask(improper) & varies,
        unnormalised=model.layout.mask(unnormalised) & varies,
        series=series,
    )
    if marked.any() and jeffreys_diverges(model, prior):
        return prior._replace(improper=prior.improper | marked, unnormalised=prior.unnormalised & ~marked)
    return prior


def with_known_shares(formulas: Formulas) -> Formulas:
    """Each truncated prior that reads only constants is normalised here, and not in every program."""
    roots, constants = dict(formulas.program.roots), dict(formulas.constants)
    scope = formulas.scope(np, np.empty(0), {})
    for name, root in formulas.program.roots.items():
        is_constant = constants.keys() >= set(formulas.reads(root))
        if is_constant and isinstance(root, Call) and root.function == "truncated":
            prior = scope.evaluate(root)
            if type(prior) is Truncated and np.all((window := prior.window()).is_resolved):
                constants[f"{name}#share"] = np.asarray(window.log_share)
                roots[name] = replace(root, keywords=(*root.keywords, ("#share", Name(f"{name}#share"))))
    return Formulas(replace(formulas.program, roots=roots), constants)


class PriorError(FormulaError):
    def __init__(self, parameter: str, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.parameter = parameter


def unlike(name: str) -> tuple[str, str]:
    return (
        f"`{name}` is `ordered` and its elements are not alike, so its distribution cannot be renormalised.",
        "Give every element the same continuous distribution and limits, or drop `ordered`.",
    )


def parents_first(model: Model, wanted: Sequence[str]) -> list[str]:
    graph: dict[str, list[str]] = {}
    pending = [name for name in wanted if can_vary(model, name)]
    for name in pending:
        if name not in graph:
            graph[name] = parents_of(model, name)
            pending += graph[name]
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle = error.args[1]
        cause = f"The priors of {' and '.join(f'`{name}`' for name in cycle[1:])} read each other."
        raise PriorError(
            cycle[0], cause, "Let each prior read only parameters that come before it."
        ) from None


def reads_data(model: Model, roots: Mapping[str, Node]) -> bool:
    return any(read in model.data for node in roots.values() for read in model.reads(node))


def jeffreys_diverges(model: Model, prior: Prior) -> bool:
    def along(element: int) -> bool:
        def log_shape(x: float) -> float:
            theta = model.example
            theta[element] = x
            return float(log_jeffreys(np, model.formulas, theta, model.data, prior.jeffreys, *limits))

        return diverges(log_shape, model.lower[element], model.upper[element], False)

    limits = (model.lower, model.upper)
    try:
        with np.errstate(all="ignore"):
            return any(map(along, prior.jeffreys[:20]))
    except FormulaError as error:
        name = model.layout.block_of(prior.jeffreys[0]).name
        raise PriorError(name, error.cause, error.remedy) from None
