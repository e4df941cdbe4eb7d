"""The full-screen log."""

import os
import time
from contextlib import nullcontext

import pytest


@pytest.fixture
def log_of(queue, serve, console):
    serve()

    def open_log(command, **fields):
        queue.wait(queue.submit(command, **fields))
        ui = console((80, 24))
        ui.press("enter")
        return ui

    return open_log


def body(ui):
    return [line.strip(" ┃") for line in ui.lines[3:-1]]


def test_it_opens_at_the_end_and_scrolls(log_of):
    ui = log_of("seq 100000")
    assert body(ui) == [str(n) for n in range(99981, 100001)]
    for keys, first in [("k", 99980), (["pageup"], 99962), ("g", 1), ("jj", 3), ("Gj", 99981)]:
        ui.burst(*keys)
        assert body(ui)[0] == str(first)
    ui.press("escape")
    ui.see("BLOCKED")


def test_it_follows_until_the_person_scrolls(queue, serve, console, tmp_path):
    serve()
    os.mkfifo(tmp_path / "more")
    queue.submit(["cat", str(tmp_path / "more")])
    ui = console((80, 24))
    with open(tmp_path / "more", "w", buffering=1) as more:
        ui.press("enter")
        more.write("old\n" * 50 + "first\n")
        ui.see("first", "following")
        ui.press("k")
        more.write("second\n")
        ui.see("213 B")
        assert "second" not in ui.screen
        ui.press("f")
        ui.see("second", "following")


def test_a_reader_keeps_their_place_when_max_log_cuts_the_middle(queue, serve, console, tmp_path):
    serve(max_log=1_000_000)
    os.mkfifo(tmp_path / "more")
    queue.submit(["cat", str(tmp_path / "more")])
    ui = console((80, 24))
    with open(tmp_path / "more", "w") as more:
        ui.press("enter")
        print(*(f"{n:099}" for n in range(9990)), sep="\n", file=more, flush=True)
        ui.see("999 kB")
        ui.press("k", "right", "right")
        before = body(ui)
        print(*(f"{n:099}" for n in range(200)), sep="\n", file=more, flush=True)
        ui.until(lambda: queue.log(1).cut().shift)
        ui.miss("999 kB")
        assert body(ui) == before
        assert before[-1].endswith("9988")


def test_long_lines_wrap_or_scroll_sideways(log_of):
    ui = log_of("printf 'start%090dend\\n' 0")
    assert "0end" not in ui.screen
    ui.press("right")
    assert body(ui)[0].endswith("0end")
    ui.press("left")
    assert body(ui)[0].startswith("start")
    ui.press("w")
    assert "".join(body(ui)) == f"start{0:090}end"


def test_search_goes_from_match_to_match_and_round(log_of):
    ui = log_of("seq 300000 | sed 's/^\\(100\\|150000\\|299000\\)$/Needle &/'")
    ui.type("/needle", "enter")
    assert body(ui)[3] == "Needle 299000"
    for key, number in [("N", 150000), ("N", 100), ("n", 150000), ("n", 299000), ("n", 100)]:
        ui.press(key)
        assert body(ui)[3] == f"Needle {number}"
    ui.type("/hay", "enter")
    ui.see("Not found: hay")


def test_each_attempt_has_its_log(log_of):
    ui = log_of("echo try $TUIRUNNER_ATTEMPT; exit 1", retries=1, backoff=0)
    ui.see("try 2", "attempt 2 of 2")
    ui.press("[")
    ui.see("try 1", "attempt 1 of 2")
    ui.press("[")
    ui.see("no earlier attempt")
    ui.press("]")
    ui.see("try 2")


def test_saving_writes_the_exact_bytes_and_never_over_a_file(log_of, tmp_path):
    ui = log_of(r"printf '\033[31mred\377\n'")
    path = tmp_path / "out.log"
    ui.burst("W", "ctrl+u", *str(path), "enter")
    ui.see("Saved")
    assert path.read_bytes() == b"\x1b[31mred\xff\n"
    path.write_text("mine")
    ui.burst("W", "ctrl+u", *str(path), "enter")
    ui.see("exists")
    assert path.read_text() == "mine"
    ui.press("Y")
    assert ui.app.clipboard == "red\ufffd"


def test_the_pager_gets_the_log(log_of, tmp_path, monkeypatch):
    ui = log_of("echo paged")
    monkeypatch.setattr(ui.app, "suspend", nullcontext)  # there is no terminal to give up
    monkeypatch.setenv("PAGER", "no-such-pager")
    ui.press("v")
    ui.see("no program no-such-pager")
    monkeypatch.setenv("PAGER", f"sh -c 'cat \"$0\" > {tmp_path}/seen'")
    ui.press("v")
    assert (tmp_path / "seen").read_text() == "paged\n"


def test_a_log_that_was_deleted_is_said_to_be_gone(queue, log_of):
    ui = log_of("seq 100000")  # too much to be kept with the result
    os.unlink(queue.log(1).path())
    ui.burst("escape")
    ui.see("Output", "The log is gone: ")
    ui.burst("enter")
    ui.see("/ search", "The log is gone: ", "emptied")


def test_errors_can_be_shown_alone_searched_and_saved(log_of, tmp_path):
    ui = log_of("seq 5000; seq 9001 9003 >&2; seq 5000")
    ui.press("E")
    ui.see("errors only")
    assert [line for line in body(ui) if line] == ["9001", "9002", "9003"]
    ui.press("/", *"4999", "enter")
    ui.see("Not found: 4999")
    ui.press("W", "ctrl+u", *str(tmp_path / "errors"), "enter")
    ui.see("Saved")
    assert (tmp_path / "errors").read_text() == "9001\n9002\n9003\n"
    ui.press("E")
    ui.see("5000")


def test_each_line_can_be_shown_after_its_time(log_of, queue):
    ui = log_of("printf 'short\\n%090d\\n' 0")
    ui.press("t", "w")
    [run] = queue.log(1).runs(0, 1)
    stamp = time.strftime("%b %d %H:%M:%S", time.localtime(run.time))
    assert body(ui)[:3] == [f"{stamp} short", f"{stamp} {0:062}", f"{0:028}"]


def test_keys_that_do_not_apply_to_the_job_say_why(log_of):
    ui = log_of("echo hello", tty=True)
    ui.press("E")
    ui.see("only one stream")
    ui.press("A")
    ui.see("Job 1 is not interactive")
