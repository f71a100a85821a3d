"""A Sphinx extension that links each name in code type, such as `Tally`, to its API entry."""

import re
from collections import Counter
from typing import Any

from docutils import nodes
from sphinx.util.nodes import make_refnode

# A dotted name, perhaps as it is called: sl.plot.explain(model, row).
MENTION = re.compile(r"(?:sl\.|skewlearn\.)?([\w.]+)(?:\(.*\))?")


def entries_by_name(app: Any) -> dict[str, Any]:
    """Each entry by its name in the package and, where that cannot mislead, by its last part."""
    objects = app.env.get_domain("py").objects
    entries = {name.removeprefix("skewlearn."): entry for name, entry in objects.items()}
    # A property, such as `feature_names`, shares its name with arguments and columns.
    callables = [name for name, entry in entries.items() if entry.objtype != "property"]
    last_parts = {name: name.rpartition(".")[2] for name in callables}
    uses = Counter(last_parts.values())
    # A plain word, such as `pairs` or `scan`, is as likely to be one of a chapter's own names.
    short = {last: name for name, last in last_parts.items() if "_" in last and uses[last] == 1}
    return {last: entries[name] for last, name in short.items()} | entries


def link_names(app: Any, page: nodes.document, name: str) -> None:
    entries = entries_by_name(app)
    for code in list(page.findall(nodes.literal)):
        mention = MENTION.fullmatch(code.astext())
        can_link = not isinstance(code.parent, nodes.reference | nodes.title)
        if mention and can_link and (entry := entries.get(mention[1])):
            link = make_refnode(app.builder, name, entry.docname, entry.node_id, code.deepcopy())
            code.replace_self(link)


def setup(app: Any) -> None:
    app.connect("doctree-resolved", link_names)
