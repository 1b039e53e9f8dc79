"""A PyTorch module as one function, for export."""

from collections.abc import Sequence
from typing import Any

import torch

from .._core import Function
from .._errors import Error
from .aten import OPERATORS
from .sizes import Unsupported, size_of
from .torch_lowering import Lowering, decompositions, hint_of, is_free, name_of, order_of


def function_of(module: Any, examples: Sequence[Any], dynamic_shapes: Any, name: str) -> Function:
    with torch.no_grad():
        program = torch.export.export(module, tuple(examples), dynamic_shapes=dynamic_shapes)
        program = program.run_decompositions(decompositions())
    signature = program.graph_signature
    if signature.buffers_to_mutate or signature.user_inputs_to_mutate:
        raise Unsupported("a module that changes its buffers or its inputs cannot be exported")
    held = {**program.state_dict, **program.constants}
    inputs = dict(
        zip(program.graph.find_nodes(op="placeholder"), signature.input_specs, strict=True)
    )
    weights = {node: held[spec.target] for node, spec in inputs.items() if spec.target is not None}
    lowering = Lowering(name, {}, set(weights), program.graph_module)
    g = lowering.graph
    tensors = [n for n in inputs if n not in weights and isinstance(n.meta["val"], torch.Tensor)]
    for extent in (extent for node in tensors for extent in node.meta["val"].shape):
        for symbol in getattr(size_of(extent), "free_symbols", set()) - set(g.sizes.variables):
            g.sizes.declare(
                symbol, hint_of(extent.node.shape_env.create_symintnode(symbol, hint=None))
            )
    for node in tensors:
        lowering.values[node] = lowering.take_tensor(node, range(node.meta["val"].dim()))
    for node in program.graph.nodes:
        # Those that nothing uses only assert what export has established.
        if node.op != "call_function" or is_free(node) or not node.users:
            continue
        if not isinstance(node.meta.get("val"), torch.Tensor | tuple | list):
            continue
        try:
            if name_of(node.target) not in OPERATORS and node.target.__name__ != "getitem":
                raise Unsupported("there is no such operator")
            lowering.add(node)
        except Error as error:
            raise Unsupported(f"{node.target} cannot be exported: {error.message}") from error
    for at, node in enumerate(program.graph.output_node().args[0]):
        g.label = f"result{at}"
        g.result(lowering.value_of(node))
    arrays = {
        constant: weights[node].detach().permute(order_of(node.meta["val"])).contiguous().clone()
        for constant, node in lowering.weights.items()
    }
    return g.builder.build().with_constants(arrays)
