"""Dataclasses of arrays as a NumPy archive with one JSON member. Nothing in it is executable."""

import dataclasses
import io
import json
import zipfile
import zlib
from functools import cache
from typing import Any, Literal, TypeVar, cast

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, TypeAdapter

from pipeline.detector.model.migrations import migrated
from pipeline.errors import RarepathError

Content = TypeVar("Content")

FORMAT = 3
MAX_BYTES = 2 << 30  # unpacked

_DAMAGE = (
    zipfile.BadZipFile, zlib.error, pl.exceptions.PolarsError,
    AttributeError, EOFError, KeyError, OSError, RuntimeError, TypeError, ValueError,
)  # fmt: skip


def pack(content: object, *, quick: bool = False) -> bytes:
    """`quick` suits large frames that are soon replaced: it takes more room, and far less time."""
    arrays: dict[str, Any] = {}
    squeeze: Literal["lz4", "zstd"] = "lz4" if quick else "zstd"

    def plain(value: Any) -> Any:
        if isinstance(value, BaseModel):
            return value.model_dump()
        if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        kind = "array"
        if isinstance(value, pl.DataFrame):
            kind, value = "frame", value.write_ipc_stream(None, compression=squeeze).getvalue()
        elif isinstance(value, bytes):
            kind = "bytes"
        name = f"{kind}{len(arrays)}"
        arrays[name] = value if kind == "array" else np.frombuffer(value, np.uint8)
        return {"member": name}

    text = json.dumps({"format": FORMAT, "content": content}, default=plain)
    arrays["index"] = np.frombuffer(text.encode(), np.uint8)
    buffer = io.BytesIO()
    # NumPy's own writer has no quick level, and the learner packs every version.
    method = zipfile.ZIP_STORED if quick else zipfile.ZIP_DEFLATED
    with zipfile.ZipFile(buffer, "w", method, compresslevel=1) as zipped:
        for name, array in arrays.items():
            with zipped.open(f"{name}.npy", "w") as member:
                np.save(member, array, allow_pickle=False)
    return buffer.getvalue()


def unpack(kind: type[Content], packed: bytes, origin: str) -> Content:
    try:
        zipped = zipfile.ZipFile(io.BytesIO(packed))
        if sum(member.file_size for member in zipped.infolist()) > MAX_BYTES:
            raise RarepathError(f"{origin} unpacks to more than {MAX_BYTES >> 30} GB")
        if zipped.testzip():
            raise zipfile.BadZipFile
        with np.lib.npyio.NpzFile(io.BytesIO(packed), allow_pickle=False) as archive:

            def resolve(value: dict[str, Any]) -> Any:
                if set(value) != {"member"}:
                    return value
                array = archive[name := value["member"]]
                if name.startswith("frame"):
                    return pl.read_ipc_stream(array.tobytes())
                return array.tobytes() if name.startswith("bytes") else array

            index = archive["index"].tobytes()
            if (version := json.loads(index)["format"]) > FORMAT:
                raise RarepathError(
                    f"{origin} has format {version}, and this rarepath reads up to {FORMAT}; "
                    "upgrade rarepath"
                )
            content = json.loads(index, object_hook=resolve)["content"]
        return validated(kind, migrated(content, version))
    except _DAMAGE:
        raise RarepathError(f"{origin} is not a rarepath model, or is damaged") from None


def validated(kind: type[Content], plain: object) -> Content:
    built: tuple[Content] = _adapter(cast(Any, kind)).validate_python((plain,))
    return built[0]


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    # Wrapped in a tuple, because a dataclass itself takes no configuration from outside.
    return TypeAdapter(tuple[kind], config=ConfigDict(arbitrary_types_allowed=True))
