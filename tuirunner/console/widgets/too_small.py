"""A notice that covers everything while the terminal is too small for the console."""

from tuirunner.console.lines import Line, wrap
from tuirunner.console.widgets.pane import Pane

MIN_WIDTH, MIN_HEIGHT = 50, 14


class TooSmall(Pane):
    DEFAULT_CSS = "TooSmall { layer: notice; display: none; }"

    def redraw(self) -> None:
        width, height = self.app.size
        self.display = width < MIN_WIDTH or height < MIN_HEIGHT
        super().redraw()

    def draw(self, width: int, height: int) -> list[Line]:
        return [
            *wrap("Too small", width, "blocked bold"),
            *wrap(f"Needs {MIN_WIDTH}x{MIN_HEIGHT}. Jobs go on.", width),
        ]
