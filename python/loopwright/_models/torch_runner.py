"""Calls a compiled run of a graph with PyTorch's tensors."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from .._core import Tensor
from .compiled import Compiled, as_tuple
from .torch_weights import Watch, address_of, is_as_stamped, watched


@dataclass
class Binding:
    """What the weights of one module have been prepared into."""

    addresses: list[int]
    marks: int
    stamps: list[object]
    arguments: Sequence[Any]


@dataclass
class Runner:
    compiled: Compiled
    # For each argument and then each weight, the order of its dimensions. A size has none.
    orders: list[Any]
    weights: list[str]
    threads: int | None
    device: str
    # Modules of one class share their graphs. They go by their first weight.
    bindings: dict[int, Binding] = field(default_factory=dict)

    def __call__(self, *given: Any) -> tuple[Any, ...]:
        count = len(given) - len(self.weights)
        threads = self.threads or torch.get_num_threads()
        arguments = [
            x if order is None else x.detach().permute(order).contiguous()
            for x, order in zip(given[:count], self.orders, strict=False)
        ]
        if self.device != "cpu":
            arguments = [x.to(self.device) if isinstance(x, torch.Tensor) else x for x in arguments]
        if self.weights:
            arguments += self.bind(given[count:], threads)
        results = as_tuple(self.compiled.main(*arguments, threads=threads))
        if results and not isinstance(results[0], torch.Tensor):
            return tuple(torch.from_dlpack(result).to(self.device) for result in results)
        return results

    def bind(self, weights: Sequence[Any], threads: int) -> Sequence[Any]:
        prepared = weights[: len(self.compiled.prepared_from)]
        addresses = list(map(address_of, weights))
        old = self.bindings.get(id(weights[0]))
        if (
            old
            and old.addresses == addresses
            and old.marks == Watch.marks
            and all(map(is_as_stamped, prepared, old.stamps))
        ):
            return old.arguments
        tensors, stamps, marks = watched(weights, self.orders[-len(weights) :], len(prepared))
        addresses = list(map(address_of, weights))
        if old and old.addresses == addresses and old.stamps == stamps:
            old.marks = marks
            return old.arguments
        if old is None:
            weakref.finalize(weights[0], self.bindings.pop, id(weights[0]), None)
        named: dict[str, Tensor] = dict(zip(self.weights, tensors, strict=True))
        new = Binding(addresses, marks, stamps, self.compiled.prepared(named, threads))
        self.bindings[id(weights[0])] = new
        return new.arguments
