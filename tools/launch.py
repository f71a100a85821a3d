"""A Sphinx extension that puts links under a notebook's title: its download, Colab and Binder.

Those services open only what is in a repository. So the Pages workflow pushes the folder of plain
notebooks to `BRANCH`, with the two files from which Binder builds its environment.
"""

import os
from html import escape
from pathlib import Path
from typing import Any

from tools.pdf import PDF, wants_pdf
from tools.plain_notebooks import COPIES
from tools.publishing import requirement

BRANCH = "published-notebooks"
RUNTIME = "python-3.11"


def services(site: str, notebook: str) -> dict[str, str]:
    """Each service's link. The notebook installs from the site, so that must be known too."""
    repository = os.environ.get("GITHUB_REPOSITORY")
    if not (site and repository):
        return {}
    return {
        "Colab": f"https://colab.research.google.com/github/{repository}/blob/{BRANCH}/{notebook}",
        "Binder": f"https://mybinder.org/v2/gh/{repository}/{BRANCH}?urlpath=lab/tree/{notebook}",
    }


def add_links(app: Any, page: str, template: str, context: dict[str, Any], tree: Any) -> None:
    if context.get("page_source_suffix") != ".ipynb":
        return
    notebook, path_to = f"{Path(page).name}.ipynb", context["pathto"]
    links = [f'<a href="{path_to(f"{COPIES}/{notebook}", 1)}" download>Download the notebook</a>']
    for name, url in services(app.config.html_baseurl, notebook).items():
        links.append(f'<a href="{escape(url)}">Open in {name}</a>')
    if wants_pdf():
        links.append(f'<a href="{path_to(PDF, 1)}">The book as a PDF</a>')
    row = f'<p class="launch">{" ".join(links)}</p>'
    context["body"] = context["body"].replace("</h1>", f"</h1>{row}", 1)


def write_environment(app: Any, error: Exception | None) -> None:
    if error is None and (site := app.config.html_baseurl):
        files = {"requirements.txt": requirement(site, "chapters"), "runtime.txt": RUNTIME}
        for name, line in files.items():
            Path(app.outdir, COPIES, name).write_text(f"{line}\n", encoding="utf-8")


def setup(app: Any) -> None:
    app.connect("html-page-context", add_links)
    app.connect("build-finished", write_environment)
