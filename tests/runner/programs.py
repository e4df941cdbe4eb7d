"""What the tests of processes need of the machine."""

import os
import shutil

import pytest


def unavailable(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def program(name):
    return shutil.which(name) or unavailable(name)
