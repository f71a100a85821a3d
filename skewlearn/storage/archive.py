"""The file itself, which is the same in every version of the format.

It is a NumPy `.npz` archive. Its member `manifest` is JSON, with the format's name and version and
the model. In the model, a JSON object {"kind": ..., "value": ...} stands for anything that is not
plain JSON; arrays are the archive's other members. This module knows Python's and NumPy's kinds,
and class labels that are dates or intervals. Any other is one of skewlearn's own, whose value is a
dict of fields.
"""

import io
import json
import math
import os
import zipfile
from collections.abc import Callable, Collection, Mapping
from datetime import date, datetime, time, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skewlearn.storage.drafts import replacing

Fields = dict[str, Any]
Describe = Callable[[Any], tuple[str, Fields] | None]  # An object's kind and fields, if it is ours.
Build = Callable[[str, Fields], Any]  # The reverse. Objects among the fields are built first.

CONTAINERS = {"list": list, "tuple": tuple, "set": set}
GENERATORS = {
    name: getattr(np.random, name) for name in ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")
}


class FromNewerRelease(Exception):
    """The file is sound, but has something that this release does not know. The text says what."""


def write(model: Any, path: str | os.PathLike[str], version: int, describe: Describe) -> None:
    """The file takes the place of any old one once it is whole."""
    arrays: dict[str, Any] = {}
    packed = _pack(model, arrays, describe)
    manifest = json.dumps({"format": "skewlearn", "version": version, "model": packed})
    with replacing(path) as file:
        np.savez(file, manifest=np.frombuffer(manifest.encode(), np.uint8), **arrays)


def read(path: str | os.PathLike[str], readers: Mapping[int, Build]) -> Any:
    """The model in a file, built by the reader for the file's version."""
    with Path(path).expanduser().open("rb") as file:
        try:
            arrays = partial(_read_array, zipfile.ZipFile(file), os.fstat(file.fileno()).st_size)
            manifest = json.loads(arrays("manifest").tobytes())
            if manifest["format"] != "skewlearn":
                raise ValueError("it is in another format")
            if manifest["version"] > max(readers):
                raise FromNewerRelease(f"format version {manifest['version']}")
            return _unpack(manifest["model"], arrays, readers[manifest["version"]])
        except FromNewerRelease as unknown:
            raise ValueError(
                f"{path} has {unknown}, which is newer than this release. Upgrade skewlearn."
            ) from None
        except MemoryError:
            raise
        except Exception as error:  # Damage can surface as almost any error of zip, JSON or NumPy.
            raise ValueError(
                f"{path} is damaged, or was not written by skewlearn.save ({error}). Restore it "
                "from a copy, or fit and save again."
            ) from error


def _read_array(archive: zipfile.ZipFile, file_size: int, name: str) -> np.ndarray:
    """One member. No size that the file claims is allocated before it is checked."""
    if (member := archive.getinfo(f"{name}.npy")).compress_size > file_size:
        raise ValueError("a member claims more than the file holds")
    content = archive.read(member)  # Which tests its checksum.
    np.lib.format.read_magic(stream := io.BytesIO(content))
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    if math.prod(shape) * max(dtype.itemsize, 1) > len(content):
        raise ValueError("an array claims more than the file holds")
    return np.load(io.BytesIO(content), allow_pickle=False)


def _pack(value: Any, arrays: dict[str, Any], describe: Describe) -> Any:
    def tagged(kind: str, content: Any) -> dict[str, Any]:
        return {"kind": kind, "value": _pack(content, arrays, describe)}

    if isinstance(value, np.generic):
        return tagged("scalar", np.asarray(value))
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [_pack(item, arrays, describe) for item in value]
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        arrays[name := f"array{len(arrays)}"] = value
        return tagged("array", name)
    if isinstance(value, np.ndarray):
        return tagged("objects", list(value))
    if isinstance(value, sparse.csr_array):
        return tagged("csr", [value.data, value.indices, value.indptr, value.shape])
    if isinstance(value, np.random.Generator):
        return tagged("Generator", value.bit_generator.state)
    if isinstance(value, np.random.RandomState):
        return tagged("RandomState", value.get_state(legacy=False))
    if (kind := type(value).__name__) in DESCRIBE_LABEL:
        return tagged(kind, DESCRIBE_LABEL[kind](value))
    if ours := describe(value):
        return tagged(*ours)
    if isinstance(value, dict):
        return tagged("dict", [list(item) for item in value.items()])
    if isinstance(value, Collection) and not isinstance(value, bytes):
        return tagged(kind if kind in CONTAINERS else "list", list(value))
    raise TypeError(
        f"Cannot save the model's {value!r}. Use a number, text or a list in its place."
    )


def _unpack(item: Any, arrays: Any, build: Build) -> Any:
    if isinstance(item, list):
        return [_unpack(part, arrays, build) for part in item]
    if not isinstance(item, dict):
        return item
    kind, value = item["kind"], _unpack(item["value"], arrays, build)
    match kind:
        case "array":
            return arrays(value)
        case "scalar":
            return value[()]
        case "objects":
            return np.fromiter(value, object)
        case "csr":
            return sparse.csr_array(tuple(value[:3]), shape=value[3])
        case "dict":
            return dict(value)
        case _ if kind in BUILD_LABEL:
            return BUILD_LABEL[kind](*value)
        case "Generator":
            bits = GENERATORS[value["bit_generator"]]()
            bits.state = value
            return np.random.Generator(bits)
        case "RandomState":
            rng = np.random.RandomState(GENERATORS[value["bit_generator"]]())
            rng.set_state(value)
            return rng
    return CONTAINERS[kind](value) if kind in CONTAINERS else build(kind, value)


def _describe_timestamp(moment: Any) -> list[Any]:
    """The moment in UTC, and the name of its zone if it has one."""
    zone = getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", "UTC")
    return [moment.to_datetime64(), zone if moment.tzinfo else None]


def _timestamp(moment: Any, zone: str | None) -> Any:
    built = pd.Timestamp(moment)
    return built.tz_localize("UTC").tz_convert(zone) if zone else built


# Class labels that are neither numbers nor text, by the name of their type.
DESCRIBE_LABEL: dict[str, Callable[[Any], list[Any]]] = {
    "date": lambda day: [day.isoformat()],
    "time": lambda clock: [clock.isoformat()],
    "datetime": lambda moment: [moment.isoformat()],
    "timedelta": lambda span: [span.days, span.seconds, span.microseconds],
    "Timestamp": _describe_timestamp,
    "Timedelta": lambda span: [span.to_timedelta64()],
    "Period": lambda period: [period.ordinal, period.freqstr],
    "Interval": lambda interval: [interval.left, interval.right, interval.closed],
}
BUILD_LABEL: dict[str, Callable[..., Any]] = {
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "datetime": datetime.fromisoformat,
    "timedelta": timedelta,
    "Timestamp": _timestamp,
    "Timedelta": pd.Timedelta,
    "Period": lambda ordinal, frequency: pd.Period(ordinal=ordinal, freq=frequency),
    "Interval": pd.Interval,
}
