"""The data files that are too large, or too restrictively licensed, for the wheel."""

import json
import os
import re
from importlib import metadata
from pathlib import Path
from urllib.request import urlretrieve

CHECKSUMS = Path(__file__).with_name("checksums.txt")  # `make chapters` writes it.
FOLDER = "book/data/"  # On the site, as in the source.


def _site() -> str:
    """The book's address: `BOOK_URL`, or else the site or checkout that pip installed from."""
    records = (one.read_text("direct_url.json") for one in metadata.distributions(name="skewlearn"))
    url = json.loads(next(filter(None, records), "{}")).get("url", "")
    origin = re.sub(r"/dist/[^/]+$", "", url)
    return (os.environ.get("BOOK_URL") or origin).rstrip("/") + "/"


def _copy(url: str, path: str, _: object) -> None:
    """A downloader for a book that is read from a disk, since pooch has none for file: URLs."""
    urlretrieve(url, path)


def data_file(name: str) -> Path:
    """The path of one of the book's data files.

    A copy in the folder `data` comes first, as in the source. Otherwise the file is fetched from
    the book's site, checked against its SHA-256 checksum, and kept in the user's cache.
    """
    if (beside := Path("data", name)).exists():
        return beside
    import pooch

    files = pooch.create(pooch.os_cache("skewlearn"), _site() + FOLDER)
    files.load_registry(CHECKSUMS)
    url = files.get_url(name)
    download = _copy if url.startswith("file:") else pooch.HTTPDownloader()
    try:
        return Path(files.fetch(name, downloader=download))
    except OSError as error:
        raise FileNotFoundError(
            f"This notebook needs {name}, and could not fetch it from {url}. If you are offline, "
            "connect once, and the file is then cached. If that is not the book's address, set "
            "the environment variable BOOK_URL to it. Or download the file from the book's Data "
            "sources page into a folder named data beside the notebook."
        ) from error
    except ValueError as error:
        raise ValueError(
            f"{url} does not match this package's checksum for it. If the book has changed since "
            "you installed, run `pip uninstall skewlearn`, and then its front page's command."
        ) from error
