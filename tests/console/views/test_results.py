"""A group's results as a table and a plot, and a pipeline as a graph."""

from tuirunner.console.data import results
from tuirunner.console.lines import Span, text_of
from tuirunner.console.plot import Point, scatter

REPORT = """a={lr} b={seed}; echo '{"note": "[b]ok", "loss":' $(((a - 4) * (a - 4) + b)) '}'"""


def ids(ui):
    return [run.id for run in ui.app.main.view.table.items]


def test_results_fill_in_sort_and_are_plotted_and_keys_act_on_the_run(queue, serve, console):
    matrix = {"lr": ["2", "10", "4"], "seed": ["0", "1"]}
    queue.submit_many([{"command": REPORT, "matrix": matrix, "group": "g"}])
    queue.hold(6)
    ui = console((80, 24))
    ui.press("C")
    ui.see("Results · @g", "0 of 6 ended", "No results yet")
    serve()
    ui.see("5 of 6 ended", "[b]ok", "loss by lr", "seed  ● 0  ■ 1")
    ui.until(lambda: ui.lines[-2].split() == ["2", "4", "10"])
    ui.press("o")
    assert (ids(ui), ui.job) == ([5, 1, 2, 3, 4, 6], 5)
    ui.see("loss ↑")
    ui.burst("G", "h")
    ui.until(lambda: ids(ui) == [5, 6, 1, 2, 3, 4])
    assert ui.job == 6
    ui.burst("o", "X", "enter")
    ui.see('"loss": 37')
    ui.press("escape")
    ui.see("loss ↓", "loss by seed")
    ui.burst("left", "left", "left", "o")
    assert ids(ui) == [1, 2, 5, 6, 3, 4]


def test_the_best_of_a_large_group_is_found_and_wide_results_scroll(queue, console, monkeypatch):
    monkeypatch.setattr(results, "MOST_ROWS", 5)
    params = {f"column{n}": "x" for n in range(20)}
    queue.submit_many([{"command": "t {n}", "matrix": {"n": "1..30"}, "params": params}])
    ui = console((80, 24))
    ui.burst("C", *["right"] * 25, "o", "o")
    ui.see("n ↓", "column19", "the first 5 rows", "more columns")
    assert (ids(ui), "column0" in ui.screen) == ([30, 29, 28, 27, 26], False)
    queue.discard(queue.cancel("@1").ids)
    ui.see("Its jobs have been discarded")
    ui.burst("o", "right", "X", "c", "escape", *"strue", "enter", "C")
    ui.see("Job 31 is in no group")


def test_values_far_apart_get_a_log_scale_and_equal_ones_a_single_row():
    def rows(*values):
        points = [Point(x, y, Span("o")) for x, y in enumerate(values)]
        return [text_of(line).rstrip() for line in scatter(points, "abc", 14, 5)[:3]]

    assert rows(1, 100, 10_000) == ["1e+04 ┤     o", "      │   o", "    1 ┤ o"]
    assert rows(-2, -2) == ["-2 ┤ o   o", "   │", "   │"]


def test_the_graph_follows_states_and_keys_act_on_its_jobs(queue, serve, console):
    def job(name, *needs, command="true"):
        return {"command": command, "name": name, "needs": needs, "group": "ci"}

    steps = job("get"), job("a", "get"), job("b", "get", command="exit 1"), job("ship", "a", "b")
    queue.submit_many(steps)
    queue.submit("true", name="mail", after=["@ci"], hold=True)
    ui = console((80, 24))
    ui.press("D")
    ui.see("Graph · @ci", "5 jobs", "├─■─╮", "╰─■─┤")
    serve()
    ui.see("├─✓─╮", "╰─✗─┤")
    ui.row("@ci get … ship", "4/4")
    ui.burst(*"jjjj")
    assert ui.subject == "ci"
    ui.burst(*"jh")
    ui.row("mail", "succeeded")
    ui.burst(*"kkk", "enter")
    assert ui.job == 3
