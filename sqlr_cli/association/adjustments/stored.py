"""The file of `sqlr fit`: a mark, a version, the model as MessagePack, and a CRC-32 of that.

The fields of these types, and of those within them, are the format. Arrays are in NumPy's .npy.
"""

import io
import struct
import zlib
from dataclasses import dataclass
from typing import IO

import msgspec
import numpy as np

from sqlr_cli.association.adjustments.structure import Structure
from sqlr_cli.messages.errors import InputError
from sqlr_cli.models.relatives.polygenic import Polygenic
from sqlr_cli.readers.opened import require_file

FORMAT_VERSION = 1

_MARK = b"SQLR-MODEL"
_NUMBER = struct.Struct("<I")


@dataclass(frozen=True)
class StoredTrait:
    """Its people have these IDs in the trait table, and these `places` in their `structure`.

    `digests` are of the trait's values, under "", and of each covariate's. `components` are those
    of `--pcs`, as rows.
    """

    name: str
    ids: list[str]
    families: list[str] | None
    digests: dict[str, int]
    structure: int
    places: np.ndarray
    polygenic: Polygenic | None
    components: np.ndarray
    heterozygosity: np.ndarray | None


@dataclass(frozen=True)
class StoredModel:
    version: str
    structures: list[Structure]
    traits: list[StoredTrait]


def write_model(file: IO[bytes], model: StoredModel) -> None:
    body = msgspec.msgpack.encode(model, enc_hook=_as_bytes)
    file.writelines([_MARK, _NUMBER.pack(FORMAT_VERSION), body, _NUMBER.pack(zlib.crc32(body))])


def read_model(path: str) -> StoredModel:
    require_file(path)
    with open(path, "rb") as file:
        if file.read(len(_MARK)) != _MARK or len(number := file.read(_NUMBER.size)) < _NUMBER.size:
            raise InputError(
                f"--model: {path} is not a model of sqlr fit. REGENIE's predictions go to "
                "--loco-predictions, and a matrix to --kinship."
            )
        if (version := _NUMBER.unpack(number)[0]) > FORMAT_VERSION:
            raise InputError(f"{path} has format {version}, which needs a newer sqlr. Upgrade.")
        content = memoryview(file.read())
    body, checksum = content[: -_NUMBER.size], content[-_NUMBER.size :]
    if not body or checksum != _NUMBER.pack(zlib.crc32(body)):
        raise InputError(f"{path} is damaged or cut short. Copy it again, or run sqlr fit again.")
    return msgspec.msgpack.decode(body, type=StoredModel, dec_hook=_as_array)


def _as_bytes(array: np.ndarray) -> bytes:
    np.save(file := io.BytesIO(), array, allow_pickle=False)
    return file.getvalue()


def _as_array(_: type, content: bytes) -> np.ndarray:
    return np.load(io.BytesIO(content), allow_pickle=False)
