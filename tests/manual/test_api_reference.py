import inspect
import re

import pytest

from docs.make_api import MODULES, PAGE, parse, public_objects, render

OBJECTS = {name: value for module in MODULES for name, value in public_objects(module).items()}
SECTIONS = dict(re.findall(r"^### (\w+)\n(.*?)(?=^##|\Z)", PAGE.read_text(encoding="utf-8"), re.M | re.S))


def test_page_is_up_to_date():
    is_current = PAGE.read_text(encoding="utf-8") == render()
    assert is_current, "A docstring or a signature has changed. Run: python docs/make_api.py"


def test_every_public_module_is_covered():
    [package, *modules] = MODULES
    exported = [getattr(package, name) for name in package.__all__]
    assert set(filter(inspect.ismodule, exported)) == set(modules)


@pytest.mark.parametrize("name", OBJECTS)
def test_every_name_and_parameter_is_described(name):
    first_cells = re.findall(r"^\| (`.*?`) \|", SECTIONS[name], re.M)
    described = set(re.findall(r"`(\w+)`", " ".join(first_cells)))
    parameters = set(inspect.signature(OBJECTS[name]).parameters)
    assert parameters <= described
    documented = [names.split(", ") for names, *_ in parse(OBJECTS[name])[1].get("Parameters", [])]
    assert {parameter for names in documented for parameter in names} <= parameters
