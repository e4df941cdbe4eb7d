import os

import pytest

from tuirunner.jobspec.schedule_files import read_schedule_file
from tuirunner.jobspec.shell_programs import gives_up_when_locked, readable_name


@pytest.fixture
def read(write):
    def read(text, **overrides):
        found = read_schedule_file(write(text, "crontab"), crontab_fields=overrides)
        return found.schedules.specs, found.refused, found.notes

    return read


def test_each_line_has_the_variables_set_above_it(read):
    (first, second), refused, notes = read(
        "\ufeff# a comment\r\n"
        "A = ' one '\r\n"
        "  30\t2 * * Mon-Fri   cd /srv && NICE=1 ./bin/backup.sh >/dev/null \r\n"
        "\r\n"
        'A="$two"\nSHELL=/bin/bash\nHOME=/srv\nCRON_TZ=Europe/Lisbon\nMAILTO=me\n'
        "@Daily -n echo a=b # for the shell",
        priority="low",
    )
    assert (first.name, first.cron, first.timezone) == ("backup", "30 2 * * Mon-Fri", None)
    assert (first.catch_up, first.overlap) == ("none", "queue")
    assert (first.job.inherit_env, first.job.background) == (False, "leave")
    assert first.job.command == "cd /srv && NICE=1 ./bin/backup.sh >/dev/null"
    assert (first.job.env, first.job.cwd) == ((("A", " one "),), os.path.expanduser("~"))
    assert (second.cron, second.timezone) == ("@daily", "Europe/Lisbon")
    assert (second.job.shell, second.job.cwd, second.job.priority) == ("/bin/bash", "/srv", -10)
    assert (second.job.command, dict(second.job.env)["A"]) == ("echo a=b # for the shell", "$two")
    assert not refused
    of_the_zone, of_the_mail = notes
    assert all(words in of_the_zone for words in ("line 8: ", "Debian", "cronie"))
    assert all(words in of_the_mail for words in ("line 9: ", "`notify`"))


@pytest.mark.parametrize(
    ("written", "command", "typed_in"),
    [
        (r"echo 100\% 'a\b'", r"echo 100% 'a\b'", None),
        ("cat%it's $HOME%50\\%", "cat", b"it's $HOME\n50%\n"),
        ("cat # note%a %", "cat # note", b"a \n"),
        (r"cat%a\\b\\%", "cat", b"a\\\\b\\%\n"),
        ("cat%", "cat", None),
        ("cat%%", "cat", b"\n"),
    ],
)
def test_the_percent_rule(read, written, command, typed_in):
    ((schedule,), _, notes) = read(f"* * * * * {written}")
    job = schedule.job
    assert (job.command, job.stdin and job.stdin.data, notes) == (command, typed_in, [])


@pytest.mark.parametrize(("on_debian", "command"), [(True, r"echo a\b"), (False, r"echo a\\b")])
def test_two_backslashes_are_read_as_by_this_machines_cron(read, monkeypatch, on_debian, command):
    exists = os.path.exists
    monkeypatch.setattr(os.path, "exists", lambda at: on_debian if "debian" in at else exists(at))
    (schedule,), _, (note,) = read(r"@daily echo a\\b")
    assert schedule.job.command == command
    assert all(words in note for words in ("line 1: ", "Debian", "cronie"))


def test_a_range_that_debians_cron_never_fires_is_pointed_out(read):
    schedules, _, (note,) = read("0 0 * * 6-7 a\n0 0 * * sat-sun b")
    assert (len(schedules), "line 2: sat-sun" in note) == (2, True)


def test_each_line_that_cannot_be_taken_is_named_and_the_rest_are_kept(read):
    bad = {
        "61 * * * * x": "bad minute",
        "*/100 * * * * x": "step",
        "* * * * *": "command: is empty",
        "hello there": "neither",
        "*/2 * * * * * * echo hi": "seconds",
        "0 0 3 * * ? echo hi": "seconds",
        "0 0 12 * * MON-FRI echo hi": "seconds",
        "0 0 * * * root /bin/x": "names a user, 'root'",
        "0 1 * * * nobody ./x": "names a user, 'nobody'",
        "@daily\tuser-of-elsewhere\tcd /srv && ./x": "names a user, 'user-of-elsewhere'",
    }
    good = ["sync", "sync true", "7z a b", "exec /bin/true", "nobody -v", "not-installed /etc"]
    schedules, refused, _ = read("\n".join([*bad, *(f"0 * * * * {each}" for each in good)]))
    assert [schedule.job.command for schedule in schedules] == good
    for number, (cause, message) in enumerate(zip(bad.values(), refused, strict=True), 1):
        assert f"crontab, line {number}: " in message
        assert cause in message


@pytest.mark.parametrize(
    ("line", "name", "skips"),
    [
        ("/usr/bin/certbot renew --quiet", "certbot-renew", False),
        ("test -x /bin/x && nice -n 19 ionice -c3 timeout 2h ~/sync.py > log 2>&1", "sync", False),
        ("cd /srv; .venv/bin/python3.12 manage.py clearsessions", "manage-clearsessions", False),
        ("flock /tmp/lock sort -n a.txt", "sort", False),
        ("/usr/bin/flock -n /tmp/lock -c 'cd /srv && git pull'", "git-pull", True),
        ("cd /srv && flock -E 0 -xn lock ./report", "report", True),
        ("flock --nonblock /tmp/lock ./report", "report", True),
        ("run-one ./report", "report", True),
        ("sleep 5", "sleep", False),
        ("> log", "cron", False),
    ],
)
def test_a_line_is_named_for_its_program_and_skips_if_it_locks(line, name, skips):
    assert (readable_name(line), gives_up_when_locked(line)) == (name, skips)
