"""Make the README's moving picture, by following the hints of the real demo."""

import asyncio
import os
import time
from xml.etree import ElementTree

from scripts.animation import Frame, animation
from scripts.screenshots import IMAGES, picture
from tuirunner.cli.verbs.demo import Host, throwaway
from tuirunner.cli.verbs.demo_story import Guide, submit_samples
from tuirunner.client.queue import Queue
from tuirunner.console.app import Console

SIZE = (100, 36)
PATIENCE = 30  # seconds, for each scene

# The keys before each frame, the text that it waits for, and the seconds that it is shown.
SCENES = (
    ((), "epoch 17 ", 3),
    (("down",) * 4, "Not started", 1),
    (("t",), "Gave first place", 2.5),
    (("up", "c"), "Cancel job 1?", 1.5),
    (("y",), "scored", 3),
    (("down", "C"), "Results · @fit", 3.5),
    (("escape", "s", *"tuirunner restart"), "Submit", 1.5),
    (("enter",), "has restarted", 3),
    (("d", "enter"), "DRAINING", 2),
    ((), "DRAINED", 2.5),
)


def words_in(screenshot: str) -> str:
    return " ".join("".join(ElementTree.fromstring(screenshot).itertext()).split())


async def film(app: Console) -> list[Frame]:
    frames = []
    async with app.run_test(size=SIZE) as pilot:
        for keys, awaited, seconds in SCENES:
            await pilot.press(*keys)
            deadline = time.monotonic() + PATIENCE
            while awaited not in (words := words_in(picture(app))):
                if time.monotonic() > deadline:
                    raise TimeoutError(f"{awaited!r} never showed in: {words}")
                await pilot.pause(0.2)
            app.clear_notifications()
            await pilot.pause(0.3)
            frames.append(Frame(picture(app), seconds))
    return frames


def main() -> None:
    os.environ.pop("NO_COLOR", None)
    os.environ["SHELL"] = "/bin/sh"
    os.chdir("/")  # the submit form shows the directory
    with throwaway() as settings:
        with Queue(settings) as queue:
            submit_samples(queue)
        with Host(settings._replace(runner_name="workstation")):
            frames = asyncio.run(film(Console(settings, guide=Guide())))
    (IMAGES / "demo.svg").write_text(animation(frames), "utf-8")


if __name__ == "__main__":
    main()
