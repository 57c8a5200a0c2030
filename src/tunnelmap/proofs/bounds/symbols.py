"""Decides which values of a program get a noise symbol, and when old symbols are merged."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

# Symbols are merged once there are this many for each value that holds them, and as many again. Merging
# more often makes a box cheaper, but its bounds wider.
_SYMBOLS_A_VALUE = 16


class Value(NamedTuple):
    """What a step computes from earlier values. A linear one has a coefficient for each operand."""

    kind: str
    operands: tuple[int, ...] = ()
    coefficients: tuple[int, ...] = ()
    is_nonnegative: bool = False
    has_form: bool = False


def last_uses(values: Sequence[Value]) -> dict[int, int]:
    return {operand: number for number, value in enumerate(values) for operand in value.operands}


def shared_remainders(values: Sequence[Value]) -> set[int]:
    """The values whose remainder reaches a result along several paths, and so may cancel."""
    paths: Counter[int] = Counter()
    for number, value in reversed(list(enumerate(values))):
        for operand in value.operands:
            paths[operand] = min(2, paths[operand] + paths[number]) if value.has_form else paths[operand] or 1
    return {number for number, count in paths.items() if count > 1 and values[number].kind != "linear"}


def with_merges(values: Sequence[Value], shared: Collection[int]) -> tuple[list[Value], set[int]]:
    """The values with runs of merges among them, and the new numbers of those that get a symbol.

    A run replaces every value that is still needed and holds a remainder's symbol. No later step can meet
    an old symbol, so their places are free again, and the forms do not grow with the depth.
    """
    last, kept = last_uses(values), 1 + _inputs(values)
    found, with_symbols, holders, count = list[Value](), set[int](), set[int](), 0
    renumbered: dict[int, int] = {}

    def add(number: int, value: Value, has_symbol: bool) -> None:
        renumbered[number] = len(found)
        with_symbols.update([len(found)] * has_symbol)
        found.append(value)

    for number, value in enumerate(values):
        has_symbol = value.has_form and value.kind != "input" and number in shared
        add(number, value._replace(operands=tuple(map(renumbered.__getitem__, value.operands))), has_symbol)
        count += has_symbol
        if value.has_form and number in last and (has_symbol or not holders.isdisjoint(value.operands)):
            holders.add(number)
        holders -= {each for each in value.operands if last[each] == number}
        if holders and count >= _SYMBOLS_A_VALUE * (len(holders) + 1):
            for each in sorted(holders):
                add(
                    each,
                    Value("merge", (renumbered[each],), (kept,), values[each].is_nonnegative, True),
                    True,
                )
            count = len(holders)
    return found, with_symbols


def numbered(values: Sequence[Value], with_symbols: Collection[int | None]) -> tuple[list[int], list[int]]:
    """Each value's own symbol, or 0, and the length of its form. The inputs have the first symbols."""
    symbols, lengths, inputs = [0], [1], _inputs(values)
    latest_input, latest = 0, inputs
    for number, value in enumerate(values[1:], 1):
        if value.kind == "merge" and values[number - 1].kind != "merge":
            latest = inputs
        if value.has_form and value.kind == "input":
            symbols.append(latest_input := latest_input + 1)
        elif value.has_form and (number in with_symbols or value.kind == "merge"):
            symbols.append(latest := latest + 1)
        else:
            symbols.append(0)
        inherited = [] if value.kind == "merge" else [lengths[each] for each in value.operands]
        lengths.append(value.has_form * max([symbols[-1] + 1, *inherited]))
    return symbols, lengths


def _inputs(values: Sequence[Value]) -> int:
    """Those with a symbol. The first value is the number 1, which has none."""
    return sum(each.kind == "input" and each.has_form for each in values[1:])
