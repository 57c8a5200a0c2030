"""Writes a bound with few digits, rounded outward so that what is printed is a bound too."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context


def lower(bound: float, digits: int = 3) -> str:
    return _written(bound, digits, ROUND_FLOOR)


def upper(bound: float, digits: int = 3) -> str:
    return _written(bound, digits, ROUND_CEILING)


def _written(bound: float, digits: int, rounding: str) -> str:
    rounded = Context(digits, rounding).create_decimal_from_float(float(bound))
    return f"{float(rounded):z.{digits}g}"
