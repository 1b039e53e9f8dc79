"""Generates programs, schedules and their results with TVM.

usage: tvm_corpus.py FOLDER [OPERATOR...]

Each operator gets a folder with program.py and, for the parameter at position N, its input N.npy or
its result N.want.npy. Some have traces in L.trace.py, and what TVM makes of them in L.scheduled.py.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tvm
from tvm import te
from tvm.s_tir import dlight
from tvm.s_tir import meta_schedule as ms
from tvm_operators import OPERATORS, SIZES, Input, Operator

CPU = tvm.target.Target({"kind": "llvm", "num-cores": 2})
GPU = tvm.target.Target(
    {
        "kind": "cuda",
        "arch": "sm_80",
        "max_threads_per_block": 1024,
        "max_shared_memory_per_block": 49152,
        "thread_warp_size": 32,
    }
)

# The operators whose design spaces are sampled, and the rule of dlight for others.
SEARCHED = ["matmul", "dense_relu", "batch_matmul", "conv2d", "softmax", "sum", "max_pool", "gelu"]
RULES = {
    "matmul": dlight.gpu.Matmul,
    "dense_relu": dlight.gpu.Matmul,
    "dense_bias": dlight.gpu.Matmul,
    "matvec": dlight.gpu.GEMV,
    "sum": dlight.gpu.Reduction,
    "softmax": dlight.gpu.GeneralReduction,
    "layer_norm": dlight.gpu.GeneralReduction,
    "transpose": dlight.gpu.Transpose,
    "pad": dlight.gpu.Fallback,
    "conv2d": dlight.gpu.Fallback,
}


def create_function(operator: Operator, index_type: str) -> tuple[Any, list[Any]]:
    sizes = {name: te.var(name, index_type) for name in SIZES}

    def extent(value: int | str) -> Any:
        return sizes[value] if isinstance(value, str) else te.const(value, index_type)

    inputs = [
        te.placeholder([extent(x) for x in given.shape], given.dtype, f"in{at}")
        for at, given in enumerate(operator.inputs)
    ]
    built = operator.build(*inputs)
    outputs = [built] if isinstance(built, te.Tensor) else list(built)
    return te.create_prim_func(inputs + outputs), outputs


def fixed_shape(given: Input) -> tuple[int, ...]:
    return tuple(SIZES[x] if isinstance(x, str) else x for x in given.shape)


def random_input(given: Input, random: Any) -> Any:
    return random.uniform(given.low, given.high, fixed_shape(given)).astype(given.dtype)


def fixed(operator: Operator) -> Operator:
    """The same operator at the sizes that it runs with."""
    inputs = [replace(given, shape=fixed_shape(given)) for given in operator.inputs]
    return Operator(operator.build, tuple(inputs))


def save_case(folder: Path, operator: Operator, index_type: str) -> Any:
    """Saves the function, its inputs and TVM's results, and returns the function."""
    function, _ = create_function(operator, index_type)
    random = np.random.default_rng(1)
    inputs = [random_input(given, random) for given in operator.inputs]
    _, outputs = create_function(fixed(operator), index_type)
    empty = [np.zeros([int(x) for x in out.shape], str(out.dtype)) for out in outputs]
    tensors = [tvm.runtime.tensor(array) for array in inputs + empty]
    tvm.compile(function, target="llvm")(*tensors)

    folder.mkdir(parents=True, exist_ok=True)
    (folder / "program.py").write_text(function.script())
    for at, tensor in enumerate(tensors):
        np.save(folder / (f"{at}.npy" if at < len(inputs) else f"{at}.want.npy"), tensor.numpy())
    return function


def sampled(function: Any, target: Any) -> Iterator[Any]:
    """A sample of the first and of the last design space that the target's rules give."""
    kind = target.kind.name
    finish = [ms.postproc.RewriteParallelVectorizeUnroll(), ms.postproc.RewriteReductionBlock()]
    if kind == "cuda":
        finish[:0] = [ms.postproc.RewriteCooperativeFetch(), ms.postproc.RewriteUnboundBlock()]
        finish.append(ms.postproc.VerifyGPUCode())
    # The default generator, which picks its own postprocessors and mutators, crashes in 0.27.
    generator = ms.space_generator.PostOrderApply(
        sch_rules=ms.ScheduleRule.create(kind), postprocs=finish, mutator_probs={}
    )
    context = ms.TuneContext(
        function, target=target, space_generator=generator, rand_state=1, num_threads=1
    )
    spaces = list(context.generate_design_space())
    for space in spaces[:1] + spaces[1:][-1:]:
        for seed in range(1, 50):
            schedule = tvm.s_tir.Schedule(context.mod, seed=seed)
            tvm.s_tir.schedule.Trace(space.trace.insts, {}).apply_to_schedule(schedule, True)
            schedule.enter_postproc()
            if all(step.apply(schedule) for step in finish):
                yield schedule
                break


def schedules(name: str, function: Any) -> Iterator[tuple[str, Any]]:
    """Schedules of the operator, each with a label that starts with the target to run it on."""
    if name in SEARCHED:
        for label, target in (("cpu", CPU), ("sim", GPU)):
            for at, schedule in enumerate(sampled(function, target)):
                yield f"{label}-space{at}", schedule
    if name in RULES:
        with GPU:
            yield "sim-dlight", RULES[name]().apply(function, GPU, False)


def main() -> None:
    root = Path(sys.argv[1])
    wanted = sys.argv[2:] or OPERATORS
    traces = 0
    for at, (name, operator) in enumerate(OPERATORS.items()):
        if name not in wanted:
            continue
        function = save_case(root / name, operator, "int64" if at % 2 else "int32")
        for label, schedule in schedules(name, function):
            (root / name / f"{label}.trace.py").write_text(str(schedule.trace))
            (root / name / f"{label}.scheduled.py").write_text(schedule.mod.script())
            traces += 1
    print(f"{len(wanted)} functions and {traces} traces from TVM {tvm.__version__}")


if __name__ == "__main__":
    main()
