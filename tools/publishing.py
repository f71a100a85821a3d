"""A Sphinx extension that puts the package and data on the site, and gives the pages its address.

`BOOK_URL` is the site's address, if it is known. GitHub Actions itself names the repository.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.util.docutils import SphinxDirective

from skewlearn import __version__
from skewlearn._book import data

FOLDER = "dist"  # On the site.
WHEEL, SOURCE = f"skewlearn-{__version__}-py3-none-any.whl", f"skewlearn-{__version__}.tar.gz"


def requirement(site: str, extra: str) -> str:
    """What pip installs the wheel by. Where the site's address is unknown, it is a local file."""
    return f"skewlearn[{extra}] @ {site}{FOLDER}/{WHEEL}" if site else f"{WHEEL}[{extra}]"


def set_addresses(app: Any, config: Any) -> None:
    if site := os.environ.get("BOOK_URL"):
        config.html_baseurl = site.rstrip("/") + "/"
    if repository := os.environ.get("GITHUB_REPOSITORY"):
        server = os.environ.get("GITHUB_SERVER_URL", "https://github.com")
        config.html_theme_options |= {
            "repository_url": f"{server}/{repository}",
            "repository_provider": "github",
            "repository_branch": "main",
            "use_repository_button": True,
            "use_source_button": True,
            "use_issues_button": True,
        }


class Install(SphinxDirective):
    """The commands that install the wheel and open Jupyter, with links to the wheel and source.

    Without `BOOK_URL` the command names the file alone, and `install.js` completes its address.
    """

    def run(self) -> list[nodes.Node]:
        command = f'pip install "{requirement(self.config.html_baseurl, "book")}"\njupyter lab'
        folder = "../" * self.env.docname.count("/") + FOLDER
        files = nodes.paragraph("", "You can also download ")
        files += nodes.reference("", "the wheel", refuri=f"{folder}/{WHEEL}")
        files += nodes.Text(", or ")
        files += nodes.reference("", "the source", refuri=f"{folder}/{SOURCE}")
        files += nodes.Text(" with this book and its tests.")
        block = nodes.literal_block(command, command, language="text")
        return [nodes.container("", block, files, classes=["install"])]


def add_downloads(app: Any, error: Exception | None) -> None:
    if error is None:
        options = ["--no-isolation", "--quiet", "--quiet", "--outdir", f"{app.outdir}/{FOLDER}"]
        subprocess.run([sys.executable, "-m", "build", *options, app.srcdir], check=True)
        source, copy = (Path(root, data.FOLDER) for root in (app.srcdir, app.outdir))
        shutil.copytree(source, copy, dirs_exist_ok=True)


def setup(app: Any) -> None:
    app.connect("config-inited", set_addresses)
    app.add_directive("install", Install)
    app.connect("build-finished", add_downloads)
