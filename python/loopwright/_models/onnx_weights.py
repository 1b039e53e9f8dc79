"""The weights of an ONNX model. Those in files of their own are mapped, and take memory only while
they are read."""

import contextlib
import math
import mmap
import os
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import external_data_helper, helper, numpy_helper

from .._errors import Error
from .graph import DTYPES
from .onnx_known import MAX_KNOWN
from .waiting import repeating

SECONDS_RESIDENT = 0.01


class MappedFile:
    def __init__(self, path: str) -> None:
        self.path = os.path.abspath(path)
        with open(path, "rb") as file:
            self.first = os.fstat(file.fileno())
            self.memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def has_changed(self) -> bool:
        """A file that is deleted, or replaced by another, stays as it was mapped."""
        with contextlib.suppress(FileNotFoundError):
            now, first = os.stat(self.path), self.first
            is_touched = (now.st_size, now.st_mtime_ns) != (first.st_size, first.st_mtime_ns)
            return is_touched and os.path.samestat(now, first)
        return False


class Weights(dict[str, Any]):
    """Arrays by their names."""

    def __init__(self, graph: Any, folder: str) -> None:
        self.files: dict[str, MappedFile] = {}
        for tensor in graph.initializer:
            try:
                mapped = self.mapped(tensor, folder)
                self[tensor.name] = (
                    numpy_helper.to_array(tensor, folder) if mapped is None else mapped
                )
            except (OSError, ValueError, KeyError, onnx.checker.ValidationError) as error:
                raise Error(f"cannot read the weight {tensor.name!r}: {error}", "io") from None
        if not all(array.flags.aligned for array in self.values()):
            self.align()

    def align(self) -> None:
        """Exporters start a weight at any byte. Those go to a nameless file of our own."""
        starts = {}
        with tempfile.NamedTemporaryFile() as file, self.passing_through():
            for name, array in self.items():
                if not array.flags.aligned:
                    starts[name] = file.seek(-file.tell() % array.itemsize, os.SEEK_CUR)
                    file.write(array.reshape(-1).view(np.uint8))
            file.flush()
            own = MappedFile(file.name)
        self.files[own.path] = own
        for name, start in starts.items():
            old = self[name]
            self[name] = np.frombuffer(own.memory, old.dtype, old.size, start).reshape(old.shape)

    def mapped(self, tensor: Any, folder: str) -> Any:
        count = math.prod(tensor.dims)
        if not external_data_helper.uses_external_data(tensor) or count <= MAX_KNOWN:
            return None
        info = external_data_helper.ExternalDataInfo(tensor)
        dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
        offset = info.offset or 0
        if dtype.name not in DTYPES or info.length != count * dtype.itemsize:
            return None
        if info.location not in self.files:
            # ONNX refuses a place outside the model's folder.
            probe = onnx.TensorProto(name=tensor.name, raw_data=b"")
            external_data_helper.set_external_data(probe, info.location, 0, 1)
            external_data_helper.load_external_data_for_tensor(probe, folder)
            self.files[info.location] = MappedFile(os.path.join(folder, info.location))
        memory = self.files[info.location].memory
        return np.frombuffer(memory, dtype, count, offset).reshape(tensor.dims)

    def check_unchanged(self) -> None:
        for file in self.files.values():
            if file.has_changed():
                raise Error(
                    f"{file.path} has changed since the model was read",
                    "io",
                    help="call from_onnx again",
                )

    @contextlib.contextmanager
    def passing_through(self) -> Iterator[None]:
        """For work that reads each weight once: the system takes their pages back as it goes."""

        def let_go() -> None:
            for file in self.files.values():
                file.memory.madvise(mmap.MADV_DONTNEED)

        with repeating(let_go, SECONDS_RESIDENT):
            yield
        let_go()
