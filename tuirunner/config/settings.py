"""Settings from flags, `TUIRUNNER_*` variables and `config.toml`, in that order of strength."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from tuirunner.jobspec import amounts, values
from tuirunner.jobspec.faults import Faults, FieldError, key_name, nearest, suggestion
from tuirunner.jobspec.files import file_name, read_toml
from tuirunner.model.errors import BadInput
from tuirunner.model.settings import Settings
from tuirunner.model.units import parse_duration, parse_integer, parse_size, shown

PREFIX = "TUIRUNNER_"
MAX_LIMIT = 1_000_000
MAX_NAMED_LIMITS = 100_000
MAX_ADDRESSES = 20
MIN_LOG = 1000  # bytes

_TABLES = ("project_limits", "key_limits", "total_resources")


class Setting(NamedTuple):
    name: str
    default: str  # in words
    help: str
    parser: Callable[[object], Any]


def parse_limit(value: object) -> int:
    """How many jobs may run at once. This is the whole rule, by every way in: a limit above
    `max_workers` does no harm, and begins to hold when there are more workers."""
    return parse_integer(value, 1, MAX_LIMIT)


def _limits(value: object) -> dict[str, int]:
    return values.numbers_by_name(value, "NAME=LIMIT", MAX_NAMED_LIMITS, values.label, parse_limit)


def _max_log(value: object) -> int:
    if (size := parse_size(value)) < MIN_LOG:
        raise BadInput(f"{shown(value)} is less than the least allowed, {MIN_LOG:,} bytes")
    return size


def _hook(value: object) -> str | None:
    if not isinstance(value, str):
        raise BadInput(f"expected a line for the shell, not {shown(value)}")
    return values.word(value).strip() or None


def _database_url(value: object) -> str | None:
    """No message may quote it: it can hold a password."""
    if isinstance(value, str) and len(value) <= values.MAX_NAME and value.strip().isprintable():
        text = value.strip()
        scheme, _, rest = text.partition("://")
        if scheme.lower() in ("postgres", "postgresql"):
            return f"{scheme.lower()}://{rest}"
        if not text or "=" in scheme:
            return text or None
    raise BadInput("is not a PostgreSQL address such as postgresql://user@host/database")


def _addresses(value: object) -> tuple[str, ...]:
    """No message may quote one: they hold passwords and tokens. One text may have several, but a
    comma or a space parts them only before a scheme, since an address can have those too."""
    scheme, found = r"[A-Za-z][A-Za-z0-9]{0,19}://", list[str]()
    for item in values.items(value, MAX_ADDRESSES):
        if not isinstance(item, str) or len(item) > values.MAX_NAME:
            raise BadInput(f"expected texts of up to {values.MAX_NAME:,} characters")
        parts = re.split(rf"(?<![\s,])[\s,]+(?={scheme})", item.strip())
        found += filter(None, parts)
    for number, address in enumerate(values.items(found, MAX_ADDRESSES), 1):
        if not (re.match(scheme, str(address)) and str(address).isprintable()):
            raise BadInput(f"address {number} is not an Apprise URL, such as ntfys://HOST/TOPIC")
    return tuple(dict.fromkeys(found))


# fmt: off
SETTINGS: tuple[Setting, ...] = (
    Setting("max_workers", "the CPU count, at least 4",
            "How many jobs a runner runs at once", parse_limit),
    Setting("max_per_project", "max_workers",
            "How many of them may belong to one project", parse_limit),
    Setting("project_limits", "none",
            "Limits for named projects, in place of max_per_project", _limits),
    Setting("key_limits", "1 for every key",
            "How many jobs with each key may run at once", _limits),
    Setting("grace", "30s",
            "How long running jobs have to finish after SIGINT or SIGTERM", parse_duration),
    Setting("kill_grace", "5s",
            "How long a job that is being stopped has between TERM and KILL", parse_duration),
    Setting("timeout", "none",
            "The timeout of jobs that have none of their own", values.time_limit),
    Setting("fair_share", "10",
            "One start in this many goes to passed-over work; 0 is strict priority",
            lambda value: parse_integer(value, 0, MAX_LIMIT)),
    Setting("max_queued", "50,000,000",
            "How many jobs may wait before submitters are made to wait for room",
            lambda value: parse_integer(value, 1, 10**12)),
    Setting("max_log", "1GB",
            "Output kept for an attempt; past it the middle is cut out", _max_log),
    Setting("keep", "30d",
            "How long finished jobs and their logs are kept; dead letters stay", parse_duration),
    Setting("on_finish", "none", "A shell line run when a job has ended", _hook),
    Setting("on_idle", "none", "A shell line run when no work is left", _hook),
    Setting("on_alert", "none", "A shell line run for each alert", _hook),
    Setting("notify", "none", "Apprise addresses that each alert is sent to", _addresses),
    Setting("hook_timeout", "1m",
            "How long a hook, or a message to an address, may take", values.positive_duration),
    Setting("bell", "false",
            "Ring the console's bell on a failure and when no work is left", values.truth),
    Setting("database_url", "none: SQLite",
            "The PostgreSQL database that several machines share", _database_url),
    Setting("lease", "2m",
            "How long a silent runner on PostgreSQL keeps its jobs", values.positive_duration),
    Setting("runner_name", "made from the host's name", "This runner's name", values.label),
    Setting("labels", "none", "What this runner offers to jobs' runs_on", values.labels),
    Setting("projects", "all", "The only projects that this runner serves", values.labels),
    Setting("total_cpus", "those it may use", "The CPUs that a runner has", amounts.positive),
    Setting("total_memory", "all it may use", "The memory that a runner has", amounts.memory),
    Setting("gpu_devices", "the NVIDIA cards it sees",
            "A runner's GPUs, by number or UUID, or none", amounts.gpu_devices),
    Setting("total_resources", "none",
            "How much a runner has of other things that jobs need", amounts.total_resources),
    Setting("min_free_memory", "5%",
            "While less is available and a job runs, no more start; 0 is off", amounts.share),
    Setting("avoid_busy_gpus", "true",
            "Hand out no card that another program computes on", values.truth),
)
# fmt: on
_BY_NAME = {setting.name: setting for setting in SETTINGS}


class _Given(NamedTuple):
    source: str  # "file", "variable" or "flag"
    place: str  # as a message names it
    name: str
    value: Any


def load_settings(
    flags: Mapping[str, object] | None = None, environ: Mapping[str, str] | None = None
) -> Settings:
    """`flags` may hold `home` and any setting, as text or as a value; None is "not given"."""
    environ = os.environ if environ is None else environ
    flags = {name: value for name, value in (flags or {}).items() if value is not None}
    home, config_dir = _folders(flags.pop("home", None), environ)
    path = os.path.join(config_dir, "config.toml")
    faults = Faults()
    given = []
    for entry in (
        *_from_file(path, faults),
        *_from_variables(environ, faults),
        *_from_flags(flags),
    ):
        try:
            given.append(entry._replace(value=_parse(entry)))
        except BadInput as error:
            faults.add(entry.place, error)
    faults.raise_any()

    chosen: dict[str, Any] = {}
    for _, _, name, value in given:
        chosen[name] = chosen.get(name, {}) | value if name in _TABLES else value
    configured = frozenset(entry.name for entry in given if entry.source == "file")
    return Settings(
        home,
        config_dir,
        forced=frozenset(entry.name for entry in given if entry.source != "file"),
        configured=configured,
        configured_at=os.stat(path).st_mtime if os.path.exists(path) else 0.0,
        **chosen,
    )


def _folders(flag: object, environ: Mapping[str, str]) -> tuple[str, str]:
    """Where the store and the configuration are."""
    if flag == "":
        raise BadInput("--home: is empty")
    if home := flag or environ.get(f"{PREFIX}HOME"):
        folder = os.path.abspath(os.path.expanduser(values.word(home)))
        return folder, folder
    user = environ.get("HOME") or os.path.expanduser("~")

    def folder_for(variable: str, usual: str) -> str:
        base = environ.get(variable, "")
        # The XDG specification says to ignore a relative path.
        if not os.path.isabs(base):
            on_mac = sys.platform == "darwin"
            base = os.path.join(user, "Library/Application Support" if on_mac else usual)
        return os.path.abspath(os.path.join(base, "tuirunner"))

    return folder_for("XDG_STATE_HOME", ".local/state"), folder_for("XDG_CONFIG_HOME", ".config")


def _from_file(path: str, faults: Faults) -> Iterator[_Given]:
    if not os.path.lexists(path):
        return
    seen = set()
    for key, value in read_toml(path).items():
        if (name := key_name(key)) not in _BY_NAME:
            faults.add(file_name(path), FieldError(key, f"unknown key{suggestion(name, _BY_NAME)}"))
        elif name in seen:
            faults.add(file_name(path), f"{name}: is given twice")
        else:
            seen.add(name)
            yield _Given("file", f"{file_name(path)}: {name}", name, value)


def _from_variables(environ: Mapping[str, str], faults: Faults) -> Iterator[_Given]:
    for variable in environ:
        if not variable.startswith(PREFIX):
            continue
        name = variable.removeprefix(PREFIX).lower()
        if name in _BY_NAME:
            yield _Given("variable", variable, name, environ[variable])
        # Jobs and hooks are given variables with this prefix too, so only a slip in the name of a
        # limit is taken for a fault.
        elif ("max" in name or "limit" in name) and (near := nearest(name, _BY_NAME, cutoff=0.85)):
            faults.add(shown(variable), f"unknown setting; did you mean {PREFIX}{near.upper()}?")


def _from_flags(flags: Mapping[str, object]) -> Iterator[_Given]:
    for name, value in flags.items():
        if name not in _BY_NAME:
            raise FieldError(name, f"unknown setting{suggestion(name, _BY_NAME)}")
        yield _Given("flag", "--" + name.replace("_", "-"), name, value)


def _parse(entry: _Given) -> Any:
    value, parser = entry.value, _BY_NAME[entry.name].parser
    if (
        entry.source == "flag"
        and isinstance(value, list)
        and parser
        not in (_addresses, _limits, values.labels, amounts.gpu_devices, amounts.total_resources)
    ):
        if len(value) != 1:
            raise BadInput("is given twice")
        value = value[0]
    return parser(value)
