"""ONNX's operators. One that is not here is taken by the definition that its schema gives.

Each takes the graph, its inputs, and its attributes by name, so an attribute that it does not know
is refused. What later operator sets moved from an attribute to an input has one parameter for both.
One that names `opset` or `outputs` gets the model's version, or its number of outputs.
"""

from . import folds, images, moves, pointwise
from .table import OPERATORS, dtype_of

__all__ = ["OPERATORS", "dtype_of", "folds", "images", "moves", "pointwise"]
