"""Write safetensors as one file or as Hugging Face's shards, in the place of an earlier export.

A model is either `model.safetensors`, or the shards that `model.safetensors.index.json` lists. If
a folder has both, `from_pretrained` takes the single file. At every moment the folder must load as
the whole of the old model or the whole of the new one, although an old and a new shard may have
the same name. So an export of shards takes these steps:

1. It writes the shards into a hidden staging folder.
2. If the old index uses any of the new names, it writes an index that lists the staged files.
3. It gives the shards their own names, and writes the final index.
4. It deletes the old single file, and then the old shards and the staged files.

Steps 2 to 4 hold a lock, so that two exports cannot mix. The staging folder has the same leases as
a run's directory, by which the files of a killed export are told from those of a running one.
"""

import json
import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from .._base.array import Array
from .._base.text import brief
from .._checkpoints.leases import Lease, Writers, while_locked
from .._storage.atomic import target_of_temp
from .._storage.places import NamedPlace
from .contents import is_plain_name
from .output import Output
from .safetensors_files import SafetensorsFile

STAGING_FOLDER = ".pytree-export"
_UNITS = {"": 1} | {
    prefix + mark: base**power
    for power, prefix in enumerate("kmgt", 1)
    for mark, base in (("", 1000), ("i", 1024))
}


def shard_bytes(size: Any) -> int:
    """Interpret `max_shard_size=`: a number of bytes, or a text such as `"5GB"` or `"512MiB"`."""
    pattern = r"([0-9]{1,20}(?:\.[0-9]+)?) ?(?:([kmgt]i?)?b)?"
    match = re.fullmatch(pattern, str(size).strip().lower())
    if match is None or (count := int(float(match[1]) * _UNITS[match[2] or ""])) < 1:
        raise ValueError(
            f'max_shard_size takes a number of bytes, or a text such as "5GB", not {brief(size)}'
        )
    return count


def write_safetensors(
    arrays: dict[str, Array], metadata: dict[str, str], most_bytes: int | None, output: Output
) -> None:
    """Write one file if the arrays fit in `most_bytes`, and otherwise shards with their index."""
    files = [SafetensorsFile(group, metadata) for group in _split(arrays, most_bytes)]
    output.expect(sum(file.size for file in files))
    export = _Export(output)
    try:
        if len(files) == 1:
            export.write_single(files[0])
        else:
            export.write_shards(files, arrays)
    finally:
        export.clean_up()


def _split(arrays: dict[str, Array], most_bytes: int | None) -> list[dict[str, Array]]:
    """Group arrays into shards of at most `most_bytes`. A larger array gets its own shard."""
    groups: list[dict[str, Array]] = [{}]
    size = 0
    for name, array in arrays.items():
        if most_bytes is not None and groups[-1] and size + array.nbytes > most_bytes:
            groups.append({})
            size = 0
        groups[-1][name] = array
        size += array.nbytes
    return groups


class _Export:
    """One export of safetensors to one file name, as a single file or as shards."""

    def __init__(self, output: Output) -> None:
        self._output, self._single = output, output.target
        self._folder, name = output.target.parent(), output.target.base_name
        self._stem = name[: len(name) - len(output.target.suffix)]
        self._suffix = name[len(self._stem) :]
        self._index = self._folder.child(f"{name}.index.json")
        self._staging = self._folder.child(STAGING_FOLDER)
        # An export uses the same leases as `Checkpoints`. A lease needs a step number, so make up a
        # random one.
        self._number = secrets.randbits(48)
        self._lease = Lease(self._staging, self._number)
        self._has_staging = False

    def write_single(self, file: SafetensorsFile) -> None:
        """Write the model as a single file, and then delete the shards of any earlier export."""

        def replace_shards(publish: Callable[[], object], writers: Writers) -> None:
            old = self._shards_in_folder()
            publish()
            self._index.remove()
            self._remove(old)

        def commit(publish: Callable[[], object]) -> None:
            if self._has_earlier_shards():
                self._locked(partial(replace_shards, publish))
            else:
                publish()

        file.write(self._output, self._single, commit)

    def _has_earlier_shards(self) -> bool:
        try:
            files, folders = self._folder.listing()
        # Some buckets allow writing but not listing. Assume that such a bucket has no old shards.
        except PermissionError:
            return False
        traces = self._index.base_name in files or STAGING_FOLDER in folders
        return traces or any(map(self._is_named_as_shard, files))

    def write_shards(self, files: list[SafetensorsFile], arrays: dict[str, Array]) -> None:
        """Write the shard files and their index, replacing any model exported there before.

        The shards are written to a temporary folder and moved into place before the old model is
        deleted.
        """
        names = [
            f"{self._stem}-{number:05d}-of-{len(files):05d}{self._suffix}"
            for number in range(1, len(files) + 1)
        ]
        staged = {name: f"{self._number}-{name}" for name in names}
        shard_of = {key: n for n, file in zip(names, files, strict=True) for key in file.names}
        total = sum(array.nbytes for array in arrays.values())

        def write_index(path_of: Callable[[str], str]) -> None:
            weight_map = {key: path_of(shard_of[key]) for key in arrays}
            index = {"metadata": {"total_size": total}, "weight_map": weight_map}
            # Replace a symlinked index instead of writing through it, as its target belongs to
            # another model.
            if self._index.is_link():
                self._index.remove()
            self._index.write_bytes(json.dumps(index, indent=2).encode() + b"\n")

        def publish(writers: Writers) -> None:
            old, is_in_use = self._shards_in_folder(), not self._listed().isdisjoint(names)
            if is_in_use:
                write_index(lambda name: f"{STAGING_FOLDER}/{staged[name]}")
            try:
                for name in names:
                    source, target = self._staging.child(staged[name]), self._folder.child(name)
                    target.remove()
                    if is_in_use or not source.rename_to(target):
                        # The copy is a hard link where the file system supports that.
                        source.copy_to(target)
                write_index(lambda name: name)
            except BaseException:
                self._remove(set(names) - self._listed())
                raise
            self._single.remove()
            self._remove(old - set(names))

        def begin(writers: Writers) -> None:
            self._clear_leftovers(writers)
            self._lease.take()

        self._locked(begin)
        for name, file in zip(names, files, strict=True):
            file.write(self._output, self._staging.child(staged[name]))
        self._locked(publish)

    def clean_up(self) -> None:
        """Delete this export's temporary shard files, and their hidden folder if it is empty.

        This must not fail an export that has succeeded, nor hide the error of one that has not.
        Whatever stays behind is cleared by the next export.
        """
        self._lease.release()
        if self._has_staging:
            with suppress(Exception):
                self._locked(self._clear_leftovers)
                self._staging.remove_if_empty()

    def _locked(self, action: Callable[[Writers], object]) -> None:
        self._has_staging, started = True, []

        def start(writers: Writers) -> None:
            started.append(True)
            action(writers)

        # Retry, because another export that is just ending may delete the empty staging folder that
        # holds the lock.
        for tries_left in reversed(range(10)):
            try:
                return while_locked(self._staging, start, self._clear_leftovers)
            except FileNotFoundError:
                if started or not tries_left:
                    raise

    def _clear_leftovers(self, writers: Writers) -> None:
        """Delete temporary shard files from earlier exports, unless an index file lists them."""
        indexes = [name for name in self._folder.listing().files if name.endswith(".index.json")]
        listed = {path for name in indexes for path in _listed_by(self._folder.child(name))}
        running = {str(number) for number in writers.busy.values()}
        for name in self._staging.listing().files:
            number = (target_of_temp(name) or name).partition("-")[0]
            if number not in running and f"{STAGING_FOLDER}/{name}" not in listed:
                self._staging.child(name).remove()
        for _, lease in writers.abandoned:
            lease.remove()

    def _listed(self) -> set[str]:
        return _listed_by(self._index)

    def _is_named_as_shard(self, name: str) -> bool:
        pattern = rf"{re.escape(self._stem)}-[0-9]{{5,}}-of-[0-9]{{5,}}{re.escape(self._suffix)}"
        return re.fullmatch(pattern, name) is not None

    def _shards_in_folder(self) -> set[str]:
        """List the shard files that earlier exports have left in the folder."""
        numbered = rf"{re.escape(self._stem)}.*-[0-9]+-of-[0-9]+{re.escape(self._suffix)}"
        listed = {n for n in self._listed() if is_plain_name(n) and re.fullmatch(numbered, n)}
        return listed | set(filter(self._is_named_as_shard, self._folder.listing().files))

    def _remove(self, names: set[str]) -> None:
        for name in names:
            self._folder.child(name).remove()


def _listed_by(index: NamedPlace) -> set[str]:
    """List the shard files named in a Hugging Face `index.json`, if it exists and is valid."""
    try:
        return set(map(str, json.loads(index.read_bytes())["weight_map"].values()))
    except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
        return set()
