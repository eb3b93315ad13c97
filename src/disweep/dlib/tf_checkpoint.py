"""Reading TensorFlow's checkpoints without TensorFlow.

`PREFIX.index` is a LevelDB table from each variable's name to a protobuf, which says where its raw numbers
lie in `PREFIX.data-*`. Every block of the table and every variable has a checksum.
"""

import io
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from disweep.common.errors import InputError

MAX_INDEX_BYTES = 10**7
MAX_VARIABLE_BYTES = 10**9

_FOOTER_BYTES = 48
_MAGIC = bytes.fromhex("57fb808b247547db")
_FLOAT32 = 1
# The fields of a variable's protobuf.
_TYPE, _SHAPE, _SHARD, _OFFSET, _SIZE, _CHECKSUM = range(1, 7)
_CURE = "Copy or unpack the model again."

Message = dict[int, list[Any]]


def read_variables(index: Path, names: Iterable[str]) -> dict[str, NDArray[np.float32]]:
    """Read the float32 variables with these `names` from the checkpoint that has this `index` file."""
    if index.stat().st_size > MAX_INDEX_BYTES:
        raise InputError(f"{index} is over {MAX_INDEX_BYTES / 1e6:g} MB, too large for a checkpoint's index.")
    try:
        entries = _table(index.read_bytes())
        shards = _last(_message(entries[b""]), 1)
        return {name: _variable(index, shards, name, entries) for name in names}
    except InputError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"{index} is damaged: {error}. {_CURE}") from error


def _variable(index: Path, shards: int, name: str, entries: dict[bytes, bytes]) -> NDArray[np.float32]:
    if name.encode() not in entries:
        raise InputError(f"{index} has no variable {name}, so it does not hold the study's network.")
    entry = _message(entries[name.encode()])
    shape = [_last(_message(side), 1) for side in _message(entry[_SHAPE][-1])[2]]
    size = _last(entry, _SIZE)
    if _last(entry, _TYPE) != _FLOAT32 or not 4 * math.prod(shape) == size <= MAX_VARIABLE_BYTES:
        raise InputError(
            f"{name} in {index} is not a float32 array of up to {MAX_VARIABLE_BYTES / 1e9:g} GB."
        )
    path = index.with_suffix(f".data-{_last(entry, _SHARD):05}-of-{shards:05}")
    if not path.is_file():
        raise InputError(f"{path} is missing. {_CURE}")
    if path.stat().st_size < _last(entry, _OFFSET) + size:
        raise InputError(f"{path} is cut off. {_CURE}")
    with path.open("rb") as file:
        file.seek(_last(entry, _OFFSET))
        content = file.read(size)
    if checksum(content) != entry[_CHECKSUM][-1]:
        raise InputError(f"{path} is damaged: the checksum of {name} does not match. {_CURE}")
    return np.frombuffer(content, "<f4").reshape(shape).astype(np.float32)


def checksum(content: bytes) -> bytes:
    """Return the CRC-32C of `content`, rotated and shifted as LevelDB stores it."""
    crc: int = google_crc32c.value(content)
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32).to_bytes(4, "little")


def _table(content: bytes) -> dict[bytes, bytes]:
    if not content.endswith(_MAGIC):
        raise ValueError("it is cut off, or is not the index of a checkpoint")
    footer = io.BytesIO(content[-_FOOTER_BYTES:])
    _, _, *root = (_varint(footer) for _ in range(4))
    places = [io.BytesIO(place) for _, place in _block(content, *root)]
    return dict(entry for place in places for entry in _block(content, _varint(place), _varint(place)))


def _block(content: bytes, offset: int, size: int) -> Iterator[tuple[bytes, bytes]]:
    """A block is followed by a byte that says how it is compressed, and by the checksum of both."""
    end = offset + size
    if checksum(content[offset : end + 1]) != content[end + 1 : end + 5]:
        raise ValueError("a checksum does not match")
    if content[end]:
        raise ValueError("it is compressed, which TensorFlow never does")
    restart_points = int.from_bytes(content[end - 4 : end], "little")
    entries = content[offset : end - 4 - 4 * restart_points]
    stream, key = io.BytesIO(entries), b""
    while stream.tell() < len(entries):
        shared, new, value = (_varint(stream) for _ in range(3))
        key = key[:shared] + stream.read(new)
        yield key, stream.read(value)


def _message(content: bytes) -> Message:
    """A protobuf's values by field number: whole numbers, and bytes for everything else."""
    fields: Message = defaultdict(list)
    stream = io.BytesIO(content)
    while stream.tell() < len(content):
        number, kind = divmod(_varint(stream), 8)
        if kind == 0:
            fields[number].append(_varint(stream))
        else:
            fields[number].append(stream.read(_varint(stream) if kind == 2 else {1: 8, 5: 4}[kind]))
    return fields


def _last(message: Message, field: int) -> int:
    """A number that is 0 is not written at all."""
    return int(message[field][-1]) if message[field] else 0


def _varint(stream: io.BytesIO) -> int:
    number = 0
    for shift in range(0, 63, 7):
        byte = stream.read(1)[0]
        number |= (byte & 127) << shift
        if byte < 128:
            return number
    raise ValueError("a number is too long")
