"""Every public name is listed and described, and each class's example gives what it says."""

import doctest
import inspect
import re

import pytest
from numpydoc.docscrape import NumpyDocString

from tests.manual.test_code_runs import ROOT
from tests.promises.signatures import OBJECTS

CLASSES = [name for name, value in OBJECTS.items() if inspect.isclass(value)]
READ_DATA = [name for name in CLASSES if name.startswith("tml.datasets.")]


def sections(name):
    return NumpyDocString(inspect.getdoc(OBJECTS[name]))


def failures(docstring):
    examples, report = doctest.DocTestParser().get_doctest(docstring, {}, "docstring", None, 0), []
    assert any(example.want for example in examples.examples)
    doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(examples, out=report.append)
    return "".join(report)


def test_the_page_lists_every_public_name_once():
    page = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    blocks = re.findall(r"currentmodule:: (\S+)(.*?)```", page, re.S)
    listed = [f"{module}.{name}" for module, body in blocks for name in re.findall(r"^ +(\w+)$", body, re.M)]
    assert sorted(listed) == sorted(OBJECTS)


@pytest.mark.parametrize("name", OBJECTS)
def test_every_parameter_is_described(name):
    documented, attributes = (
        {each for entry in sections(name)[title] for each in entry.name.split(", ")}
        for title in ("Parameters", "Attributes")
    )
    parameters = set(inspect.signature(OBJECTS[name]).parameters)
    assert documented <= parameters <= documented | attributes


@pytest.mark.parametrize("name", CLASSES)
def test_a_class_has_references_and_names_its_relatives(name):
    assert sections(name)["References"]
    relatives = [relative for group, _ in sections(name)["See Also"] for relative, _ in group]
    assert relatives
    for relative in relatives:
        assert relative in OBJECTS or f"{name.rpartition('.')[0]}.{relative}" in OBJECTS


@pytest.mark.parametrize("name", [name for name in CLASSES if name not in READ_DATA])
def test_the_example_of_a_class(name):
    assert failures(OBJECTS[name].__doc__) == ""


@pytest.mark.parametrize("name", READ_DATA)
def test_the_example_of_a_data_set(name, data_home):
    assert failures(OBJECTS[name].__doc__) == ""


def test_a_wrong_example_is_caught():
    assert "0.75" in failures(">>> 3 / 4\n0.8...")
