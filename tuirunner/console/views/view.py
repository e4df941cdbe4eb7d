"""What every view has."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from textual.app import ComposeResult
from textual.widget import Widget

from tuirunner.console.feed import Feed
from tuirunner.console.widgets.pane import Pane
from tuirunner.console.widgets.table import Table
from tuirunner.model.views import Job

if TYPE_CHECKING:
    from tuirunner.console.app import Console


class View(Widget):
    DEFAULT_CSS = "View { width: 1fr; height: 1fr; }"

    tab: ClassVar[str | None] = None  # the action that shows it, if it has a place in the header
    hints: ClassVar[str] = ""  # actions for the footer, the most useful first
    limit_in_focus = False  # the limits form opens on the selected project or key

    app: "Console"

    def __init__(self, *panes: Pane) -> None:
        """The first pane has the focus."""
        super().__init__()
        self._panes = panes
        self.focus_pane = panes[0]

    def compose(self) -> ComposeResult:
        yield from self._panes

    def panes(self) -> Sequence[Pane]:
        return [pane for pane in self._panes if pane.display]

    def arrange_panes(self) -> None:
        """Suit the panes to the screen and to what they hold. Called before each drawing."""

    def show_below(self, table: Table[Any], more: Pane) -> None:
        """Give the room that a table does not need to a pane about its selected row."""
        more.display = bool(table.cursor.total)
        if more.display:
            table.hug_rows(least=3, most=self.rows // 2)
        else:
            table.resize_to(height=self.rows)

    @property
    def rows(self) -> int:
        """Its height, which can be worked out before it has been laid out."""
        bars = len(self.app.header.drawn) + len(self.app.footer.drawn)
        return self.app.size.height - max(3, bars)

    def feeds(self) -> Iterator[Feed]:
        for pane in self.panes():
            yield from pane.feeds()

    def responders(self) -> Iterator[object]:
        yield from (self.focus_pane, self)

    def jobs_in_sight(self) -> Sequence[Job]:
        return ()

    def hinted(self) -> list[str]:
        return self.hints.split()

    def reworded(self) -> Mapping[str, str]:
        """Footer words for the actions that would now do their opposite."""
        return {}

    def can_clear(self) -> bool:
        """Whether Esc has something to clear before it goes back."""
        return False

    def clear(self) -> None:
        pass

    # What the person is looking at, for the actions that work everywhere

    @property
    def project_name(self) -> str | None:
        return None

    @property
    def key_name(self) -> str | None:
        return None

    @property
    def runner_name(self) -> str | None:
        return None
