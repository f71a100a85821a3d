"""nbval skips images. This makes it compare the record of what each one draws."""

import os

import pytest
from nbval.plugin import IPyNbCell
from tools import figure_records

os.environ.update(figure_records.KERNEL_SETTINGS)  # nbval's kernels inherit them.


def records(outputs):
    images = [output for output in outputs if "image/png" in output.get("data", {})]
    return [image["metadata"].get(figure_records.KEY, {}) for image in images]


def compare_figures_too(cell):
    compare_text = cell.compare_outputs

    def compare(fresh, stored):
        if not compare_text(fresh, stored):
            return False
        pairs = zip(records(stored), records(fresh), strict=True)
        for place, pair in enumerate(pairs):
            for change in figure_records.changes(*pair):
                cell.comparison_traceback.append(f"Image {place} of the cell, {change}")
        return not cell.comparison_traceback

    cell.compare_outputs = compare


def pytest_itemcollected(item: pytest.Item):
    if isinstance(item, IPyNbCell):
        compare_figures_too(item)
