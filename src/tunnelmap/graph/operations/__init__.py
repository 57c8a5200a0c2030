"""The functions that a graph can hold. Each is defined once, with all that training and proofs need of it."""

from tunnelmap.graph.operations.exponential import ELU, EXP, LOG
from tunnelmap.graph.operations.kinds import Function
from tunnelmap.graph.operations.normal import NORMAL_CDF
from tunnelmap.graph.operations.piecewise import ABS, IMPULSE, LEAKY_RELU, RELU, STEP
from tunnelmap.graph.operations.powers import RECIPROCAL, SQRT, SQUARE
from tunnelmap.graph.operations.softplus import SOFTPLUS
from tunnelmap.graph.operations.tanh import SIGMOID, TANH
from tunnelmap.graph.operations.waves import COS, SIN

FUNCTIONS: dict[str, Function] = {
    each.name: each
    for each in (
        *(TANH, SIGMOID, SOFTPLUS, NORMAL_CDF, EXP, LOG, ELU, SIN, COS),
        *(RELU, LEAKY_RELU, ABS, STEP, IMPULSE, SQUARE, SQRT, RECIPROCAL),
    )
}
