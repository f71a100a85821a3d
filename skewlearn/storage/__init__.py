"""Saving and loading, in a versioned format that holds data and never code.

`archive` turns plain values into a file and back, and `drafts` puts it in place. `kinds` declares
the fields that describe each kind of model. `retired` converts the kinds that no fit makes now, and
`version1` rewrites the oldest files.
"""

import os
from typing import Any

from skewlearn.storage import archive, kinds, version1
from skewlearn.storage.kinds import MODELS

VERSION = 2
# For each version, what builds an object from its kind and its fields as the file has them.
READERS = {1: version1.reader(kinds.build), 2: kinds.build}


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a spectrum, `Tally`, tree or estimator to exactly `path`.

    The file takes the place of an old one only once it is complete. Every later release opens it.
    """
    if type(model) not in MODELS:
        raise TypeError(
            f"Cannot save a {type(model).__name__}. Call save(model, path) with one of skewlearn's "
            "own objects, such as an estimator; for a Pipeline or a search, save that step."
        )
    archive.write(model, path, VERSION, kinds.describe)


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote. A damaged file, or one from a newer release, raises `ValueError`."""
    return archive.read(path, READERS)
