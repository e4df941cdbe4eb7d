import os
import subprocess

import pytest

from tuirunner.jobspec.crontab import read_crontab


@pytest.fixture
def read(write):
    return lambda text, **overrides: read_crontab(write(text, "crontab"), overrides)


def test_each_line_has_the_variables_set_above_it(read):
    (first, second), refused, notes = read(
        "\ufeff# a comment\r\n"
        "A = ' one '\r\n"
        "  30\t2 * * Mon-Fri   cd /srv && NICE=1 ./bin/backup.sh >/dev/null\r\n"
        "\r\n"
        'A="$two"\nSHELL=/bin/bash\nHOME=/srv\nCRON_TZ=Europe/Lisbon\nMAILTO=me\n'
        "@Daily echo a=b # for the shell",
        priority="low",
    )
    assert (first.cron, first.timezone) == ("30 2 * * Mon-Fri", None)
    assert (first.catch_up, first.overlap) == ("none", "queue")
    assert first.name.startswith("backup-")
    assert first.job.command == "cd /srv && NICE=1 ./bin/backup.sh >/dev/null"
    assert (first.job.env, first.job.cwd) == ((("A", " one "),), os.path.expanduser("~"))
    assert (second.cron, second.timezone) == ("@daily", "Europe/Lisbon")
    assert (second.job.shell, second.job.cwd, second.job.priority) == ("/bin/bash", "/srv", -10)
    assert dict(second.job.env)["A"] == "$two"
    assert not refused
    assert ["line 9: no mail" in note for note in notes] == [True]


@pytest.mark.parametrize(
    ("command", "output"),
    [
        (r"echo 100\% 'a\b'", None),
        ("cat%it's $HOME%50\\%", "it's $HOME\n50%\n"),
        ("cat; echo end # note%a%", "a\nend\n"),
    ],
)
def test_the_percent_rule(read, command, output):
    ((schedule,), _, _) = read(f"* * * * * {command}")
    if output is None:
        assert schedule.job.command == r"echo 100% 'a\b'"
    else:
        assert subprocess.check_output(schedule.job.argv(), text=True) == output


def test_each_line_that_cannot_be_taken_is_named_and_the_rest_are_kept(read):
    bad = {
        "@reboot start": "@reboot",
        "61 * * * * x": "bad minute",
        "*/100 * * * * x": "step",
        "* * * * *": "command: is empty",
        "hello there": "neither",
        "0 0 * * * root /bin/x": "names a user",
    }
    schedules, refused, _ = read("\n".join([*bad, "@hourly good"]))
    assert [schedule.job.command for schedule in schedules] == ["good"]
    for number, (cause, message) in enumerate(zip(bad.values(), refused, strict=True), 1):
        assert f"crontab, line {number}: " in message
        assert cause in message


def test_names_are_distinct_and_outlast_edits_to_other_lines(read):
    names = [schedule.name for schedule in read("@daily a\n@daily a\n@hourly a").schedules]
    assert len(set(names)) == 3
    assert read("# moved\n@hourly   a").schedules[0].name == names[2]
