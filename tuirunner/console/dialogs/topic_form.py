"""A form with many entries. It shows the first few, and offers the rest by topic and by search."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from tuirunner.console.data.cursor import Cursor
from tuirunner.console.data.preview import Preview
from tuirunner.console.dialogs.dialog import dialog_keys
from tuirunner.console.dialogs.form import Entry, Form, Row
from tuirunner.console.lines import Line, Span, fit, tint
from tuirunner.console.widgets.footer import Hints

MOST_MATCHES = 7


class TopicForm(Form):
    """A topic is open while the cursor is in it, so Tab still leads through every entry. An entry
    that is filled in is always shown."""

    BINDINGS = dialog_keys({"ctrl+p": "find", "pagedown": "topic(1)", "pageup": "topic(-1)"})

    def __init__(self, *args: Any, preview: Preview | None = None, **options: Any) -> None:
        about = "Type part of a field's name or of what it does. Tab alone goes through them all."
        self._search = Entry("", "more", about, placeholder="type to find a field")
        self._match = Cursor()
        self._preview = preview
        super().__init__(*args, **options)

    def arranged(self, entries: Sequence[Entry]) -> list[Entry]:
        usual = [entry for entry in entries if not entry.topic]
        return [*usual, self._search, *(entry for entry in entries if entry.topic)]

    def release(self) -> None:
        if self._preview:
            self._preview.feed.stop()
        super().release()

    # Searching

    @property
    def _searching(self) -> bool:
        return self.entry is self._search and bool(self._search.text.strip())

    def _matches(self) -> list[int]:
        query = self._search.text.strip().lower().replace("_", " ")

        def rank(at: int) -> tuple[bool, ...]:
            label, about = self._order[at].label, self._order[at].help.lower()
            in_topic = query in self._order[at].topic.lower()
            return label == query, label.startswith(query), query in label, query in about, in_topic

        found = (at for at, entry in enumerate(self._order) if entry.name and any(rank(at)))
        return sorted(found, key=rank, reverse=True)[:MOST_MATCHES]

    def _typed(self, text: str) -> None:
        if text != self.entry.text:
            self._match.index = 0
        super()._typed(text)

    def _go_to(self, at: int) -> None:
        if self.entry is self._search and at != self._at:
            self._replace_text("")
        super()._go_to(at)

    def _take_match(self) -> None:
        if matches := self._matches():
            self._go_to(matches[self._match.index])

    def action_find(self) -> None:
        self.action_step(self._order.index(self._search) - self._at)

    def action_next(self) -> None:
        return self._take_match() if self._searching else super().action_next()

    async def action_submit(self) -> None:
        return self._take_match() if self._searching else await super().action_submit()

    def action_arrow(self, down: int) -> None:
        if not self._searching:
            return super().action_arrow(down)
        self._match.total = len(self._matches())
        return self._match.place(self._match.index + down)

    def action_topic(self, step: int) -> None:
        starts = [at for at, _ in self._topics()]
        here = max(n for n, at in enumerate(starts) if at <= self._at)
        self.action_step(starts[(here + step) % len(starts)] - self._at)

    def hints(self) -> Hints:
        if self._searching:
            return [("enter", "go there"), ("down", "next"), ("escape", "close")]
        submit, _, *others = super().hints()
        return [submit, ("tab", "next"), ("ctrl+p", "find"), *others, ("pagedown", "topic")]

    # Drawing

    def _topics(self) -> Iterator[tuple[int, list[Entry]]]:
        """Where each starts, and its entries. The first has those with no topic."""
        at = 0
        for _, entries in groupby(self._order, key=lambda entry: entry.topic):
            yield at, (found := list(entries))
            at += len(found)

    def rows(self, label: int, width: int) -> Iterator[Row]:
        for start, entries in self._topics():
            topic, is_open = entries[0].topic, entries[0].topic in ("", self.entry.topic)
            if topic and self._searching:
                yield from self._match_rows(label, width)
                return
            if topic:
                rest = ", ".join(entry.label for entry in entries if not (is_open or entry.text))
                name = [Span("▾ " if is_open else "▸ ", "accent"), Span(topic, "bold")]
                yield Row(start, [*fit(name, label), Span(rest, "muted")], is_entry=False)
            for at, entry in enumerate(entries, start):
                if is_open or entry.text or entry.changed or entry.fault:
                    yield from self.entry_rows(at, label, width)

    def _match_rows(self, label: int, width: int) -> Iterator[Row]:
        matches = self._matches()
        for number, at in enumerate(matches):
            entry = self._order[at]
            line = fit([*fit([Span(f"  {entry.label}")], label), Span(entry.help, "muted")], width)
            is_chosen = number == self._match.index
            yield Row(at, tint(line, "on_cursor") if is_chosen else line, is_entry=False)
        if not matches:
            yield Row(self._at, [Span("  No field matches.", "muted")], is_entry=False)

    def content(self, width: int, most_rows: int) -> list[Line]:
        """The box keeps its height as topics open, so that its rows stay where they are."""
        below = self._preview.lines(self.entries, width, most_rows // 6) if self._preview else []
        return [*self.scrolled(width, min(most_rows, 30) - len(below), fill=True), *below]
