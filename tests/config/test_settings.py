import os
import sys

import pytest

from tuirunner.config.settings import SETTINGS, load_settings
from tuirunner.model.errors import BadInput
from tuirunner.model.settings import Settings
from tuirunner.model.variables import JOB_VARIABLES


@pytest.fixture
def load(tmp_path, write):
    def load(config=None, flags=None, **variables):
        if config is not None:
            write(config, "config.toml")
        environ = {f"TUIRUNNER_{name}": value for name, value in variables.items()}
        return load_settings(flags, {"TUIRUNNER_HOME": str(tmp_path), **environ})

    return load


def test_with_nothing_given_the_defaults_hold(load, tmp_path):
    assert load() == Settings(str(tmp_path), str(tmp_path))


def test_every_setting_can_be_given():
    derived = {"home", "config_dir", "forced", "configured", "configured_at"}
    assert {setting.name for setting in SETTINGS} == set(Settings._fields) - derived


def test_a_flag_beats_a_variable_which_beats_the_file(load, tmp_path):
    settings = load(
        "grace = 1\nkill_grace = 1\nkeep = 1\nproject_limits = { a = 1, b = 1, c = 1 }",
        {"grace": "3s", "keep": None, "project_limits": ["a=3"]},
        GRACE="2",
        KILL_GRACE="2",
        PROJECT_LIMITS="a=2, b=2",
    )
    assert (settings.grace, settings.kill_grace, settings.keep) == (3, 2, 1)
    assert settings.project_limits == {"a": 3, "b": 2, "c": 1}
    assert settings.forced == {"grace", "kill_grace", "project_limits"}
    assert settings.configured == {"grace", "kill_grace", "keep", "project_limits"}
    assert settings.configured_at == os.stat(tmp_path / "config.toml").st_mtime


def test_a_variable_can_turn_off_what_the_file_set(load):
    config = 'timeout = "1h"\non_idle = "x"\ndatabase_url = "postgresql:///x"'
    settings = load(config, TIMEOUT="none", ON_IDLE="", DATABASE_URL="")
    assert (settings.timeout, settings.on_idle, settings.database_url) == (None, None, None)


@pytest.mark.parametrize(
    ("platform", "environ", "state", "config"),
    [
        ("linux", {}, "/u/.local/state", "/u/.config"),
        ("linux", {"XDG_STATE_HOME": "/s", "XDG_CONFIG_HOME": "relative"}, "/s", "/u/.config"),
        ("darwin", {"XDG_CONFIG_HOME": "/c"}, "/u/Library/Application Support", "/c"),
    ],
)
def test_the_platforms_folders(monkeypatch, platform, environ, state, config):
    monkeypatch.setattr(sys, "platform", platform)
    settings = load_settings(environ={"HOME": "/u", "TUIRUNNER_HOME": "", **environ})
    assert (settings.home, settings.config_dir) == (f"{state}/tuirunner", f"{config}/tuirunner")


def test_the_home_flag_wins_and_is_made_absolute(load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load(flags={"home": "other"}).home == str(tmp_path / "other")


@pytest.mark.parametrize("bad", ["0", "-1", "many", "", "1.5", "1000001"])
def test_a_bad_limit_is_named_wherever_it_is(load, bad):
    with pytest.raises(BadInput, match=r"^--max-workers: .* 1 to 1,000,000"):
        load(flags={"max_workers": bad})
    with pytest.raises(BadInput, match=r"^TUIRUNNER_KEY_LIMITS: 'gpu': .* 1 to 1,000,000"):
        load(KEY_LIMITS=f"gpu={bad}")
    with pytest.raises(BadInput, match=r"config\.toml: max_per_project: .* 1 to 1,000,000"):
        load(f'max_per_project = "{bad}"')


@pytest.mark.parametrize(
    ("config", "flags", "cause"),
    [
        ("", {"project_limits": "a=1,a=2"}, "--project-limits: 'a': is given twice"),
        ("", {"project_limits": ["a=1", "a=1"]}, "'a': is given twice"),
        ("", {"project_limits": ""}, "NAME=LIMIT"),
        ("", {"project_limits": "=1"}, "is empty"),
        ("", {"max_workers": ["1", "2"]}, "--max-workers: is given twice"),
        ("[project_limits]\na = 1\na = 2", {}, "line 3: a: given twice"),
        ("max_workers = 1\nMax-Workers = 2", {}, "max_workers: is given twice"),
        ("max_workers = true", {}, "true is not a whole number"),
        ("max_worker = 3", {}, "max_worker: unknown key; did you mean 'max_workers'"),
        ("\n\ngrace = 30s", {}, r"config\.toml, line 3: grace: not valid TOML.*needs quotes"),
        ("grace = “30s”", {}, "curly quotes"),
        ("[project_limits]\nexample.com = 1", {}, "a name with a dot in it needs quotes"),
        ("grace = 1".encode("utf-16"), {}, "save it as UTF-8"),
    ],
)
def test_faults_name_their_cause(load, config, flags, cause):
    with pytest.raises(BadInput, match=cause):
        load(config, flags)


def test_all_faults_are_reported_together(load):
    with pytest.raises(BadInput) as raised:
        load('grace = "x"\nkep = 1', {"max_workers": 0}, MAX_WORKER="2")
    assert len(raised.value.faults) == 4


@pytest.mark.parametrize(
    ("config", "flags"),
    [
        ("max_workers = 2\nmax_per_project = 3", {}),
        ("max_workers = 2\nkey_limits = { gpu = 3 }", {}),
        ("max_workers = 2", {"project_limits": "a=3"}),
        ("max_workers = 8", {"max_workers": 2, "project_limits": "a=3"}),
        ("project_limits = { a = 100_000 }", {}),
    ],
)
def test_a_limit_may_be_above_max_workers(load, config, flags):
    settings = load(config, flags)
    limits = [*settings.project_limits.values(), *settings.key_limits.values()]
    assert max(limits or [settings.max_per_project]) > settings.max_workers


@pytest.mark.parametrize(
    "config",
    [
        'database_url = "mysql://me:hunter2@host/db"',
        'database_url = "postgresql://me:hunter2@host/db',
        "database_url = postgresql://me:hunter2@host/db",
        'database_url = ["postgresql://me:hunter2@host/db"]',
        'databse_url = "postgresql://me:hunter2@host/db"',
        'database_url = "postgresql://me:hunter2\\n@host/db"',
    ],
)
def test_no_message_holds_the_password(load, config):
    with pytest.raises(BadInput, match="database_url") as raised:
        load(config)
    assert "hunter2" not in str(raised.value)


def test_the_variables_of_jobs_and_hooks_are_not_settings(load):
    names = [name.removeprefix("TUIRUNNER_") for name in JOB_VARIABLES]
    assert load(**dict.fromkeys(names, "x")) == load()


def test_a_file_as_windows_saves_it_means_the_same(load):
    clean = load('max_workers = 3\nlabels = ["gpu"]\nbell = true\n')
    saved = load('\ufeffMax_Workers = "3"\r\n\r\nlabels = "gpu"\r\nbell = "Yes"')
    assert saved._replace(configured_at=0) == clean._replace(configured_at=0)
