"""A new reader's path, from a published site alone. `make reader-test` runs it.

It needs a package index, from which pip takes the newest releases, as a reader's would.
"""

import json
import os
import re
import secrets
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urljoin, urlsplit
from urllib.request import urlopen

import pytest
import yaml
from bs4 import BeautifulSoup

from tests.servers import serve
from tests.site.pages import NOTEBOOKS, ROOT

REPOSITORY = "owner/skewlearn"


def fetch(url):
    with urlopen(url) as reply:
        return reply.read()


def page_at(url):
    return BeautifulSoup(fetch(url), "html.parser")


class Environment:
    """A fresh virtual environment, with a home of its own for caches and Jupyter's files."""

    def __init__(self, folder):
        self.folder = folder
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        kept = {name: value for name, value in os.environ.items() if name != "BOOK_URL"}
        self.variables = kept | {
            "PATH": os.pathsep.join([str(folder / "venv" / "bin"), os.defpath]),
            "XDG_CACHE_HOME": str(folder / "cache"),
            "JUPYTER_DATA_DIR": str(folder / "jupyter"),
            "JUPYTER_CONFIG_DIR": str(folder / "jupyter"),
        }

    def run(self, *command, folder=None):
        options = {"cwd": folder or self.folder, "env": self.variables, "encoding": "utf-8"}
        done = subprocess.run(command, capture_output=True, **options)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout

    def execute(self, url):
        """Download a notebook into an empty folder, and run it there."""
        name = url.rpartition("/")[2]
        folder = self.folder / name.removesuffix(".ipynb")
        folder.mkdir()
        (folder / name).write_bytes(fetch(url))
        self.run("jupyter", "execute", name, folder=folder)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The address of the book, which is published below the root, as on GitHub Pages."""
    root = tmp_path_factory.mktemp("site")
    with serve(root) as address:
        url = f"{address}/_build/html/"
        settings = {"BOOK_URL": url, "GITHUB_REPOSITORY": REPOSITORY}
        settings["GITHUB_SERVER_URL"] = "https://github.com"
        build = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()", "build"]
        options = [ROOT, "--path-output", root, "--quiet"]
        subprocess.run([*build, *options], env=os.environ | settings, check=True)
        yield url


@pytest.fixture(scope="module")
def commands(site):
    lines = page_at(f"{site}book/index.html").select_one(".install pre").text.splitlines()
    return [shlex.split(line) for line in lines]


@pytest.fixture(scope="module")
def reader(commands, tmp_path_factory):
    environment = Environment(tmp_path_factory.mktemp("reader"))
    environment.run(*commands[0])
    return environment


def download_link(site, name):
    url = f"{site}book/{name}.html"
    return urljoin(url, page_at(url).select_one(".launch a[download]")["href"])


@pytest.fixture(scope="module")
def runs(site, reader):
    """Each notebook's run, two at a time."""
    with ThreadPoolExecutor(2) as pool:
        yield {name: pool.submit(reader.execute, download_link(site, name)) for name in NOTEBOOKS}


def test_the_second_command_opens_jupyterlab_with_a_kernel(commands, reader):
    token, log = secrets.token_hex(), reader.folder / "jupyter.log"
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1"]
    variables = reader.variables | {"JUPYTER_TOKEN": token}
    with log.open("wb") as output:
        server = subprocess.Popen(
            commands[1] + options, cwd=reader.folder, env=variables, stderr=output
        )
    try:
        for _ in range(600):
            if found := re.search(r"http://127[.\d]+:\d+", log.read_text(encoding="utf-8")):
                break
            time.sleep(0.1)
        assert found, log.read_text(encoding="utf-8")
        assert b"JupyterLab" in fetch(f"{found[0]}/lab?token={token}")
        kernels = json.loads(fetch(f"{found[0]}/api/kernelspecs?token={token}"))["kernelspecs"]
        assert "python3" in kernels
    finally:
        server.terminate()
        server.wait()


def test_the_package_finds_the_site_that_it_came_from(reader):
    program = "from skewlearn._book import data_file; print(data_file('pima.csv.gz'))"
    assert reader.run("python", "-c", program).startswith(str(reader.folder / "cache"))


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_downloaded_notebook_runs_in_an_empty_folder(runs, name):
    runs[name].result()


def test_the_readmes_example_runs_outside_the_source(reader):
    (reader.folder / "README.md").write_bytes((ROOT / "README.md").read_bytes())
    assert "Test passed" in reader.run("python", "-m", "doctest", "--verbose", "README.md")


def test_where_there_is_only_jupyter_a_notebook_installs_the_package(site, tmp_path):
    """As on Colab."""
    bare = Environment(tmp_path)
    bare.run("pip", "install", "ipykernel", "nbclient")
    bare.execute(download_link(site, "02-bias"))
    assert "jupyterlab" not in bare.run("pip", "list")


def test_the_buttons_name_the_notebooks_that_the_workflow_pushes(site):
    jobs = yaml.safe_load((ROOT / ".github/workflows/pages.yml").read_bytes())["jobs"]
    folder = jobs["publish"]["steps"][-1]["with"]["path"].replace("_build/html/", site)
    branch = jobs["notebooks"]["steps"][-1]["run"].split("refs/heads/")[1].strip()
    for name in NOTEBOOKS:
        page = page_at(f"{site}book/{name}.html")
        colab, binder = (urlsplit(link["href"]) for link in page.select(".launch a")[1:])
        assert download_link(site, name) == f"{folder}/{name}.ipynb"
        assert colab.path == f"/github/{REPOSITORY}/blob/{branch}/{name}.ipynb"
        assert binder.path == f"/v2/gh/{REPOSITORY}/{branch}"
        assert parse_qs(binder.query) == {"urlpath": [f"lab/tree/{name}.ipynb"]}
    # Binder's environment holds what the notebook would install for itself.
    requirement = fetch(f"{folder}/requirements.txt").decode().strip()
    setup = json.loads(fetch(f"{folder}/02-bias.ipynb"))["cells"][1]["source"]
    assert setup[-1].strip() == f'%pip install --quiet "{requirement}"'


def test_the_pages_link_to_the_repository_and_the_downloads_to_the_site(site):
    assert page_at(f"{site}book/index.html").select(f"a[href='https://github.com/{REPOSITORY}']")
    assert f"]({site}book/02-bias.html#ch-bias)".encode() in fetch(download_link(site, "index"))
