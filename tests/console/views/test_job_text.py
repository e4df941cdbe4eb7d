"""Whatever a job is called or writes, the console shows it as text."""

import os
import tracemalloc

from rich.cells import cell_len

from tests.support import finished
from tuirunner.store.query.logs import Log

ODD = "[/ [red] [INFO] :smile: 語語"


def test_markup_and_wide_characters_are_shown_as_typed_and_keep_the_columns(queue, serve, console):
    serve()
    ui = console((150, 36))
    queue.submit(f"echo 'said {ODD}'; exit 3", name=f"named {ODD}", project="[/p] 語")
    ui.row(f"1 named {ODD}: exit 3")  # the toast
    queue.submit(f": {ODD}", hold=True)
    queue.submit("true \x1b[2J\x07", hold=True)
    ui.see(f": {ODD}", r"true \x1b[2J\x07")
    ui.row("✗ failed ", "[/p] 語")
    rows = [(" NOTE", " NOTE"), ("✗ failed ", " exit 3 "), (f" : {ODD}", " held")]
    assert len({cell_len(ui.row(row).rpartition(note)[0]) for row, note in rows}) == 1

    ui.press("G")
    ui.see(f"│ said {ODD}")
    for keys, shown in [
        (["i"], f"echo 'said {ODD}'"),
        (["enter"], f"│ said {ODD}"),
        (["e"], f"named {ODD}"),
        (["escape", "7"], f"said {ODD}"),
        (["2"], "[/p] 語"),
    ]:
        ui.burst(*keys)
        ui.see(shown)
        assert all(line.isprintable() and cell_len(line) == 150 for line in ui.lines)


def test_a_character_split_across_writes_is_shown_whole(queue, serve, console, gate):
    serve()
    queue.submit(rf"printf 'bad\377 caf\303'; {gate.command}; printf '\251\n'")
    ui = console()
    ui.see("bad\ufffd caf\ufffd")
    gate.open()
    ui.see("bad\ufffd café")


def test_a_gigabyte_on_one_line_is_read_only_where_it_is_shown(queue, serve, console, monkeypatch):
    serve(max_log=2 * 10**9)
    finished(queue, queue.submit("seq 100000"))
    with open(queue.log(1).path(), "r+b") as log:
        log.seek(10**9, os.SEEK_END)  # a hole, which takes no room on the disk
        log.write(b"x" * 10**6 + b"\nthe end\n")
    asked, read = [], Log.read
    monkeypatch.setattr(Log, "read", lambda log, at, n: asked.append(n) or read(log, at, n))
    ui = console((80, 24))
    ui.see("the end")
    tracemalloc.start()
    try:
        ui.press("enter")
        ui.see("the end", "1 GB")
        ui.burst("w", "pageup", "g")
        ui.see("\n 1 ")
        assert tracemalloc.get_traced_memory()[1] < 20 * 10**6
    finally:
        tracemalloc.stop()
    assert 0 < sum(asked) < 20 * 10**6


def test_a_flood_of_output_holds_up_no_key_and_no_other_job(queue, serve, console):
    serve(max_log=10**6)
    queue.submit("exec yes flood")
    ui = console()
    ui.see("│ flood")
    ui.type("secho other", "enter")
    ui.row("echo other", "succeeded")
    assert queue.job(1).state == "running"
