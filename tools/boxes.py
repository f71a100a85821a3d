"""A Sphinx extension for the boxes that hold verdicts and solutions."""

from typing import Any

from docutils import nodes
from sphinx_exercise.nodes import solution_node


def fill_verdicts(app: Any, page: nodes.document) -> None:
    """Move each deciding cell into its verdict's box.

    A notebook cannot hold a code cell inside a Markdown directive. So a chapter writes an
    admonition of class `verdict`, and straight after it a cell tagged `verdict`.
    """
    for cell in list(page.findall(nodes.container)):
        if "tag_verdict" in cell["classes"]:
            box = cell.previous_sibling()
            if not isinstance(box, nodes.admonition) or "verdict" not in box["classes"]:
                raise ValueError(f"In {app.env.docname}, a cell tagged verdict follows no box.")
            cell.parent.remove(cell)
            box.append(cell)


def unlink_solutions(app: Any, page: nodes.document, name: str) -> None:
    """A click on a solution's bar should open it, and not follow a link back to the question."""
    for box in page.findall(solution_node):
        for link in list(box[0].findall(nodes.reference)):
            link.parent.replace(link, link.children)


def setup(app: Any) -> None:
    app.connect("doctree-read", fill_verdicts)
    app.connect("doctree-resolved", unlink_solutions)
