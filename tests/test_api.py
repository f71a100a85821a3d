"""The API page against the package. Its entries are the docstrings."""

import doctest
import inspect
import re
from pathlib import Path

import pandas as pd
import pytest
from sklearn.base import BaseEstimator

import skewlearn as sl
from tests.test_estimators import NAMES, X, y

PAGE = (Path(__file__).resolve().parent.parent / "book" / "api.md").read_text(encoding="utf-8")
ENTRY = r"\.\. auto\w+:: (?:skewlearn\.)?(\w+)\S*\n(?:   :members:(.*))?"
MEMBERS = {name: members.replace(",", " ").split() for name, members in re.findall(ENTRY, PAGE)}


def documented():
    for name, members in MEMBERS.items():
        entry = getattr(sl, name)
        yield pytest.param(inspect.getdoc(entry), id=name)
        for member in members or getattr(entry, "__all__", []):
            yield pytest.param(inspect.getdoc(getattr(entry, member)), id=f"{name}.{member}")


def test_every_export_has_an_entry():
    assert sorted(MEMBERS) == sorted(sl.__all__)


def names_under(heading, docstring):
    section = re.search(rf"^{heading}\n-+\n(.*?)(\n\n|\Z)", docstring, re.MULTILINE | re.DOTALL)[1]
    return set(re.findall(r"\w+", " ".join(re.findall(r"^\w[\w, ]*", section, re.MULTILINE))))


@pytest.mark.parametrize("name", NAMES)
def test_an_estimators_entry_has_just_its_options_fitted_attributes_and_methods(name):
    model = getattr(sl, name)().fit(pd.DataFrame(X, columns=list("abcd")), y)
    docstring, options = inspect.getdoc(model), set(model.get_params())
    public = {one for one in dir(model) if one[0] != "_" and not hasattr(BaseEstimator, one)}
    fitted = {one for one in public if one.endswith("_")}
    assert names_under("Parameters", docstring) == options
    assert names_under("Attributes", docstring) == fitted
    methods = {one for one in public - fitted - options if not one.endswith("_request")}
    assert {"score", *MEMBERS[name]} == methods


@pytest.mark.parametrize("docstring", list(documented()))
def test_an_entrys_example_runs_alone_and_its_formulas_are_typeset(docstring):
    example = doctest.DocTestParser().get_doctest(docstring, {}, "example", None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0
    prose = re.sub(r"`[^`]*`|\.\. math::.*|>>> .*", "", docstring)
    assert not re.findall(r"\S*(?:\^|\bsqrt\(|\b(?:[a-z]|mu|psi|sum)_[a-z(]\b)\S*", prose)
