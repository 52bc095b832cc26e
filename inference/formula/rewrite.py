"""Formulas in forms that are faster or more accurate, and equal in value."""

from collections.abc import Collection, Mapping

from inference.formula.tree import Node


def simplify(node: Node, definitions: Mapping[str, Node], parameters: Collection[str] | None = None) -> Node:
    return node
