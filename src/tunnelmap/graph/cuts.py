"""Where a computation can be cut in two, and how many numbers cross each cut."""

from collections.abc import Collection, Iterator, Sequence

from tunnelmap.graph.scalar import Scalar, dependent, ordered


def varying_steps(result: Scalar) -> list[Scalar]:
    """The inputs of a result, and in order all that it is made from that depends on them."""
    scalars = ordered([result])
    varying = dependent(scalars, (each for each in scalars if each.op == "input"))
    return [each for each in scalars if each in varying]


def crossing(steps: Sequence[Scalar], results: Collection[Scalar]) -> Iterator[dict[Scalar, None]]:
    """After each of the ordered steps, those so far that a later one, or the result, needs.

    The same dictionary is yielded each time, with its contents changed.
    """
    last = {arg: each for each in steps for arg in each.args if arg not in results}
    alive: dict[Scalar, None] = {}
    for each in steps:
        for arg in each.args:
            if last.get(arg) is each:
                alive.pop(arg, None)
        if each in last or each in results:
            alive[each] = None
        yield alive


def layer_ends(steps: Sequence[Scalar], results: Collection[Scalar]) -> list[int]:
    """How many of the steps come before each cut between layers.

    No function in a layer takes the result of another. Between two layers, the first cut that the fewest
    numbers cross is taken.
    """
    widths = [len(alive) for alive in crossing(steps, results)]
    ends: list[int] = []
    after_function: set[Scalar] = set()
    latest = 0
    for index, each in enumerate(steps):
        follows = not after_function.isdisjoint(each.args)
        is_function = each.args and each.op not in ("dot", "square", "shifted", "select")
        if is_function and follows:
            ends.append(1 + min(range(latest, index), key=widths.__getitem__))
            after_function.clear()
        if is_function or follows:
            after_function.add(each)
        latest = index if is_function else latest
    return ends
