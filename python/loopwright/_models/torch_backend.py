"""`torch.compile(model, backend="loopwright")`.

PyTorch traces its graph to ATen's operators, with no mutation. Each run of nodes that we take
becomes a kernel. The others, and the views of its results, stay in a graph that PyTorch runs.
"""

import operator
import warnings
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.schemas import OutputType
from torch.fx import GraphModule, Node

from .._errors import Error
from .aten import OPERATORS
from .compiled import compile_model, key_of, recall, remember, target_for
from .sizes import Unsupported, size_of
from .torch_lowering import Lowering, decompositions, hint_of, is_free, name_of, order_of
from .torch_runner import Runner

OPTIONS = ("threads", "target")
# Functions of these modules mean the same in the next process.
STABLE_MODULES = ("torch", "_operator", "operator", "math", "builtins")


class FallbackWarning(UserWarning):
    """Some of a graph runs in PyTorch."""


def warn(reason: str) -> None:
    warnings.warn(f"loopwright leaves {reason}", FallbackWarning, stacklevel=2)


def tensors_in(example: Any) -> list[Any]:
    return [
        one for one in torch.utils._pytree.tree_leaves(example) if isinstance(one, torch.Tensor)
    ]


def is_dense(tensor: Any) -> bool:
    step = 1
    for at in reversed(order_of(tensor)):
        if not isinstance(tensor.shape[at], int) or (
            tensor.shape[at] > 1 and tensor.stride(at) != step
        ):
            return False
        step *= tensor.shape[at]
    return step > 0


class Partition:
    """Turns an ATen graph into `host`, which calls `runners`."""

    def __init__(self, module: GraphModule, static: Sequence[int], options: dict[str, Any]) -> None:
        self.module = module
        self.host = torch.fx.Graph()
        self.runners: dict[str, Runner] = {}
        self.left: dict[Node, str] = {}  # With the reason, if there is more to say than its name.
        inputs = module.graph.find_nodes(op="placeholder")
        self.copies = {node: self.host.node_copy(node) for node in inputs}
        examples = {node: node.meta.get("val") for node in inputs}
        self.symbols = {
            size_of(x): node for node, x in examples.items() if isinstance(x, torch.SymInt)
        }
        on_gpu = any(one.is_cuda for one in tensors_in(list(examples.values())))
        self.device = "cuda" if on_gpu else "cpu"
        self.threads = options.get("threads")
        self.target = target_for(
            options.get("target", self.device), self.threads or torch.get_num_threads()
        )
        fixed = [] if self.target.is_gpu else [inputs[at] for at in static]
        self.weights = {node for node in fixed if is_dense(examples[node])}

        run: list[Node] = []
        for node in module.graph.nodes:
            if node.op == "call_function" and not is_free(node) and self.may_take(node):
                run.append(node)
            elif node.op == "output" or (node.op == "call_function" and not is_free(node)):
                self.compile_run(run)
                self.on_host(node)
                run = []

    def may_take(self, node: Node) -> bool:
        if node.target is operator.getitem:
            return node.args[0] not in self.copies
        around = tensors_in([one.meta.get("val") for one in (node, *node.all_input_nodes)])
        return (
            name_of(node.target) in OPERATORS
            and node.target is not torch.ops.aten.view.dtype
            and all(one.device.type == self.device or one.dim() == 0 for one in around)
        )

    def on_host(self, node: Node) -> Node:
        if node not in self.copies:
            is_work = node.op == "call_function" and not is_free(node)
            if is_work and node.target is not operator.getitem and tensors_in(node.meta.get("val")):
                self.left.setdefault(node, "")
            self.copies[node] = self.host.node_copy(node, self.on_host)
        return self.copies[node]

    def compile_run(self, run: list[Node]) -> None:
        """A node that turns out to be beyond us cuts the run in two."""
        waiting = [run]
        while waiting:
            run = waiting.pop()
            while run and run[0].target is operator.getitem:
                self.on_host(run.pop(0))
            if not run:
                continue
            lowering = Lowering("graph", self.symbols, self.weights, self.module)
            inside = set(run)
            results = [node for node in run if self.is_needed(node, inside)]
            done = 0
            try:
                for node in run:
                    if node.users or node.target is not operator.getitem:
                        lowering.add(node, node in results)
                    done += 1
                self.add_kernel(lowering, results)
            except Error as error:
                if done == len(run):
                    self.left[run[0]] = f"and all after it: {error.message}"
                    for node in run:
                        self.on_host(node)
                    continue
                while run[done].target is operator.getitem:
                    done = run.index(run[done].all_input_nodes[0])
                self.left[run[done]] = error.message
                self.compile_run(run[:done])
                self.on_host(run[done])
                waiting.append(run[done + 1 :])

    def is_needed(self, node: Node, run: set[Node]) -> bool:
        """Whether something outside the run reads it, or a view of it."""
        return any(
            user not in run and (not is_free(user) or self.is_needed(user, run))
            for user in node.users
        )

    def add_kernel(self, lowering: Lowering, results: list[Node]) -> None:
        if not results:
            return
        if not all(isinstance(node.meta["val"], torch.Tensor) for node in results):
            raise Unsupported("a tuple that PyTorch takes apart")
        graph = lowering.graph
        sizes = {str(symbol): hint for symbol, hint in graph.sizes.hints.items()}
        compiled = compile_model(graph.builder.build(), self.target, sizes)
        weights = {
            name: lowering.weights[name] for name in compiled.prepared_from + compiled.direct
        }

        def layout(node: Node) -> list[int] | None:
            example = node.meta["val"]
            return order_of(example) if isinstance(example, torch.Tensor) else None

        name = f"kernel{len(self.runners)}"
        nodes = [*lowering.arguments, *weights.values()]
        self.runners[name] = Runner(
            compiled, list(map(layout, nodes)), list(weights), self.threads, self.device
        )
        call = self.host.call_module(name, tuple(map(self.on_host, nodes)))
        for at, node in enumerate(results):
            self.copies[node] = self.host.call_function(operator.getitem, (call, at))

    def report(self) -> None:
        named = {
            f"{node.target} ({why})" if why else str(node.target) for node, why in self.left.items()
        }
        if named:
            warn(f"these to PyTorch: {', '.join(sorted(named))}")


def loaded(source: str, names: dict[str, Any], members: dict[str, Any]) -> Callable[..., Any]:
    """The host's graph as a function."""
    scope = dict(names)
    exec(source, scope)
    return scope["forward"].__get__(SimpleNamespace(**members))  # type: ignore[no-any-return]


def traced_key(module: GraphModule, examples: Sequence[Any], options: dict[str, Any]) -> str | None:
    """It stands for what tracing would give, if that can be told without tracing."""
    inputs = []
    for node in module.graph.nodes:
        home = getattr(node.target, "__module__", None) or ""
        is_ours = not home.startswith("torch._ops") or home.startswith("torch._ops.aten")
        is_stable = home.partition(".")[0] in STABLE_MODULES and is_ours
        if node.op in ("get_attr", "call_module") or (node.op == "call_function" and not is_stable):
            return None
        if node.op == "placeholder":
            x = node.meta["example_value"]
            inputs.append(
                (x.dtype, x.device, x.shape, x.stride()) if isinstance(x, torch.Tensor) else x
            )
    kinds = [(type(x), getattr(x, "_dynamo_static_input_type", None)) for x in examples]
    modes = (
        torch.is_autocast_enabled("cpu"),
        torch.get_autocast_dtype("cpu"),
        torch.get_default_dtype(),
    )
    target = target_for(
        options.get("target", "cpu"), options.get("threads") or torch.get_num_threads()
    )
    lengths = [hint_of(x).bit_length() for x in examples if isinstance(x, torch.SymInt)]
    return key_of(
        torch.__version__, module.code, inputs, kinds, modes, options, target.machine, lengths
    )


def backend(
    module: GraphModule, examples: Sequence[Any], *, options: dict[str, Any] | None = None
) -> Callable[..., Any]:
    """Compiles one graph of `torch.compile`, for inference."""
    options = options or {}
    if unknown := [name for name in options if name not in OPTIONS]:
        raise Error(f"there is no option {unknown[0]!r}", help=f"give {' or '.join(OPTIONS)}")
    if (
        any(
            x.requires_grad
            for node in module.graph.nodes
            if node.op != "placeholder"
            for x in tensors_in(node.meta.get("example_value"))
        )
        and torch.is_grad_enabled()
    ):
        warn("a graph that needs gradients to PyTorch; call the model under torch.no_grad()")
        return module.forward  # type: ignore[no-any-return]
    context = torch._guards.TracingContext.get()
    environment = context.fake_mode.shape_env
    sizes = [x for x in examples if isinstance(x, torch.SymInt)]
    key = traced_key(module, examples, options)
    if key and (found := recall(key)):
        guards, source, runners = found
        if not guards or environment.evaluate_guards_expression(
            guards, [hint_of(x) for x in sizes]
        ):
            # With the symbols, the same tests become guards again.
            environment.evaluate_guards_expression(guards or "True", sizes)
            return loaded(source, {"torch": torch}, runners)

    def compile_graph(traced: GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        notes = context.fw_metadata
        changed = {
            at
            for at, info in enumerate(notes.input_info)
            if info.mutates_data or info.mutates_metadata
        }
        partition = Partition(traced, sorted(set(notes.static_input_indices) - changed), options)
        partition.report()
        code = partition.host.python_code("self")
        held = {
            str(n.target): getattr(traced, str(n.target))
            for n in partition.host.find_nodes(op="get_attr")
        }
        # Then PyTorch has nothing to add around it.
        is_plain = len(inputs) == len(examples) and not changed and not held and not partition.left
        if (
            key
            and is_plain
            and notes.grad_enabled_mutation is None
            and all(info.output_type is OutputType.non_alias for info in notes.output_info)
        ):
            guards = environment.produce_guards_expression(
                sizes, guards=environment.get_pruned_guards(sizes)
            )
            remember(key, (guards, code.src, partition.runners))
        forward = loaded(code.src, code.globals, {**partition.runners, **held})

        def call(arguments: list[Any]) -> Any:
            return forward(*arguments)

        call._boxed_call = True  # type: ignore[attr-defined]
        return call

    def compile_for_training(traced: GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        warn("a graph that needs gradients to PyTorch")
        return torch._functorch.aot_autograd.make_boxed_func(traced.forward)  # type: ignore[no-any-return]

    trace = aot_autograd(
        inference_compiler=compile_graph,
        fw_compiler=compile_for_training,
        decompositions=decompositions,
    )
    return trace(module, examples)  # type: ignore[no-any-return]
