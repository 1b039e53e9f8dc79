"""The base of Schedule. Its stub is made from the same table."""

from ._table import methods


class Primitives:
    """A method for each primitive."""


for method in methods():
    setattr(Primitives, method.__name__, method)
