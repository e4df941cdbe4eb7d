"""A question with a key for each answer."""

from collections.abc import Sequence
from typing import NamedTuple

from tuirunner.console.actions import key_label
from tuirunner.console.dialogs.dialog import Box, Dialog, Step
from tuirunner.console.lines import Line, Span, fit
from tuirunner.console.widgets.footer import Hints


class Answer(NamedTuple):
    key: str
    word: str
    step: Step | None = None  # without one, it only closes the dialog
    note: str = ""


class Choice(Dialog):
    def __init__(self, question: str, lines: Sequence[Line], answers: Sequence[Answer]) -> None:
        """Enter closes it as Esc does, unless Enter is the key of an answer."""
        super().__init__(Box(question))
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

    def hints(self) -> Hints:
        return [*((each.key, each.word.lower()) for each in self._answers), ("escape", "close")]

    async def unbound_key(self, key: str) -> None:
        answer = next((answer for answer in self._answers if answer.key == key.lower()), None)
        if answer and answer.step:
            await self.accept(answer.step)
        elif answer or key == "enter":
            self.action_close()


def confirm(question: str, lines: Sequence[Line], verb: str, step: Step, note: str) -> None:
    Choice(question, lines, [Answer("y", f"Yes, {verb}", step, note), Answer("n", "No")]).open()
