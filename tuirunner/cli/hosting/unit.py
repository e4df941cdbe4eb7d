"""A systemd user unit for `serve`."""

import math
import os
import re
import sys
import sysconfig

from tuirunner.cli.hosting.options import given_flags
from tuirunner.cli.parsing.arguments import Arguments
from tuirunner.keeper.job_cgroups import SUBGROUP
from tuirunner.model.settings import Settings

# Beyond the time that jobs and hooks are given, for the last results to be saved.
_MARGIN = 30
_SECRET = ("database_url", "notify")

_UNIT = """\
# Save this as ~/.config/systemd/user/tuirunner.service, then:
#   systemctl --user enable --now tuirunner
#   loginctl enable-linger    (so that it runs while you are logged out)
[Unit]
Description=tuirunner job runner

[Service]
Type=exec
ExecStart={start}
ExecReload={reload}
{environment}Restart=on-failure
RestartSec=1
# Exit status 2 is a bad setting, which no restart will mend.
RestartPreventExitStatus=2
# TERM goes to the runner alone, which drains. If it crashes, its jobs go on for the next to adopt.
KillMode=process
# A reload may wait for a migration.
TimeoutStartSec=infinity
TimeoutStopSec={stop_seconds}
# One job that runs out of memory must not take the others with it.
OOMPolicy=continue
# With systemd 254 or later, these give each job that names its memory a cgroup of its own.
Delegate=memory
DelegateSubgroup={subgroup}

[Install]
WantedBy=default.target
"""


def systemd_unit(args: Arguments, settings: Settings) -> str:
    # The unit must find the same store and settings as this command did, but a unit is no place
    # for a password.
    names = ["XDG_STATE_HOME", "XDG_CONFIG_HOME"]
    names += [f"TUIRUNNER_{name.upper()}" for name in Settings._fields if name not in _SECRET]
    variables = {name: os.environ[name] for name in names if os.environ.get(name)}
    variables["PATH"] = _search_path()
    if args.flag("home") or "TUIRUNNER_HOME" in variables:
        variables["TUIRUNNER_HOME"] = settings.home
    environment = [
        f"Environment={_quoted(f'{name}={value}')}\n" for name, value in variables.items()
    ]
    for setting in filter(lambda name: os.environ.get(f"TUIRUNNER_{name.upper()}"), _SECRET):
        secrets = os.path.join(settings.config_dir, f"{setting.removesuffix('_url')}.env")
        environment += [
            f"# Write TUIRUNNER_{setting.upper()}=... in this file, readable by you alone.\n",
            f"EnvironmentFile={secrets.replace('%', '%%')}\n",
        ]
    program = [sys.executable, "-P", "-m", "tuirunner"]
    name = [f"--runner={settings.runner_name}"] if settings.runner_name else []
    longest_drain = settings.grace + settings.kill_grace + settings.hook_timeout
    return _UNIT.format(
        start=_command([*program, "serve", *given_flags(args, "print-unit")]),
        reload=_command([*program, "restart", *name]),
        environment="".join(environment),
        subgroup=SUBGROUP,
        stop_seconds=math.ceil(longest_drain) + _MARGIN,
    )


def _command(words: list[str]) -> str:
    return " ".join(_quoted(word).replace("$", "$$") for word in words)


def _search_path() -> str:
    """The present PATH, on which hooks must also find `tuirunner`. systemd's own is minimal."""
    folder, program = os.path.split(os.path.abspath(sys.argv[0]))
    ours = folder if program == "tuirunner" else sysconfig.get_path("scripts")
    # A relative folder would mean something else in the service's working directory.
    folders = filter(os.path.isabs, [*os.get_exec_path(), ours])
    return os.pathsep.join(dict.fromkeys(folders))


def _quoted(word: str) -> str:
    """One word, by the rules of systemd.syntax(7), with no specifier left in it."""
    if re.fullmatch(r"[\w/.,:=@+-]+", word):
        return word
    escaped = re.sub(r'[\x00-\x1f"\\]', lambda found: f"\\x{ord(found[0]):02x}", word)
    return f'"{escaped.replace("%", "%%")}"'
