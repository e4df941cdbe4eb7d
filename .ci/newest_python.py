"""Prints the path of the newest Python that works here, on the PATH or under pyenv."""

import glob
import os
import subprocess
import sys

pyenv = os.environ.get("PYENV_ROOT", os.path.expanduser("~/.pyenv"))
folders = [*os.get_exec_path(), *glob.glob(f"{pyenv}/versions/*/bin")]
found = [(sys.hexversion, sys.executable)]
for python in (path for folder in folders for path in glob.glob(f"{folder}/python3.[1-9][0-9]")):
    ask = [python, "-c", "import ensurepip, sqlite3, sys; print(sys.hexversion)"]
    if answer := subprocess.run(ask, capture_output=True).stdout:
        found.append((int(answer), python))
print(max(found)[1])
