"""Loopwright, a loop-schedule compiler.

    function = lw.parse(text)        # Or @T.prim_func, or a FunctionBuilder.
    sch = lw.Schedule(function)      # Each primitive is a method.
    kernel = lw.compile(sch, "cpu")  # Or lw.compile(function, "cpu", schedule="auto").
    kernel(a, b, c)                  # Any arrays that speak DLPack.

Whatever is refused raises lw.Error.
"""

from . import _core
from ._compile import (
    check,
    compile,
    emit,
    export,
    load_kernel,
    lower,
    make_arguments,
    memory_report,
)
from ._core import (
    Analyzer,
    Block,
    BlockBuilder,
    Buffer,
    Constant,
    CudaDevice,
    Expr,
    Function,
    FunctionBuilder,
    IndexMap,
    IntSet,
    Kernel,
    Loop,
    Module,
    ReduceAxis,
    Reduction,
    Simulator,
    Target,
    Tensor,
    Trace,
    Var,
    primitives,
    product,
    reduce_axis,
    reduce_max,
    reduce_min,
    sum,
)
from ._errors import Error
from ._import import from_onnx, from_torch
from ._programs import load, load_module, parse, parse_expr, parse_module
from ._records import (
    Bounds,
    Explanation,
    KernelProfile,
    Location,
    MemoryReport,
    Sample,
    Timing,
    Verdict,
)
from ._schedule import Schedule
from ._script import I, T
from ._torch import torch_op
from ._tune import TuneResult, tune

__version__: str = _core.version
__all__ = [
    "Analyzer",
    "Block",
    "BlockBuilder",
    "Bounds",
    "Buffer",
    "Constant",
    "CudaDevice",
    "Error",
    "Explanation",
    "Expr",
    "Function",
    "FunctionBuilder",
    "I",
    "IndexMap",
    "IntSet",
    "Kernel",
    "KernelProfile",
    "Location",
    "Loop",
    "MemoryReport",
    "Module",
    "ReduceAxis",
    "Reduction",
    "Sample",
    "Schedule",
    "Simulator",
    "T",
    "Target",
    "Tensor",
    "Timing",
    "Trace",
    "TuneResult",
    "Var",
    "Verdict",
    "check",
    "compile",
    "emit",
    "export",
    "from_onnx",
    "from_torch",
    "load",
    "load_kernel",
    "load_module",
    "lower",
    "make_arguments",
    "memory_report",
    "parse",
    "parse_expr",
    "parse_module",
    "primitives",
    "product",
    "reduce_axis",
    "reduce_max",
    "reduce_min",
    "sum",
    "torch_op",
    "tune",
]
