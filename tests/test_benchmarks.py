"""The benchmarks' page and README against their results, and a peer of our own against its job."""

import json
import re
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pytest

from benchmarks import scan
from benchmarks.runner import RESULTS
from tests.test_book import ROOT, code_cells

PAGE = ROOT / "book" / "benchmarks.ipynb"


def test_the_page_shows_every_result():
    shown = re.findall(r'show\("(\w+)"\)', " ".join(cell.source for cell in code_cells(PAGE)))
    assert sorted(shown) == sorted(json.loads(RESULTS.read_bytes()))


def test_the_readme_repeats_only_rows_of_the_pages_summary():
    summary = code_cells(PAGE)[0].outputs[0].data["text/markdown"]
    summary = re.sub(r"\[(.+)\]\(#[\w-]+\)", r"\1", summary).splitlines()
    rows = re.findall(r"\| [^|]+<br>.*", (ROOT / "README.md").read_text(encoding="utf-8"))
    assert rows and [row for row in rows if row not in summary] == []


@pytest.fixture
def page(monkeypatch):
    """The names that the page's first code cell defines."""
    monkeypatch.chdir(PAGE.parent)
    with plt.rc_context():
        exec(code_cells(PAGE)[0].source, names := {})
    return names


def test_the_summary_counts_against_the_most_accurate_peer_and_marks_each_loss(page):
    peers = {"slow error": 1, "slow s": 10, "rough error": 2, "rough s": 1}
    rows = [{"our error": error, "our s": 5} | peers for error in (0.5, 1.01, 2)]
    assert page["outcome"](rows, "error") == "win 1, tie 1, **lose 1**<br>1.00 (0.50 to 2.00)"
    assert page["outcome"](rows, "s") == "win 3<br>0.50 (0.50 to 0.50)"
    marked = page["marked"](rows[2] | {"cover": 0.9})
    assert [key for key in marked if "**" in marked[key]] == ["slow error", "rough s", "cover"]


def test_time_is_compared_with_the_fastest_of_the_peers_that_tie_on_error(page):
    row = {"our error": 1, "our s": 5, "tuned error": 1, "tuned s": 100}
    row |= {"default error": 1.01, "default s": 2, "rough error": 2, "rough s": 1}
    assert page["against_best"](row, "error") == (1, 1)
    assert page["against_best"](row, "s") == (5, 2)


@pytest.mark.parametrize("is_dense", [False, True])
@pytest.mark.parametrize("block_rows", [70, 200])
def test_the_scans_peer_builds_every_sum(is_dense, block_rows):
    X, y = scan.bits(200, 5, 0.4)
    ones, given = X.toarray(), X.astype(float).toarray() if is_dense else X.astype(float)
    pairs, triples = (scan.sums_in_blocks(given, y, order, block_rows) for order in (2, 3))
    for a, b, c in combinations(range(5), 3):
        for power in range(3):
            of_pair = ones[:, b] * ones[:, c] * y**power
            assert pairs[power][b, c] == pytest.approx(of_pair.sum())
            later = triples[3 * a + power]
            assert later[b - a - 1, c - a - 1] == pytest.approx(np.dot(ones[:, a], of_pair))
