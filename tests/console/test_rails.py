"""The graph as text. Its lines are followed as a reader would, and must give the graph back."""

import random

from tuirunner.console import rails


def picture(parents):
    return [
        "".join(stroke.text or str(node) for stroke in strokes).rstrip()
        for node, strokes in rails.draw(parents)
    ]


def read(rows):
    parents, down = {}, {}  # for each column, the nodes whose line runs down it
    for row in rows:
        across = set()
        for column, char in enumerate(row[::2]):
            if char in "├┼╰┴":
                across |= down[column] if char in "├┼" else down.pop(column)
            elif char.isalpha():
                parents[char] = across | down.pop(column, set())
                across = {char}
                if row[2 * column + 1 : 2 * column + 2] != "─":
                    down[column] = across
            elif char in "╮┤":
                down[column] = across | (down[column] if char == "┤" else set())
        # A line ends where nothing carries it on.
        below = rows[rows.index(row) + 1 :] if row.strip("│ ") else [row]
        down = {at: nodes for at, nodes in down.items() if _goes_on(below[:1], at, row)}
    return parents


def _goes_on(below, column, row):
    char = "".join(below)[2 * column : 2 * column + 1]
    is_right_under_a_node = row[2 * column : 2 * column + 1].isalpha() and char.isalpha()
    return bool(char) and (char in "│├┼╰┴┤" or char.isalpha()) and not is_right_under_a_node


def test_a_fan_shares_its_lines_and_a_chain_runs_straight_down():
    parents = {"a": set(), **{n: {"a"} for n in "bcd"}, "e": {*"bcd"}, "f": {"e"}}
    assert picture(parents) == ["a", "├─b─╮", "├─c─┤", "╰─d─┤", "    e", "    │", "    f"]


def test_the_lines_of_any_graph_lead_from_each_node_to_just_its_children():
    chance, names = random.Random(1), "abcdefghij"
    for _ in range(300):
        density = chance.choice([0.1, 0.3, 0.6])
        parents = {
            name: {other for other in names[:at] if chance.random() < density}
            for at, name in enumerate(names)
        }
        assert read(picture(parents)) == parents, "\n".join(picture(parents))
