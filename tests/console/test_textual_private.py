"""Textual's private API is used in one module, and is still where that module expects it."""

import ast
import inspect
import re
from functools import cache
from importlib import import_module
from pathlib import Path

import pytest

import tuirunner
from tuirunner.console import textual_private

ROOT = Path(tuirunner.__file__).parent
PRIVATE = Path(textual_private.__file__)
OTHERS = [*set(ROOT.glob("console/**/*.py")) - {PRIVATE}, *ROOT.glob("cli/**/terminal_*.py")]


def private_names(tree):
    """The attributes and methods with one leading underscore that this code mentions."""
    nodes = list(ast.walk(tree))
    names = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    for owner in (node for node in nodes if isinstance(node, ast.ClassDef)):
        for member in owner.body:
            names |= {getattr(each, "id", "") for each in getattr(member, "targets", [])}
            names.add(getattr(member, "name", ""))
    return {name for name in names if re.match("_[^_]", name)}


@cache
def used_by(textual_class):
    source = Path(inspect.getfile(textual_class)).read_text("utf-8")
    return set(re.findall(r"self\.(_\w+)", source)) & {
        *vars(textual_class),
        *re.findall(r"self\.(_\w+)(?::.*)? = ", source),
    }


def classes(path):
    """For each class in a file: its name, its private names, and those of its Textual bases."""
    module = import_module(".".join(path.relative_to(ROOT.parent).with_suffix("").parts))
    for node in ast.parse(path.read_text("utf-8")).body:
        if isinstance(node, ast.ClassDef):
            bases = getattr(module, node.name).__mro__
            theirs = [used_by(base) for base in bases if base.__module__.startswith("textual")]
            yield node.name, private_names(node), set().union(*theirs)


@pytest.mark.parametrize(("name", "ours", "theirs"), list(classes(PRIVATE)), ids=lambda _: "")
def test_textual_still_uses_each_private_name_that_we_do(name, ours, theirs):
    assert ours
    assert ours - theirs == set(), name


def test_no_other_module_uses_or_shadows_a_private_name():
    for path in OTHERS:
        assert not re.search(r"from textual\S*(\._| import .*\b_)", path.read_text("utf-8")), path
        for name, ours, theirs in classes(path):
            assert ours & theirs == set(), f"{name} in {path}"
