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
from tools.chapters import README_RESULTS

PAGE = ROOT / "book" / "benchmarks.ipynb"


def test_the_page_shows_every_result():
    shown = re.findall(r'View\(\s*"(\w+)"', " ".join(cell.source for cell in code_cells(PAGE)))
    assert sorted(shown) == sorted(json.loads(RESULTS.read_bytes()))


def test_every_result_comes_from_one_clean_commit_and_one_machine():
    first, *others = (result["machine"] for result in json.loads(RESULTS.read_bytes()).values())
    assert re.fullmatch("[0-9a-f]+", first["commit"]), "Commit, and run: make bench"
    assert all(machine == first for machine in others), "Run all of: make bench"


def test_the_readme_repeats_the_pages_results():
    (cell,) = [cell for cell in code_cells(PAGE) if "readme" in cell.metadata["tags"]]
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert README_RESULTS.search(readme)[0] == cell.outputs[0].data["text/markdown"]


@pytest.fixture
def page(monkeypatch):
    """The names that the page's first two code cells define."""
    monkeypatch.chdir(PAGE.parent)
    with plt.rc_context():
        exec("\n".join(cell.source for cell in code_cells(PAGE)[:2]), names := {})
    return names


PEERS = {"slow error": 1, "slow s": 10, "rough error": 2, "rough s": 1}


def test_the_summary_counts_against_the_most_accurate_peer(page):
    rows = [{"our error": error, "our s": 5} | PEERS for error in (0.5, 1.01, 2)]
    errors, times = (page["outcome"](rows, by).replace("\xa0", " ") for by in ("error", "s"))
    assert errors == "lower in 1, tied in 1, **higher in 1**<br>ratio 1.00 (0.50 to 2.00)"
    assert times == "faster in 3<br>ratio 0.50 (0.50 to 0.50)"


def test_a_table_names_our_estimator_marks_each_loss_and_defines_every_entry(page):
    row = {"set": "toy", "our error": 2, "our s": 5, "cover": 0.9} | PEERS
    page["results"]["lasso_toy"] = {"method": "", "rows": [row], "aside": []}
    with pytest.raises(KeyError, match="coverage"):
        page["View"]("lasso_toy", "{set}", "RMSE").table()
    text = page["View"]("lasso_toy", "{set}", "RMSE", {"coverage": "a rate"}).table().data
    header, _, line, _, *key = text.replace("\xa0", " ").replace("<br>", ", ").strip().splitlines()
    assert header == "| Case | `FourierLassoCV` | slow | rough |"
    ours = "RMSE: 2, time: 5 s, coverage: **0.9**"
    assert line == f"| toy | {ours} | RMSE: **1**, time: 10 s | RMSE: 2, time: **1 s** |"
    assert [entry.split("*")[1] for entry in key] == ["RMSE", "time", "coverage"]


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
