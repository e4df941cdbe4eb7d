"""The demo on a throwaway PostgreSQL server with three runners."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack

from tests.postgres import Server, find_binaries
from tests.support import TUIRUNNER, until
from tuirunner import Queue
from tuirunner.cli.verbs import demo
from tuirunner.config.settings import PREFIX, load_settings

RUNNERS = ("alpha", "beta", "gamma")


def main() -> int:
    if not find_binaries():
        sys.exit("This needs PostgreSQL's server programs, such as Debian's `postgresql` package.")
    for name in [name for name in os.environ if name.startswith(PREFIX)]:
        del os.environ[name]
    with ExitStack() as stack:
        server = stack.enter_context(Server())
        home = stack.enter_context(tempfile.TemporaryDirectory(prefix="tuirunner-demo-"))
        shared = demo.SETTINGS | {"home": home, "database_url": server.url(), "max_workers": 3}
        os.environ |= {PREFIX + name.upper(): str(value) for name, value in shared.items()}
        demo.put_the_command_on_the_path()
        for name in RUNNERS:
            quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            argv = [*TUIRUNNER, "serve", f"--name={name}"]
            runner = stack.enter_context(subprocess.Popen(argv, start_new_session=True, **quiet))
            stack.callback(runner.terminate)
        settings = load_settings()
        with Queue(settings) as queue:
            until(lambda: len(queue.runners()) == len(RUNNERS))
        return demo.open_demo(settings)


if __name__ == "__main__":
    sys.exit(main())
