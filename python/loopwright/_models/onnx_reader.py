"""From an ONNX file to a function."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, inliner, numpy_helper

from .._core import Constant
from .._errors import Error
from .._records import Location
from .elementwise import shared
from .graph import Graph, Value
from .onnx_known import MAX_KNOWN, NotKnown, known, settled, table
from .onnx_ops import OPERATORS, dtype_of
from .onnx_ops.attention import with_attention_joined
from .onnx_weights import Weights
from .sizes import Size, Unsupported

STANDARD = ("", "ai.onnx")
STRUCTURAL = ("Constant", "If")
# Definitions may use operators that have definitions of their own.
MAX_EXPANSIONS = 4


def graphs_in(graph: Any) -> Iterator[Any]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.type == onnx.AttributeProto.GRAPH:
                yield from graphs_in(attribute.g)


def all_inputs_of(body: Any) -> Counter[str]:
    return Counter(name for graph in graphs_in(body) for node in graph.node for name in node.input)


def missing_from(model: Any) -> set[tuple[str, str]]:
    return {
        (node.domain, node.op_type)
        for graph in graphs_in(model.graph)
        for node in graph.node
        if node.domain not in STANDARD or node.op_type not in (*OPERATORS, *STRUCTURAL)
    }


def read_model(source: Any) -> tuple[Any, Weights]:
    """The model with only our operators, and its weights, which it then lists as inputs."""
    folder = ""
    if isinstance(source, onnx.ModelProto):
        whole = source
    else:
        folder = os.path.dirname(source)
        try:
            whole = onnx.load(source, load_external_data=False)
        except (OSError, DecodeError) as error:
            code = "io" if isinstance(error, OSError) else "syntax"
            raise Error(
                f"cannot read the model: {error}", code, Location(os.fspath(source), 0)
            ) from None
    if not whole.graph.output or whole.graph.sparse_initializer:
        raise Unsupported("the model has no outputs, or has sparse weights")
    weights = Weights(whole.graph, folder)
    small = [numpy_helper.from_array(x, name) for name, x in weights.items() if x.size <= MAX_KNOWN]
    old = whole.graph
    inputs = [one for one in old.input if one.name not in weights] + [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
        )
        for name, array in weights.items()
        if array.size > MAX_KNOWN
    ]
    graph = helper.make_graph(old.node, old.name, inputs, old.output, small)
    model = helper.make_model(graph, opset_imports=whole.opset_import, functions=whole.functions)
    model = inliner.inline_local_functions(model) if model.functions else model
    for _ in range(MAX_EXPANSIONS):
        if missing := missing_from(model):
            try:
                typed = onnx.shape_inference.infer_shapes(model)
                model = inliner.inline_selected_functions(
                    typed, sorted(missing), inline_schema_functions=True
                )
            except (
                RuntimeError,
                onnx.checker.ValidationError,
                onnx.shape_inference.InferenceError,
            ):
                break
    if missing := missing_from(model):
        names = sorted(".".join(filter(None, pair)) for pair in missing)
        raise Unsupported(f"the model needs operators that we lack: {', '.join(names)}")
    return model, weights


@dataclass
class Input:
    name: str
    dtype: str
    # Numbers, and the names of symbolic axes. None if even the rank is open.
    shape: list[int | str] | None


def inputs_of(model: Any, weights: Mapping[str, Any]) -> list[Input]:
    inputs = []
    for info in model.graph.input:
        if info.name in weights:
            continue
        if not info.type.HasField("tensor_type"):
            raise Unsupported(f"the input {info.name!r} is not a tensor")
        kind = info.type.tensor_type
        shape = [
            axis.dim_value
            if axis.HasField("dim_value") and axis.dim_value >= 0
            else axis.dim_param or f"{info.name}_{at}"
            for at, axis in enumerate(kind.shape.dim)
        ]
        inputs.append(
            Input(info.name, dtype_of(kind.elem_type), shape if kind.HasField("shape") else None)
        )
    return inputs


class NeedsValues(Exception):
    """A shape depends on these inputs, or if there is none on the very values of the sizes."""

    def __init__(self, names: set[str], refusal: Error) -> None:
        self.names = names
        self.refusal = refusal


def attribute_of(attribute: Any) -> Any:
    value = helper.get_attribute_value(attribute)
    return value.decode() if isinstance(value, bytes) else value


@dataclass
class Reader:
    """Writes a model's graph."""

    graph: Graph
    model: Any
    weights: dict[str, Any] = field(default_factory=dict)  # By the names of their constants.
    values: dict[str, Value] = field(default_factory=dict)
    sources: dict[str, set[str]] = field(default_factory=dict)  # The inputs that elements follow.

    def add_input(self, name: str, dtype: str, shape: Sequence[Size]) -> None:
        self.values[name] = self.graph.input(name, dtype, shape)
        self.sources[name] = {name}

    def add_array(self, name: str, array: Any) -> None:
        def make() -> Constant:
            constant = self.graph.fresh(name)
            self.weights[constant] = np.ascontiguousarray(array)
            return Constant.unbound(constant, array.dtype.name, array.shape)

        self.values[name] = table(
            self.graph, array, array.dtype.name, make if array.size > MAX_KNOWN else None
        )

    def value_of(self, name: str) -> Value:
        if name not in self.values:
            raise Error(f"nothing gives {name!r} before it is used", "invalid_program")
        return self.values[name]

    def add_nodes(self, body: Any) -> None:
        uses: Counter[str] = Counter()
        for node in (node for graph in graphs_in(body) for node in graph.node):
            uses.update(node.input if node.op_type not in ("Shape", "Size") else ())
        returned = [info.name for info in body.output]
        for node in with_attention_joined(body.node, Counter(returned) + all_inputs_of(body)):
            self.graph.label = node.name or node.op_type
            place = f"{node.op_type} {node.name!r}" if node.name else node.op_type
            try:
                results = self.results_of(node)
            except Error as error:
                raise Error(f"{place}: {error.message}", error.code) from error
            except NotKnown as unknown:
                names = [name for name in node.input if self.values.get(name) is unknown.args[0]]
                needed = set().union(*(self.sources.get(name, ()) for name in names))
                raise NeedsValues(
                    needed, Unsupported(f"{place}: a shape depends on data")
                ) from None
            reads = () if node.op_type in ("Shape", "Size") else node.input
            for at, name in enumerate(node.output):
                count = uses[name] + returned.count(name)
                if at >= len(results) and name and count:
                    raise Unsupported(f"{place}: its output {at} is not supported")
                if at < len(results):
                    value = settled(self.graph, results[at])
                    self.values[name] = shared(self.graph, value) if count > 1 else value
                    self.sources[name] = set().union(*(self.sources.get(one, ()) for one in reads))

    def results_of(self, node: Any) -> Sequence[Value]:
        named = {attribute.name: attribute_of(attribute) for attribute in node.attribute}
        given = [self.value_of(name) if name else None for name in node.input]
        if node.op_type == "Constant":
            ((kind, value),) = named.items()
            if kind not in ("value", "value_int", "value_ints", "value_float", "value_floats"):
                raise Unsupported(f"{kind} is not supported")
            array = (
                numpy_helper.to_array(value)
                if kind == "value"
                else np.array(value, "int64" if "int" in kind else "float32")
            )
            self.add_array(node.output[0], array)
            return [self.values[node.output[0]]]
        if node.op_type == "If":
            body = named["then_branch" if known(self.graph, given[0])[0] else "else_branch"]
            for tensor in body.initializer:
                self.add_array(tensor.name, numpy_helper.to_array(tensor))
            self.add_nodes(body)
            return [self.value_of(info.name) for info in body.output]
        function = OPERATORS[node.op_type]
        opset = max(one.version for one in self.model.opset_import if one.domain in STANDARD)
        extras = {"opset": opset, "outputs": len(node.output)}
        wishes = function.__code__.co_varnames[
            : function.__code__.co_argcount + function.__code__.co_kwonlyargcount
        ]
        try:
            results = function(
                self.graph, *given, **named, **{k: v for k, v in extras.items() if k in wishes}
            )
        except (TypeError, KeyError) as error:
            raise Unsupported(f"these inputs and attributes are not supported ({error})") from error
        except (ValueError, IndexError) as error:
            raise Error(
                f"its inputs and attributes do not fit ({error})", "invalid_program"
            ) from error
        return [results] if isinstance(results, Value) else list(results)
