"""Decompresses Kafka's four codecs up to a size limit, which kafka-python's own functions lack."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any, Final

_lz4: Final[Any] = import_module("lz4.frame")
_cramjam: Final[Any] = import_module("cramjam")
_zstandard: Final[Any] = import_module("zstandard")

MAX_UNPACKED_BYTES: Final = 32 * 2**20  # By default, a producer's batch has at most 1 MiB before compression.

_ONE_TOO_MANY: Final = MAX_UNPACKED_BYTES + 1
_XERIAL_MAGIC: Final = b"\x82SNAPPY\0"
_XERIAL_HEADER_BYTES: Final = 16
# lz4 raises RuntimeError.
_DAMAGE: Final = (EOFError, OSError, RuntimeError, zlib.error, _cramjam.DecompressionError, _zstandard.ZstdError)


def _require_room(size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES // 2**20} MiB")


def _gunzip(data: bytes) -> bytes:
    return gzip.GzipFile(fileobj=io.BytesIO(data)).read(_ONE_TOO_MANY)


def _snappy_blocks(data: bytes) -> Iterator[bytes]:
    """Yields the raw Snappy blocks. Java's client frames them in the xerial format; librdkafka sends one bare."""
    if not data.startswith(_XERIAL_MAGIC):
        yield data
        return
    stream = io.BytesIO(data[_XERIAL_HEADER_BYTES:])
    while length := stream.read(4):
        yield stream.read(int.from_bytes(length))


def _unsnappy(data: bytes) -> bytes:
    unpacked = bytearray()
    for block in _snappy_blocks(data):
        _require_room(len(unpacked) + _cramjam.snappy.decompress_raw_len(block))
        unpacked += bytes(_cramjam.snappy.decompress_raw(block))
    return bytes(unpacked)


def _unlz4(data: bytes) -> bytes:
    return _lz4.LZ4FrameDecompressor().decompress(data, _ONE_TOO_MANY)


def _unzstd(data: bytes) -> bytes:
    return _zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read(_ONE_TOO_MANY)


_CODECS: Final[dict[int, tuple[str, Callable[[bytes], bytes]]]] = {
    1: ("gzip", _gunzip),
    2: ("snappy", _unsnappy),
    3: ("lz4", _unlz4),
    4: ("zstd", _unzstd),
}


def decompress(codec: int, data: bytes) -> bytes:
    """Decompresses a batch, given the codec's number from its attributes. Raises ValueError with the cause."""
    if not codec:
        return data
    if codec not in _CODECS:
        raise ValueError(f"its compression type, {codec}, is unknown")
    name, unpack = _CODECS[codec]
    try:
        unpacked = unpack(data)
    except _DAMAGE as error:
        raise ValueError(f"it is not valid {name}") from error
    _require_room(len(unpacked))
    return unpacked
