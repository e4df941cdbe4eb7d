"""A person at the console, for tests written as plain functions."""

import asyncio
import time
from contextlib import AsyncExitStack

from textual import events
from textual._context import visible_screen_stack
from textual.keys import key_to_character

PATIENCE = 20
MOST_ROUNDS = 10  # a console that shows a busy queue may never be still


class Operator:
    """Drives a console through Textual's pilot. The console runs only during these calls."""

    def __init__(self, app, size):
        self.app = app
        self._loop = asyncio.Runner()
        self._stack = AsyncExitStack()
        running = app.run_test(size=size, notifications=True)
        self.pilot = self._loop.run(self._stack.enter_async_context(running))
        self._settle()

    def close(self):
        if self._stack:
            stack, self._stack = self._stack, None
            try:
                self._loop.run(stack.aclose())
            finally:
                self._loop.close()

    def run(self, work):
        self._loop.run(work)
        self._settle()

    def press(self, *keys):
        """One at a time. The pilot's own `press` guesses from CPU time when a key is done."""
        for key in keys:
            self.burst(key)

    def burst(self, *keys):
        """All at once, as from a quick hand or a slow link."""
        for key in keys:
            character = key if len(key) == 1 else key_to_character(key)
            self.app.post_message(events.Key("space" if key == " " else key, character))
        self._settle()

    def hurry(self, *keys):
        """With no wait for what comes of them."""
        for key in keys:
            self.app.keyboard.press(key)

    def type(self, text, *then):
        self.burst(*text, *then)

    def click(self, text, times=1):
        y, line = next((y, line) for y, line in enumerate(self.lines) if text in line)
        self.run(self.pilot.click(offset=(line.index(text), y), times=times))

    @property
    def strips(self):
        """What the terminal would show, with the main screen behind any dialog."""
        with self.app._context():
            visible_screen_stack.set(self.app._background_screens)
            return self.app.screen._compositor.render_strips()

    @property
    def lines(self):
        return [strip.text for strip in self.strips]

    @property
    def screen(self):
        return "\n".join(self.lines)

    @property
    def job(self):
        """The id of the job under the cursor."""
        return self.app.main.view.job.id

    @property
    def subject(self):
        """The id of the job, or the name of the group, under the cursor."""
        return self.app.main.view.entry.subject

    def row(self, text, *others):
        """The first line with this text, once it also has the others."""
        self.until(lambda: all(each in self.line_with(text) for each in (text, *others)))
        return self.line_with(text)

    def line_with(self, text):
        return next((line for line in self.lines if text in line), "")

    def see(self, *texts):
        self.until(lambda: all(text in self.screen for text in texts))

    def miss(self, text):
        self.until(lambda: text not in self.screen)

    def until(self, happened):
        async def wait():
            deadline = time.monotonic() + PATIENCE
            while not happened():
                assert not self.app._exception, self.app._exception
                assert time.monotonic() < deadline, f"It never happened:\n{self.screen}"
                await asyncio.sleep(0.02)

        self._loop.run(wait())

    def outcome(self):
        self.until(lambda: self.app.return_value)
        return self.app.return_value

    def _feeds(self):
        return [self.app.monitor.feed, *self.app.main.feeds()]

    def _is_still(self):
        app = self.app
        widgets = app.screen.walk_children(with_self=True)
        return not (
            app._repaint_due
            or any(feed.busy for feed in self._feeds())
            or any(each._layout_required or each.message_queue_size for each in widgets)
            or app.message_queue_size
        )

    def _settle(self):
        """Drawing can change the layout, and that what is read and drawn. The slower the machine,
        the more rounds this takes."""

        async def settle():
            app = self.app
            if not app.return_value:
                await self.pilot.pause(0)
                await asyncio.wait_for(app.keyboard.idle(), PATIENCE)
            for round_ in range(MOST_ROUNDS):
                if app.return_value:
                    return
                await self.pilot.pause(0)
                if round_ and self._is_still():
                    return
                for feed in self._feeds():
                    await feed.settled()

        self._loop.run(settle())
