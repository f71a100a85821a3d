"""How a notebook outside the source finds its data."""

import json
from pathlib import Path

import pooch
import pytest

from skewlearn._book import data_file
from skewlearn._book.data import CHECKSUMS
from tests.servers import serve
from tests.test_book import ROOT

NAME = "mcycle.csv.gz"
CONTENT = (ROOT / "book" / "data" / NAME).read_bytes()


@pytest.fixture(autouse=True)
def empty_folder_and_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("BOOK_URL", raising=False)
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")


@pytest.fixture
def installed_from(tmp_path, monkeypatch):
    """Leave the record that pip keeps of a package's origin."""

    def install(url):
        folder = tmp_path / "packages" / "skewlearn-0.dist-info"
        folder.mkdir(parents=True)
        (folder / "direct_url.json").write_text(json.dumps({"url": url}), encoding="utf-8")
        monkeypatch.syspath_prepend(folder.parent)

    return install


def test_the_checksums_are_those_of_the_files():
    pooch.make_registry(ROOT / "book" / "data", "fresh.txt", recursive=False)
    fresh, stored = (path.read_text(encoding="utf-8") for path in (Path("fresh.txt"), CHECKSUMS))
    assert fresh == stored, "Run: make chapters NAME=index"


def test_a_file_comes_from_the_wheels_site_and_is_then_there_offline(installed_from):
    with serve(ROOT) as site:
        installed_from(f"{site}/dist/skewlearn-0-py3-none-any.whl")
        assert data_file(NAME).read_bytes() == CONTENT
    assert data_file(NAME).read_bytes() == CONTENT


@pytest.mark.parametrize("origin", [ROOT, ROOT / "dist" / "skewlearn-0-py3-none-any.whl"])
def test_a_file_comes_from_a_checkout_or_a_site_on_disk(installed_from, origin):
    installed_from(origin.as_uri())
    assert data_file(NAME).read_bytes() == CONTENT


@pytest.mark.parametrize("origin", ["", "ssh://git@example.org/skewlearn.git"])
def test_with_no_site_the_error_says_to_name_it_and_that_works(installed_from, monkeypatch, origin):
    installed_from(origin)
    with pytest.raises(FileNotFoundError, match=f"needs {NAME}.* BOOK_URL"):
        data_file(NAME)
    with serve(ROOT) as site:
        monkeypatch.setenv("BOOK_URL", site)
        assert data_file(NAME).read_bytes() == CONTENT


def test_offline_the_error_says_where_to_put_a_copy_and_that_works(monkeypatch):
    with serve(ROOT) as site:
        monkeypatch.setenv("BOOK_URL", site)
    with pytest.raises(FileNotFoundError, match=f"{site}/book/data/{NAME}.* offline.* named data"):
        data_file(NAME)
    Path("data").mkdir()
    Path("data", NAME).write_bytes(CONTENT)
    assert data_file(NAME).read_bytes() == CONTENT


def test_a_damaged_download_is_refused_and_not_kept(monkeypatch):
    Path("book/data").mkdir(parents=True)
    Path("book/data", NAME).write_bytes(CONTENT[:-1])
    with serve(Path.cwd()) as site:
        monkeypatch.setenv("BOOK_URL", site)
        with pytest.raises(ValueError, match="does not match this package's checksum"):
            data_file(NAME)
    assert list(Path("cache").iterdir()) == []


def test_a_damaged_cache_is_fetched_again(installed_from):
    installed_from(ROOT.as_uri())
    data_file(NAME).write_bytes(b"")
    assert data_file(NAME).read_bytes() == CONTENT
