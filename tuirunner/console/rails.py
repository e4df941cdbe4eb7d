"""A graph of dependencies as text: a row for each node, with lines that run down to its children.

A node's parents reach it from the left or from above, and its own line leaves to the right or
downwards. Nodes that have the same children share one line, so a wide fan stays narrow.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Generic, NamedTuple, TypeVar

N = TypeVar("N", bound=Hashable)

# By whether a line goes on downwards, and whether another comes from the left.
_BRANCHES = {(True, False): "├", (True, True): "┼", (False, False): "╰", (False, True): "┴"}


class Stroke(NamedTuple, Generic[N]):
    text: str  # empty for the node itself
    sources: tuple[N, ...]  # the nodes that the line comes from


@dataclass
class _Rail(Generic[N]):
    sources: tuple[N, ...]
    waiting: set[N]  # the children that it has yet to reach
    fans_out: bool


def draw(parents: Mapping[N, set[N]]) -> Iterator[tuple[N | None, list[Stroke[N]]]]:
    """Parents come before their children; ties keep the order given. A row with no node
    holds the line between a node and the one right below it."""
    children: defaultdict[N, list[N]] = defaultdict(list)
    for node in parents:
        for parent in parents[node]:
            children[parent].append(node)
    depths: dict[N, int] = {}  # of what lies below each node
    for node in reversed([*_in_order(parents, children)]):
        # A long branch goes first, and the short ones then join it without crossing it.
        children[node].sort(key=lambda child: -depths[child])
        depths[node] = 1 + max((depths[child] for child in children[node]), default=0)
    alike = Counter(frozenset(each) for each in children.values() if each)
    rails: dict[int, _Rail[N]] = {}
    above = None  # the column of the last row's node
    for node in _in_order(parents, children):
        incoming = [column for column in sorted(rails) if node in rails[column].waiting]
        column = last = max(incoming, default=-1)
        if last < 0 or rails[last].fans_out:
            column = _free(rails, last)
        elif column == above:
            yield None, _row(rails, [], None, None)
        for each in incoming:
            rails[each].waiting.remove(node)
        own = set(children[node])
        out = _way_out(rails, column, own) if alike[frozenset(own)] > 1 else column
        yield node, _row(rails, incoming, (column, node), out)
        rails = {at: rail for at, rail in rails.items() if rail.waiting}
        if out in rails:
            rails[out].sources += (node,)
        elif own:
            rails[out] = _Rail((node,), own, fans_out=len(own) > 1)
        above = column


def _in_order(parents: Mapping[N, set[N]], children: Mapping[N, list[N]]) -> Iterator[N]:
    """Depth first, so that lines end soon."""
    unmet = {node: len(each) for node, each in parents.items()}
    ready = [node for node in parents if not unmet[node]][::-1]
    while ready:
        yield (node := ready.pop())
        for child in reversed(children[node]):
            unmet[child] -= 1
            if not unmet[child]:
                ready.append(child)


def _free(rails: Mapping[int, object], after: int) -> int:
    return next(column for column in count(after + 1) if column not in rails)


def _way_out(rails: Mapping[int, _Rail[N]], column: int, children: set[N]) -> int:
    shared = (at for at, rail in rails.items() if at > column and rail.waiting == children)
    return next(shared, None) or _free(rails, column)


def _row(
    rails: Mapping[int, _Rail[N]], incoming: list[int], node: tuple[int, N] | None, out: int | None
) -> list[Stroke[N]]:
    column, own = (node[0], (node[1],)) if node else (-1, ())
    first, last = min([*incoming, column]), column if out is None else out
    strokes: list[Stroke[N]] = []
    across: tuple[N, ...] = ()  # the sources of the line that runs along this row
    for at in range(max([*rails, last]) + 1):
        rail = rails.get(at)
        if at == column:
            stroke, across = Stroke("", own), own
        elif rail and at in incoming:
            across += rail.sources
            stroke = Stroke(_BRANCHES[bool(rail.waiting), at > first], rail.sources)
        elif at == out:
            stroke = Stroke("┤", rail.sources + own) if rail else Stroke("╮", own)
        elif rail:
            stroke = Stroke("│", rail.sources)
        else:
            stroke = Stroke("─" if first < at < last else " ", across)
        strokes += (stroke, Stroke("─" if first <= at < last else " ", across))
    return strokes
