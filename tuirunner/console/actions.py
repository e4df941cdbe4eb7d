"""The registry of all that a person can do, behind the keys, footer, palette, help and manual.

A widget offers the action `x` by naming it in `BINDINGS = bindings(...)` and defining `action_x`.
Textual looks for a key's binding from the focused pane outwards, so one key can serve several
views. The actions on jobs are made from `model/operations.py`.
"""

from typing import NamedTuple

from textual.binding import Binding, BindingType

from tuirunner.model.operations import OPERATIONS, Operation


class Action(NamedTuple):
    name: str
    keys: tuple[str, ...]  # a character, or Textual's name for a key
    help: str
    hint: str = ""  # its word in the footer
    writes: bool = False  # absent from a read-only console
    method: str = ""  # if several actions share one method, which is then given the name


def _reads(name: str, keys: str, text: str, hint: str = "") -> Action:
    return Action(name, tuple(keys.split()), text, hint)


def _writes(name: str, keys: str, text: str, hint: str = "") -> Action:
    return Action(name, tuple(keys.split()), text, hint, writes=True)


def _operates(name: str, keys: str, text: str, hint: str) -> Action:
    return _writes(name, keys, text, hint)._replace(method="operate")


# The keys + and - set the priority to the next level, so they need no value typed.
RAISE = OPERATIONS["priority"]._replace(
    name="priority_up", do="raise", doing="Raising", did="Raised"
)
LOWER = RAISE._replace(name="priority_down", do="lower", doing="Lowering", did="Lowered")
RETRY_DOWNSTREAM = OPERATIONS["retry"]._replace(
    name="retry_downstream",
    key="R",
    summary="Retry downstream: also all that waits for the jobs",
    warning="Every job that waits for it runs again too.",
)
_WITH_KEYS = [operation for operation in (*OPERATIONS.values(), RETRY_DOWNSTREAM) if operation.key]
JOB_OPERATIONS = {op.name: op for op in (RAISE, LOWER, *_WITH_KEYS)}
# A key does the opposite to jobs that it has been used on: `h` releases a held job.
UNDO = {op.undoes: op for op in OPERATIONS.values() if op.undoes}


def _of_operation(operation: Operation) -> Action:
    name, text = operation.name.replace("_", " "), operation.summary
    if not text.lower().startswith(name):  # the palette must find it by its name
        names = f"{name}, or {UNDO[name].name}" if name in UNDO else name
        text = f"{names.capitalize()}: {text[0].lower()}{text[1:]}"
    return _operates(operation.name, operation.key, text, name)


TABS = ("Jobs", "Timeline", "Dead letters", "Keys", "Runners", "Schedules", "Summary", "History")

GROUPS: dict[str, tuple[Action, ...]] = {
    "Jobs": (
        _writes("submit", "s", "Submit a job or a job file", "submit"),
        _reads("log", "enter", "Open the job's log; open or fold a group", "log"),
        _operates("priority_up", "+ =", "Raise the priority", "raise"),
        _operates("priority_down", "-", "Lower the priority", "lower"),
        *map(_of_operation, _WITH_KEYS),
        _writes("edit", "e", "Edit a job or a group; of a running job, its timeout", "edit"),
        _writes("attach", "A", "Attach to an interactive job; Ctrl+] comes back", "attach"),
        _writes("submit_copy", "S", "Submit a copy, with changes", "submit copy"),
        _reads("details", "i", "Show the details of the job or group", "details"),
        _reads("results", "C", "Compare the results of the group's jobs", "results"),
        _reads("graph", "D", "Draw the graph of what the jobs need", "graph"),
        _reads("copy", "y", "Copy the command", "copy"),
    ),
    "The list": (
        _reads("filter", "/", "Filter by text, project, group, state and more", "filter"),
        _reads("sort", "o", "Sort in the next order", "sort"),
        _reads("unfold", "right", "Open the group"),
        _reads("fold", "left", "Fold the group"),
        _reads("group", "F", "List every job on its own, or in groups again"),
        _writes("mark", "space", "Mark, or unmark", "mark"),
        _writes("mark_all", "a", "Mark every job in the list, or none", "mark all"),
    ),
    "The queue": (
        _writes("drain", "d", "Drain; or abort, extend or force a drain", "drain"),
        _writes("pause", "p", "Pause the project, or resume it", "pause"),
        _writes("pause_all", "P", "Pause every project, or resume"),
        _writes("limits", "l", "Change limits, also of a group", "limits"),
    ),
    "The log": (
        _reads("search", "/", "Search", "search"),
        _reads("next_match", "n", "Next match", "next"),
        _reads("previous_match", "N", "Previous match"),
        _reads("follow", "f", "Follow the end, or stop", "follow"),
        _reads("wrap", "w", "Wrap long lines, or stop", "wrap"),
        _reads("errors_only", "E", "Show standard error alone, or both streams", "errors"),
        _reads("times", "t", "Show the time of each line, or stop", "times"),
        _reads("earlier_attempt", "[", "Earlier attempt", "earlier"),
        _reads("later_attempt", "]", "Later attempt", "later"),
        _reads("pager", "v", "Open in $PAGER", "pager"),
        _reads("save", "W", "Save to a file", "save"),
        _reads("copy_lines", "Y", "Copy the lines on the screen"),
    ),
    "Results": (
        _reads("sort_column", "o", "Sort by this column: up, down, or not", "sort"),
        _reads("plot", "X", "Plot against the next parameter", "x axis"),
    ),
    "Runners": (
        _writes("pause_runner", "p", "Pause the runner, or resume it", "pause"),
        _writes("drain_all", "D", "Drain every runner; or abort, extend or force", "drain all"),
    ),
    "Schedules": (
        _writes("run_schedule", "r", "Run now", "run now"),
        _writes("pause_schedule", "p", "Pause, or resume", "pause"),
        _writes("remove_schedule", "x", "Remove", "remove"),
    ),
    "The timeline": (
        _reads("zoom_in", "+ =", "Show less time", "zoom in"),
        _reads("zoom_out", "-", "Show more time", "zoom out"),
    ),
    "Views": tuple(
        Action(f"show_{tab.lower().replace(' ', '_')}", (str(number),), tab, method="show")
        for number, tab in enumerate(TABS, 1)
    ),
    "Moving": (
        _reads("up", "up k", "Up"),
        _reads("down", "down j", "Down"),
        _reads("left", "left", "Left"),
        _reads("right", "right", "Right"),
        _reads("previous_page", "pageup ctrl+b", "A page up"),
        _reads("next_page", "pagedown ctrl+f", "A page down"),
        _reads("first", "g home", "To the start"),
        _reads("last", "G end", "To the end"),
        _reads("next_pane", "tab shift+tab", "Between jobs and projects", "pane"),
        _reads("open", "enter", "Open what is selected", "open"),
        _reads("back", "escape", "Go back; clear marks or filter; stop slow work", "back"),
    ),
    "The console": (
        _reads("theme", "T", "Switch to the next theme"),
        _reads("palette", ": ctrl+p", "Command palette", "commands"),
        _reads("redraw", "ctrl+l", "Draw the screen again"),
        _reads("suspend", "ctrl+z", "Back to the shell; jobs go on"),
        _reads("help", "?", "Help", "help"),
        _reads("quit", "q ctrl+c", "Quit", "quit"),
    ),
}

ACTIONS = {action.name: action for group in GROUPS.values() for action in group}

_KEY_LABELS = {"up": "↑", "down": "↓", "left": "←", "right": "→", "escape": "Esc"}
_KEY_LABELS |= {"pageup": "PgUp", "pagedown": "PgDn"}


def key_label(key: str) -> str:
    """A key as it is printed on a keyboard."""
    return key if len(key) == 1 else _KEY_LABELS.get(key, key.title())


def bindings(*names: str) -> list[BindingType]:
    """Textual's bindings for these actions. Each has the action's name as its id.

    As usual in Textual, `screen.x` binds the key here, but calls the screen's `action_x`.
    """
    found: list[BindingType] = []
    for target in " ".join(names).split():
        action = ACTIONS[target.removeprefix("screen.")]
        call = f"{action.method}({action.name!r})" if action.method else target
        found += (Binding(key, call, id=action.name) for key in action.keys)
    return found


class Unavailable(Exception):
    """An action does not apply just now. The message says why."""
