"""ATen's operators. What is not here PyTorch decomposes, or else runs itself.

Each takes the graph and then its own arguments. One that names `dtype` gets that of its result.
"""

from . import folds, images, moves, pointwise
from .table import OPERATORS

__all__ = ["DECOMPOSED", "OPERATORS", "folds", "images", "moves", "pointwise"]

# These have decompositions that core ATen leaves out.
DECOMPOSED = (
    "_native_batch_norm_legit _native_batch_norm_legit_functional native_batch_norm "
    "_addmm_activation addmv adaptive_max_pool2d grid_sampler_2d upsample_nearest2d "
    "upsample_bilinear2d upsample_bicubic2d"
).split()
