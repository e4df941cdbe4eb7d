"""A question with a key for each answer."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from tuirunner.console.actions import key_label
from tuirunner.console.dialogs.dialog import Dialog
from tuirunner.console.keyboard import Step
from tuirunner.console.lines import Line, Span, fit

if TYPE_CHECKING:
    from tuirunner.console.app import Console


class Answer(NamedTuple):
    key: str
    word: str
    step: Step | None = None  # without one, it only closes the dialog
    note: str = ""


class Choice(Dialog):
    def __init__(self, question: str, lines: Sequence[Line], answers: Sequence[Answer]) -> None:
        """Enter, unless it is an answer's key, is the same as Esc."""
        super().__init__(question)
        self._lines = lines
        self._answers = answers

    def content(self, width: int, most_rows: int) -> list[Line]:
        words = max(len(answer.word) for answer in self._answers) + 2
        keys = max(len(key_label(answer.key)) for answer in self._answers)
        answers = [
            [
                Span(f" {key_label(key):^{keys}} ", "accent badge bold", key),
                Span(" "),
                *fit([Span(word, "bold", key)], words),
                Span(note, "muted", key),
            ]
            for key, word, _, note in self._answers
        ]
        return [[], *self._lines[: max(0, most_rows - len(answers) - 3)], [], *answers, []]

    def hints(self) -> Sequence[tuple[str, str]]:
        return [*((each.key, each.word.lower()) for each in self._answers), ("escape", "close")]

    async def take_key(self, key: str) -> None:
        answer = next((answer for answer in self._answers if answer.key == key.lower()), None)
        if answer and answer.step:
            await self.accept(answer.step)
        elif answer or key == "enter":
            self.app.close_dialog()


async def confirm(
    app: "Console", question: str, lines: Sequence[Line], verb: str, step: Step, note: str | None
) -> None:
    answers = [Answer("y", f"Yes, {verb.lower()}", step, note or ""), Answer("n", "No")]
    await app.open(Choice(question, lines, answers))
