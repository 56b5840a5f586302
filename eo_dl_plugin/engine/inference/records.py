"""A block's result as bytes, for the journal and the cluster. Reading one runs no code."""

from __future__ import annotations

import io
import zipfile

import numpy as np

Arrays = dict[str, np.ndarray]


def encode(arrays: Arrays) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, values in arrays.items():
            np.save(content := io.BytesIO(), values, allow_pickle=False)
            # Floats hardly shrink, and would take longer than the network.
            method = zipfile.ZIP_STORED if values.dtype.kind == "f" else zipfile.ZIP_DEFLATED
            archive.writestr(f"{name}.npy", content.getbuffer(), method, 1)
    return buffer.getvalue()


def decode(record: bytes) -> Arrays:
    with np.load(io.BytesIO(record), allow_pickle=False) as archive:
        return dict(archive)
