"""The bottom of the screen: the keys that work now, or news of what was just done."""

from math import inf
from time import monotonic

from tuirunner.console.actions import ACTIONS
from tuirunner.console.lines import Line, Span, fit, length, meter, spread, tint, wrap
from tuirunner.console.widgets.pane import Pane
from tuirunner.console.words import hint, under_way

REMARK_SECONDS = 4
ALWAYS = ("help", "quit")


class Footer(Pane):
    DEFAULT_CSS = "Footer { height: 1; }"

    def __init__(self) -> None:
        super().__init__()
        self.guidance = ""
        self._remark: Span | None = None
        self._remark_until = 0.0

    def remark(self, message: str | None, style: str, *, lasting: bool) -> None:
        self._remark = Span(f" {message}", f"{style} bold") if message else None
        self._remark_until = inf if lasting else monotonic() + REMARK_SECONDS

    @property
    def remarking(self) -> bool:
        return bool(self._remark) and monotonic() < self._remark_until

    def draw(self, width: int, height: int) -> list[Line]:
        lines = []
        if self.guidance:
            for row, line in enumerate(wrap(self.guidance, width - 4, "bold")):
                lines.append(fit([Span("   " if row else " › ", "accent bold"), *line], width))
        lines.append(self._bar(width))
        self.resize_to(height=len(lines))
        return [tint(line, "on_surface") for line in lines]

    def _bar(self, width: int) -> Line:
        app = self.app
        mode = [Span(" READ-ONLY ", "blocked badge bold")] if app.read_only else []
        if app.keyboard.stalled:
            line = under_way(f" {app.keyboard.progress}", app.keyboard.waited)
            return spread(line, hint("escape", "stop"), width)
        if app.dialog:
            return fit([span for pair in app.dialog.hints() for span in hint(*pair)], width)
        if self._remark and self.remarking:
            return spread([self._remark], mode, width)
        if errand := app.changes.errand:
            line = [*under_way(f" {errand.doing}", monotonic() - errand.began), Span("  ")]
            if errand.total:
                line += meter([(errand.done, "accent")], errand.total, width // 4)
                line.append(Span(f" {errand.done:,} of {errand.total:,}"))
            elif errand.done:
                line.append(Span(f"{errand.done:,}"))
            return spread(line, hint("escape", "stop"), width)
        right = [span for name in ALWAYS for span in self._hint(name)] + mode
        return spread(self._hints(width - length(right)), right, width)

    def _hints(self, room: int) -> Line:
        """As many as fit, in the view's order of usefulness."""
        keyboard = self.app.keyboard
        line: Line = []
        for name in (*self.app.view.hinted(), "palette"):
            if keyboard.offers(ACTIONS[name]) and not keyboard.objection(ACTIONS[name]):
                addition = self._hint(name)
                if (room := room - length(addition)) < 0:
                    break
                line += addition
        return line

    def _hint(self, name: str) -> Line:
        action = ACTIONS[name]
        words = {**self.app.commands.reworded(), **self.app.view.reworded()}
        return hint(action.keys[0], words.get(name, action.hint))
