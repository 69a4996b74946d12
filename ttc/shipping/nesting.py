"""How a program's inputs and outputs are nested, as JSON. PyTorch's own form imports the modules that it names.

A leaf is None, and anything else is `[kind, keys, children]`.
"""

from __future__ import annotations

from collections import OrderedDict, namedtuple
from collections.abc import Iterator
from itertools import repeat
from typing import Any

from ttc.capture.private import pytree
from ttc.errors import TtcError

Tree = Any
PLAIN = (type(None), bool, int, float, str)  # What JSON keeps as it is.


class Unquoted(str):
    """Text that the `repr` of a container shows without quotes."""

    __repr__ = str.__str__


class Record(OrderedDict[Any, Any]):
    """Stands in for a class of the model's own, such as Hugging Face's outputs: `x.logits`, `x["logits"]`, `x[0]`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def __missing__(self, key: Any) -> Any:
        if not isinstance(key, int):
            raise KeyError(key)
        return list(self.values())[key]


pytree.register_pytree_node(
    Record,
    lambda record: (list(record.values()), list(record)),
    lambda values, keys: Record(zip(keys, values, strict=True)),
    flatten_with_keys_fn=lambda record: ([(pytree.MappingKey(key), x) for key, x in record.items()], list(record)),
)


def _keys(node: Any) -> list[Any]:
    """The key, attribute name or index of each of a container's children."""
    children, _ = pytree.tree_flatten_with_path(node, is_leaf=lambda x: x is not node)
    entries = [entry for (entry,), _ in children]
    return [next(getattr(entry, name) for name in ("key", "name", "idx") if hasattr(entry, name)) for entry in entries]


def describe(structure: pytree.TreeSpec) -> Tree:
    def visit(node: Any) -> Tree:
        if pytree.tree_is_leaf(node):
            return None
        children = list(map(visit, pytree.tree_leaves(node, is_leaf=lambda x: x is not node)))
        if isinstance(node, tuple) and (fields := getattr(node, "__match_args__", None)):
            return ["namedtuple", list(fields), children]
        if isinstance(node, tuple | list):
            return ["tuple" if isinstance(node, tuple) else "list", [], children]
        if odd := [key for key in _keys(node) if type(key) not in PLAIN]:
            raise TtcError(f"a saved program's dictionaries need strings or numbers as keys, not {odd[0]!r}")
        return ["dict" if type(node) is dict else "record", _keys(node), children]

    return visit(pytree.tree_unflatten([object() for _ in range(structure.num_leaves)], structure))


def fill(tree: Tree, leaves: Iterator[Any], *, plain: bool = False) -> Any:
    """Nest `leaves` as `tree` says. With `plain`, use only tuples, lists and dictionaries."""
    if tree is None:
        return next(leaves)
    kind, keys, subtrees = tree
    children = [fill(child, leaves, plain=plain) for child in subtrees]
    if kind in ("dict", "record"):
        items = zip(keys, children, strict=True)
        return dict(items) if plain or kind == "dict" else Record(items)
    if kind == "namedtuple" and not plain:
        return namedtuple("Fields", keys, rename=True)(*children)
    return children if kind == "list" else tuple(children)


def structure_of(tree: Tree) -> pytree.TreeSpec:
    return pytree.tree_structure(fill(tree, repeat(0)))
