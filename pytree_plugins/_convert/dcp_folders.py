"""Read a directory that `torch.distributed.checkpoint` (DCP) wrote, a tensor at a time.

DCP's own reader fetches the bytes. But its `.metadata` file, and each value that is not a tensor,
is a pickle, which DCP would run unchecked. Those go through the restricted unpickler here.

This is the only user of DCP's private `unflatten_state_dict`.
"""

import io
import os
import pickle
from functools import partial
from math import prod
from typing import Any

from .._base.array import Array
from .._base.text import brief
from .._load.resolve.resolver import default_array_type
from .._storage.places import LocalPlace, NamedPlace
from .._types.registry import DEFAULT_REGISTRY
from .contents import Contents, Opening, is_plain_name, local_copy
from .libraries import ConversionError, need, replaced_meanwhile
from .unpickling import Reading

_DCP = "torch.distributed.checkpoint"
# The classes in DCP's `.metadata` pickle. They are dataclasses and an enum, and run no code.
_METADATA_CLASSES = {f"{_DCP}.filesystem._StorageInfo"} | {
    f"{_DCP}.metadata.{name}"
    for name in (
        "BytesStorageMetadata",
        "ChunkStorageMetadata",
        "Metadata",
        "MetadataIndex",
        "StorageMeta",
        "TensorProperties",
        "TensorStorageMetadata",
        "_MEM_FORMAT_ENCODING",
    )
}


def read_dcp(folder: NamedPlace, opening: Opening) -> Contents:
    """Read a PyTorch Distributed Checkpoint (DCP) as a nested dict of lazy tensors.

    The dict has the same structure that `dcp_to_torch_save` gives.
    """
    files = folder.listing().files
    if "__0.metadata" in files and ".metadata" not in files:
        raise ConversionError(
            f"{folder.name} is a DCP checkpoint that was saved with use_collectives=False, so "
            "each rank has its own metadata; only dcp.load on those ranks can read it"
        )
    if ".metadata" not in files:
        raise ConversionError(
            f"{folder.name} is an unfinished DCP checkpoint: it lacks the hidden file .metadata, "
            "which DCP writes last, and which `cp folder/*` leaves behind"
        )
    need(_DCP, "torch")
    path = opening.stack.enter_context(local_copy(folder, is_directory=True))
    checkpoint = _Checkpoint(LocalPlace(folder.name, path), opening.run_pickle)
    metadata, values = checkpoint.metadata, {}
    for name, stored in metadata.state_dict_metadata.items():
        if not hasattr(stored, "chunks"):
            values[name] = checkpoint.read_value(name)
            continue
        dtype = stored.properties.dtype
        layout = Array(
            str(dtype).removeprefix("torch."), tuple(stored.size), None, itemsize=dtype.itemsize
        )
        if sum(prod(chunk.sizes) for chunk in stored.chunks) != prod(layout.shape):
            raise ConversionError(f"the shards of {name!r} in {folder.name} do not fill it")
        fetch = partial(checkpoint.read_tensor, name)
        values[name] = opening.lazy.fetched_whole(layout, fetch, "torch")
    paths = {name: (metadata.planner_data or {}).get(name, (name,)) for name in values}
    return Contents(need(f"{_DCP}._nested_dict").unflatten_state_dict(values, paths))


class _Checkpoint:
    """An open DCP directory on this machine."""

    def __init__(self, folder: LocalPlace, run_pickle: bool) -> None:
        self._folder, self._run_pickle = folder, run_pickle
        with open(os.path.join(folder.path, ".metadata"), "rb") as file:
            reading = Reading(_METADATA_CLASSES)
            self.metadata = pickle.load(file) if run_pickle else reading.run(reading.pickle, file)
        self._versions = {}
        for name in {stored.relative_path for stored in self.metadata.storage_data.values()}:
            if not is_plain_name(name) or not os.path.isfile(folder.child(name).path):
                raise ConversionError(
                    f"{folder.name} is an incomplete DCP checkpoint: it lacks {brief(name)}"
                )
            self._versions[name] = folder.child(name).version()
        self._reader = need(_DCP).FileSystemReader(folder.path)
        self._reader.set_up_storage_reader(self.metadata, True)

    def read_tensor(self, name: str) -> Array:
        """Read the tensor `name` from a DCP directory, assembling it from its shards."""
        torch, stored = need("torch"), self.metadata.state_dict_metadata[name]
        origin = torch.Size([0] * len(stored.size))
        whole = need(_DCP).ChunkStorageMetadata(origin, stored.size)
        helpers = need(f"{_DCP}.planner_helpers")
        planner = _Planner(torch.zeros(stored.size, dtype=stored.properties.dtype, device="cpu"))
        self._read(helpers.create_read_items_for_chunk_list(name, stored, [whole]), planner)
        array = default_array_type("torch", DEFAULT_REGISTRY).to_array(planner.value)
        assert array is not None
        return array

    def read_value(self, name: str) -> Any:
        """Unpickle a value that is not a tensor, such as an optimizer's learning rate."""
        plans, none = need(f"{_DCP}.planner"), need("torch").Size([0])
        index, planner = need(f"{_DCP}.metadata").MetadataIndex(name), _Planner(None)
        self._read(
            [plans.ReadItem(plans.LoadItemType.BYTE_IO, index, none, index, none, none)], planner
        )
        if self._run_pickle:
            return need("torch").load(planner.value, map_location="cpu", weights_only=False)
        reading = Reading()
        return reading.run(reading.torch, planner.value)

    def _read(self, items: list[Any], planner: "_Planner") -> None:
        try:
            self._reader.read_data(need(_DCP).LoadPlan(items), planner).wait()
        # Check that the files have not changed, because a later `dcp.save` overwrites them in
        # place.
        finally:
            for item in items:
                name = self.metadata.storage_data[item.storage_index].relative_path
                if self._folder.child(name).version() != self._versions[name]:
                    raise replaced_meanwhile(self._folder.name)


class _Planner:
    """A minimal DCP load planner that receives one tensor or one pickled value into `value`."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def resolve_tensor(self, item: Any) -> Any:
        box = zip(item.dest_offsets, item.lengths, strict=True)
        return self.value[tuple(slice(start, start + size) for start, size in box)]

    def commit_tensor(self, item: Any, tensor: Any) -> None:
        """Do nothing, because DCP has already copied the shard into the destination tensor."""

    def load_bytes(self, item: Any, pickled: io.BytesIO) -> None:
        self.value = pickled
