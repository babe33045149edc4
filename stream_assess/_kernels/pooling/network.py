"""Weighted least squares on differences, solved as a network of resistors.

Node 0 is the ground, held at 0. For each node and each lower one, `weights` holds the weight of the
claim that the first exceeds the second by some amount, and `pulls` holds weight × amount.
"""

from ..intrinsics import narrow_vectors
from ..jit import inlined, unsigned
from ..layout import Floats


@inlined
def solve_network(weights: Floats, pulls: Floats) -> None:
    """Leave each node's level in `pulls[0]`. Every node must have some weight to the ground.

    Removing a node joins its neighbours directly. Unlike Cholesky's method this never subtracts
    weights, so they may differ by any factor.
    """
    narrow_vectors()
    for node in range(len(weights) - 1, 0, -1):
        last, total = unsigned(node), 0.0
        for lower in range(node):
            total += weights[last, unsigned(lower)]
        per_total = weights[last, last] = 1 / total
        for upper in range(1, node):
            row = unsigned(upper)
            share, pull = weights[last, row] * per_total, pulls[last, row] * per_total
            for lower in range(upper if share > 0 else 0):
                column = unsigned(lower)
                weights[row, column] += share * weights[last, column]
                pulls[row, column] += share * pulls[last, column] - pull * weights[last, column]
    pulls[0, 0] = 0.0
    for node in range(1, len(weights)):
        row, total = unsigned(node), 0.0
        for lower in range(node):
            column = unsigned(lower)
            total += pulls[row, column] + weights[row, column] * pulls[0, column]
        pulls[0, row] = total * weights[row, row]
