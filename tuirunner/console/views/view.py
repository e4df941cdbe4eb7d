"""The base of every view."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.widget import Widget

from tuirunner.console.actions import Unavailable
from tuirunner.console.data.context import Context
from tuirunner.console.data.feed import Feed
from tuirunner.console.widgets.pane import Pane
from tuirunner.console.widgets.table import Table
from tuirunner.model.outline import Entry
from tuirunner.model.views import Job


class View(Widget):
    DEFAULT_CSS = "View { width: 1fr; height: 1fr; }"
    BLANK = True  # its panes cover it, so Textual need not render it

    tab: ClassVar[str] = "show_jobs"  # the action of the header's tab that stands for it
    hints: ClassVar[str] = ""  # actions for the footer, the most useful first
    shows_clocks: ClassVar[bool] = True  # it changes with time even if no job runs or is due

    def __init__(self, data: Context, *panes: Pane) -> None:
        """The first pane gets the focus."""
        super().__init__()
        self.data = data
        self._panes = panes
        panes[0].can_focus = True
        self.last_focused: Widget = panes[0]

    def compose(self) -> ComposeResult:
        yield from self._panes

    def remember_focus(self) -> None:
        self.last_focused = self.screen.focused or self.last_focused

    def panes(self) -> Sequence[Pane]:
        return [pane for pane in self._panes if pane.display]

    def feeds(self) -> Iterator[Feed]:
        for pane in self.panes():
            yield from pane.feeds()

    def arrange_panes(self, rows: int) -> None:
        """Size the panes for a view of this height. It is called before each drawing."""

    def hinted(self) -> list[str]:
        return self.hints.split()

    def objection(self, action: str) -> str | None:
        """Why an action would do nothing just now."""
        return None

    def reworded(self) -> dict[str, str]:
        """Footer words for the actions that would now do their opposite."""
        return {}

    def can_clear(self) -> bool:
        """Whether Esc has something to clear before it goes back."""
        return False

    def clear(self) -> None:
        pass

    # What is selected, for the actions that work in every view

    def jobs_in_sight(self) -> list[Job]:
        return []

    async def chosen(self) -> Entry | None:
        """The selected row, once the keys typed so far have had their effect."""
        return None

    async def entry_for(self, action: str) -> Entry:
        """The selected row. If the action does not apply to it, this raises Unavailable."""
        entry = await self.chosen()
        if (reason := self.objection(action)) or entry is None:
            raise Unavailable(reason)
        return entry

    async def job_for(self, action: str) -> Job:
        return (await self.entry_for(action)).job

    @property
    def group_name(self) -> str | None:
        return None

    @property
    def limit_in_focus(self) -> bool:
        """Whether the limits form should open on the selected group, project or key."""
        return True

    @property
    def project_name(self) -> str | None:
        return None

    @property
    def key_name(self) -> str | None:
        return None

    @property
    def runner_name(self) -> str | None:
        return None


class TableView(View):
    """A table, and below it a pane about the selected row that gets the room left over."""

    def __init__(self, data: Context, table: Table[Any], below: Pane) -> None:
        super().__init__(data, table, below)
        self._table, self._below = table, below

    def arrange_panes(self, rows: int) -> None:
        self._below.display = bool(self._table.cursor.total)
        if self._below.display:
            self._table.hug_rows(least=3, most=rows // 2)
        else:
            self._table.resize_to(height=rows)
