"""Tells whether weights have changed, at no cost for each of their elements.

A tensor's version misses writes through `.data`. But a storage that is marked as copy-on-write
loses that mark when anything asks to write it, and with one owner nothing is copied. So the mark
serves as a dirty bit. Memory that PyTorch shares with others, as with NumPy, cannot be watched,
and is hashed in each call.
"""

import ctypes
import functools
import gc
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import xxhash
from torch.utils.weak import WeakIdKeyDictionary

from .._core import Tensor

is_marked = torch._C._is_cow_tensor
address_of = torch.Tensor.const_data_ptr
lock = threading.Lock()


def holders_of(weight: Any) -> int:
    """The other tensors on its storage."""
    return int(torch._C._storage_Use_Count(weight.untyped_storage()._cdata)) - 2


def plain_tensors() -> Counter[int]:
    """How many tensors on each storage only Python's containers and their own views refer to. One
    that an array of NumPy holds is in no container, and one that DLPack holds has another owner."""
    gc.collect()
    kinds = torch.Tensor, torch.nn.Parameter
    held = {id(x): x for x in gc.get_referents(*gc.get_objects()) if type(x) in kinds}
    bases = [x._base for x in held.values() if x._base is not None]
    views = Counter(map(id, bases))
    tensors = (held | {id(x): x for x in bases}).values()
    return Counter(
        x.untyped_storage()._cdata
        for x in tensors
        if torch._C._has_storage(x) and x._use_count() == 1 + views[id(x)]
    )


def is_private(weight: Any, ours: int, census: Callable[[], Counter[int]]) -> bool:
    """Whether only PyTorch can write it. `ours` of its holders are our own exports."""
    storage, count = weight.untyped_storage(), holders_of(weight)
    if count <= ours:
        return True
    if getattr(storage, "loopwright_holders", 0) == count:
        return False
    plain = census()[storage._cdata] - (weight._use_count() == 1)
    if holders_of(weight) <= ours + plain:
        return True
    storage.loopwright_holders = holders_of(weight)
    return False


def mark(weight: Any) -> bool:
    """False if PyTorch did not allocate its memory."""
    try:
        torch._lazy_clone(weight.detach())
    except RuntimeError:
        return False
    return True


def private_files() -> list[range]:
    lines = (
        line.split() for line in Path("/proc/self/maps").read_text(errors="replace").splitlines()
    )
    spans = (fields[0].split("-") for fields in lines if fields[1][3] == "p" and fields[4] != "0")
    return [range(int(first, 16), int(end, 16)) for first, end in spans]


class Watch:
    """What all the kernels that read weights share."""

    # Exporting a weight would take its mark, so each is exported once for each place that it has.
    exported: Any = WeakIdKeyDictionary()
    marks = 0  # How often a storage has been marked, which hides its change from other kernels.


def digest_of(weight: Any) -> bytes:
    memory = (ctypes.c_char * weight.nbytes).from_address(address_of(weight))
    return bytes(xxhash.xxh3_128_digest(memory))


def stamp_of(weight: Any, census: Callable[[], Counter[int]]) -> object:
    """An object that is another after each change."""
    storage = weight.untyped_storage()
    if not is_marked(weight) or not hasattr(storage, "loopwright_stamp"):
        if not is_private(weight, 1, census) or not mark(weight):
            return digest_of(weight)
        storage.loopwright_stamp = object()
        Watch.marks += 1
    return storage.loopwright_stamp


def is_as_stamped(weight: Any, stamp: object) -> bool:
    """It holds for as long as no storage is marked anew."""
    return digest_of(weight) == stamp if type(stamp) is bytes else bool(is_marked(weight))


def watched(
    weights: Sequence[Any], orders: Sequence[list[int]], count: int
) -> tuple[list[Tensor], list[object], int]:
    """The weights, the stamps of the first `count`, and the number of marks that these go with."""
    with lock:
        census = functools.cache(plain_tensors)
        new = [weight for weight in weights if weight not in Watch.exported]
        unowned = [weight for weight in new if is_private(weight, 0, census) and not mark(weight)]
        files = private_files() if unowned else []
        for weight in unowned:
            # Checkpoints are often mapped. Nothing else can write those pages, so they may move.
            if any(address_of(weight) in span for span in files):
                storage = weight.untyped_storage()
                storage._swap_data_ptr_(storage.clone())
        for weight, order in zip(weights, orders, strict=True):
            place = weight.shape, weight.stride(), weight.dtype
            if Watch.exported.get(weight, (None, None))[0] != (address_of(weight), place):
                tensor = Tensor(weight.permute(order).data)  # It is one holder, with no base.
                Watch.exported[weight] = (address_of(weight), place), tensor
        stamps = [stamp_of(weight, census) for weight in weights[:count]]
        return [Watch.exported[weight][1] for weight in weights], stamps, Watch.marks
