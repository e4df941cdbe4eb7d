"""What jobs and hooks are started with: variables, umask, nice value and limits."""

import math
import os
from collections.abc import Mapping, Sequence
from resource import RLIM_INFINITY

from tuirunner.keeper.spawning import Adjustments
from tuirunner.model import variables
from tuirunner.model.inheritance import Inheritance, ProcessAttributes, from_locale
from tuirunner.model.settings import Settings
from tuirunner.model.spec import JobSpec
from tuirunner.store.jobs import environments, submitter

_KEPT = 32
_HOME, _DATABASE_URL = "TUIRUNNER_HOME", "TUIRUNNER_DATABASE_URL"
_CHOOSE_THE_HOME = (_HOME, "XDG_STATE_HOME", "HOME")


class Environment:
    """It is compared by identity, which is how a keeper's link knows that it has sent it."""

    def __init__(self, variables: Mapping[str, str], cwd: str, adjustments: Adjustments) -> None:
        self._values = variables, cwd, adjustments

    def as_values(self) -> tuple[object, ...]:
        return self._values


class Environments:
    """Each is prepared once for all the jobs that share it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._own = variables.runners(environments.as_stored(submitter.variables()))
        self._database_url = _url_to_pass_on(settings)
        # The inheritance is kept so that its `id` is not reused.
        self._known: dict[object, tuple[Inheritance, Environment]] = {}

    def forget(self) -> None:
        """For when the runner's own limits have changed, from which a job's are worked out."""
        self._known.clear()

    def of_hooks(self) -> Environment:
        folder = self._settings.config_dir if os.path.isdir(self._settings.config_dir) else "/"
        return Environment(self._leading_here(self._own), from_locale(folder), Adjustments())

    def of_job(self, spec: JobSpec, inheritance: Inheritance, cards: Sequence[str]) -> Environment:
        crons_shell = None if spec.inherit_env else spec.shell
        grant = math.ceil(spec.cpus or 0), None if spec.gpus is None else cards
        key = (id(inheritance), named := spec.variables(), spec.cwd, spec.tty, crons_shell, grant)
        if (known := self._known.get(key)) is None:
            if len(self._known) >= _KEPT:
                self._known.clear()
            inherited = self._own if inheritance.variables is None else inheritance.variables
            if crons_shell:
                inherited = variables.as_from_cron(crons_shell)
            terminal = {"TERM": "xterm-256color"} if spec.tty else {}
            merged = {**self._leading_here(inherited), **terminal, **dict(named)}
            adjustments = _adjustments(inheritance.attributes)._replace(terminal=spec.tty)
            merged = variables.submitters(merged) | variables.granted(*grant, dict(named))
            environment = Environment(merged, spec.cwd, adjustments)
            known = self._known[key] = (inheritance, environment)
        return known[1]

    def _leading_here(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """With what a `tuirunner` among the job's commands needs to use this store."""
        settings, found = self._settings, dict(inherited)
        # The default home is not named, because a named home has its own configuration too.
        is_default = settings.home != settings.config_dir
        if not is_default or any(found.get(key) != self._own.get(key) for key in _CHOOSE_THE_HOME):
            found[_HOME] = from_locale(settings.home)
        if self._database_url is not None:
            found[_DATABASE_URL] = self._database_url
        elif _DATABASE_URL in found:
            found[_DATABASE_URL] = ""
        return found


def _url_to_pass_on(settings: Settings) -> str | None:
    """Without its password. None if a child will find the right one in `config.toml`."""
    if "database_url" not in settings.forced:
        return None
    if settings.database_url is None:
        return ""
    from psycopg.conninfo import conninfo_to_dict, make_conninfo

    parts = conninfo_to_dict(settings.database_url)
    public = {key: str(value) for key, value in parts.items() if not _is_secret(key)}
    return make_conninfo(**public) or "postgresql://"


def _is_secret(key: str) -> bool:
    return key.endswith(("password", "secret")) or key.startswith("scram_")


def _adjustments(wanted: ProcessAttributes | None) -> Adjustments:
    """The submitter's attributes, within the runner's own nice value and hard limits."""
    if wanted is None:
        return Adjustments()
    own = submitter.attributes()
    limits = []
    for name, (soft, hard) in own.limits.items():
        wanted_soft, wanted_hard = wanted.limits.get(name, (soft, hard))
        if (limit := (_lower(wanted_soft, hard), _lower(wanted_hard, hard))) != (soft, hard):
            limits.append((submitter.LIMITS[name], limit))
    return Adjustments(
        wanted.umask if wanted.umask != own.umask else None,
        wanted.nice if wanted.nice > own.nice else None,
        tuple(limits),
    )


def _lower(*limits: int) -> int:
    return min((limit for limit in limits if limit != RLIM_INFINITY), default=RLIM_INFINITY)
