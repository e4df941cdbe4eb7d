"""One crontab under Debian's cron and under tuirunner, in the same two minutes."""

import os
import pwd
import subprocess
import time
from datetime import datetime

import pytest

from tests.support import SOAK, until

pytestmark = [
    pytest.mark.skipif(not SOAK, reason="it waits for cron's minutes; `make soak` runs it"),
    pytest.mark.skipif(
        os.geteuid() != 0
        or not all(map(os.path.exists, ["/etc/debian_version", "/usr/sbin/cron"])),
        reason="it needs root, and Debian's package `cron`",
    ),
]

# In its own mount namespace, cron finds none of the host's crontabs and no variables from PAM. In
# its own process namespace, all that it starts ends with it.
ISOLATED = ["unshare", "--mount", "--propagation=private", "--pid", "--kill-child", "--mount-proc"]
START_CRON = """
set -e
for folder in /var/spool/cron /etc/cron.d /run; do mount -t tmpfs none $folder; done
for file in /etc/crontab /etc/environment /etc/default/locale; do
    [ ! -e $file ] || mount --bind /dev/null $file
done
mkdir -m 1730 /var/spool/cron/crontabs
crontab "$1"
umask 022
exec /usr/sbin/cron -f
"""

# Each line adds to a file of its own in $OUT. ONCE stands for the first of the two minutes.
CORPUS = r"""
# A comment, and then a line of spaces.

MAILTO=""
PLAIN=one two
  SPACED   =   three
SINGLE=' four'
DOUBLE="it's"
EMPTY=""
LITERAL=$HOME/~ # not a comment
LOGNAME=somebody-else
USER=named
ONCE env | grep -v -e ^TUIRUNNER_ -e ^OUT= | sort >> $OUT/variables
ONCE (pwd; umask; nice; id -un; echo $0; tty) >> $OUT/process
ONCE cat >> $OUT/no-input
ONCE echo "$TOKEN" >> $OUT/secret
ONCE echo a=b >> $OUT/comment # for the shell
ONCE printf '\%s|' 100\% 'a\b' 'c\\d' 'e\\\\f' 'g\\\%h' >> $OUT/backslashes
ONCE >> $OUT/last-space echo x\\
ONCE echo 'é 日本' >> $OUT/unicode
ONCE cat >> $OUT/input%it's $HOME%%50\% a\\b\\%c
ONCE cat >> $OUT/empty-input%
ONCE cat >> $OUT/one-line-end%%
ONCE cat >> $OUT/ended-input%a%
ONCE read line; echo "$line" >> $OUT/input-for-the-line; cat >> $OUT/input-for-the-line%a%b
ONCE echo reached >> $OUT/unescaped-percent; date +%F >> $OUT/never
ONCE (sleep 3; echo later >> $OUT/background) &
ONCE nohup sh -c 'sleep 3; echo later' >> $OUT/nohup 2>&1 &
ONCE echo once >> $OUT/failure; exit 3
ONCE echo twice >> $OUT/same-line
ONCE echo twice >> $OUT/same-line
	ONCE	echo tabs >> $OUT/tabs
* * * * * echo tick >> $OUT/each-minute
* * * * * flock -n $OUT/lock sh -c 'echo held >> $OUT/flock; sleep 64'
@reboot echo up >> $OUT/reboot
PLAIN=changed
ONCE echo $PLAIN >> $OUT/changed-variable
SHELL=/bin/bash
HOME=/usr
PATH=/usr/sbin:/usr/bin:/bin
ONCE [[ $BASH_VERSION ]] && echo $0 $SHELL $PWD ~ $PATH >> $OUT/bash
ONCE mapfile -t all; echo "${#all[@]}" >> $OUT/bash-input%a%b%c
"""


def timings(now):
    """Expressions that the minute meets, and ones that it just misses."""
    minute, hour, day, weekday = now.minute, now.hour, now.day, now.isoweekday()
    other_day, other_weekday = day % 28 + 1, weekday % 7 + 1
    return [
        *(f"{each} * * * *" for each in ("*/2", "1-59/2", "*/7", "0-29", "30-59", "0,1,2,58,59")),
        *(f"{minute} {each} * * *" for each in (hour, f"{hour:02}", (hour + 1) % 24, "*/2")),
        *(f"{minute} * * {each} *" for each in (now.month, f"{now:%b}", now.month % 12 + 1)),
        *(
            f"{minute} * * * {each}"
            for each in (0, 7, f"{now:%a}".upper(), "mon-fri", "6-7", "sat,sun", other_weekday)
        ),
        # With both kinds of day given either will do, unless one of them starts with a star.
        *(
            f"{minute} * {days} * {weekdays}"
            for days in (day, other_day, "*/2", "2-31/2")
            for weekdays in (weekday, other_weekday, "*/2")
        ),
        "@hourly",
        "@daily",
    ]


def test_a_crontab_does_what_it_does_under_cron(tmp_path, cli, serve, queue, monkeypatch):
    monkeypatch.delenv("TZ", raising=False)
    monkeypatch.setenv("HOME", pwd.getpwuid(0).pw_dir)
    monkeypatch.setenv("TOKEN", "of the login")
    time.tzset()
    # Both must be ready before any minute begins, or only one might run its lines for that one.
    until(lambda: 1 < time.time() % 60 < 40, timeout=60)
    first_minute = (time.time() // 60 + 1) * 60
    now = datetime.fromtimestamp(first_minute)
    lines = CORPUS.replace("ONCE", f"{now.minute} {now.hour} * * *") + "".join(
        f"{when} echo '{when}' >> $OUT/timing-{number}\n"
        for number, when in enumerate(timings(now))
    )
    folders = tmp_path / "cron", tmp_path / "ours"
    for folder in folders:
        folder.mkdir()
        folder.with_suffix(".tab").write_text(f"OUT={folder}\n{lines}", encoding="utf-8")

    imported = cli("schedule", "import", tmp_path / "ours.tab")
    assert imported.returncode == 0, imported.stderr
    serve(max_workers=8)
    start_cron = [*ISOLATED, "sh", "-c", START_CRON, "sh", tmp_path / "cron.tab"]
    with subprocess.Popen(start_cron, env={"PATH": os.environ["PATH"]}) as cron:
        try:
            until(lambda: all((folder / "reboot").exists() for folder in folders))
            assert time.time() < first_minute
            # Nothing signals that a line has not run. By now a backlog behind `flock` would show.
            time.sleep(first_minute + 80 - time.time())
        finally:
            cron.kill()

    under_cron, ours = (
        {file.name: file.read_text(encoding="utf-8") for file in folder.iterdir()}
        for folder in folders
    )
    assert ours == under_cron
    assert (ours["each-minute"], ours["flock"], ours["secret"]) == ("tick\n" * 2, "held\n", "\n")
    fired = sum(name.startswith("timing-") for name in ours)
    assert 0 < fired < len(timings(now))
    print(f"{len(queue.schedules())} lines wrote the same {len(ours)} files; {fired} timings fired")
