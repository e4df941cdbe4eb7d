"""Make the console's pictures in docs/images, from real jobs on a throwaway home."""

import asyncio
import os
import re
import tempfile
from pathlib import Path

from tuirunner.client.queue import Queue
from tuirunner.config.settings import load_settings
from tuirunner.console.app import Console
from tuirunner.runner.host import RunnerThread

IMAGES = Path(__file__).parent.parent / "docs" / "images"
SIZE = (124, 40)

# Stand-ins for a developer's tools, put first on the jobs' PATH.
TOOLS = {
    "pytest": r"""
        printf '\033[1m============ test session starts ============\033[0m\n'
        printf 'collected 412 items\n\n'
        done=0
        for name in accounts auth basket billing cart catalog checkout coupons emails orders \
                payments pricing refunds returns reviews search shipping stock tax users; do
            done=$((done + 4))
            dots=$(printf "%$((${#name} * 2 + done % 7))s" | tr ' ' .)
            printf '%-26s\033[32m%-34s[%3d%%]\033[0m\n' "tests/test_$name.py" "$dots" $done
            awk 'BEGIN { for (i = 0; i < 4e6; i++) sum += i }'
            sleep 1.2
        done
        sleep 60""",
    "convert": """
        echo "wrote $2"
        sleep "1.$((TUIRUNNER_JOB_ID * 7 % 10))"
        case $1 in 02*) sleep 20;; esac""",
    "make": 'echo "making $1"; case $1 in lint|types|assets) sleep 5;; *) sleep 90;; esac',
    "train": 'echo "training with $*"; sleep "$((7 + TUIRUNNER_KEY_SLOT * 4))"',
    "extract": 'echo "connecting"; sleep 2; echo "error: relation orders is locked"; exit 1',
}


def submit_work(queue: Queue) -> None:
    def submit(command: str, project: str, **fields: object) -> int:
        return queue.submit(command, project=project, cwd="/", shell="/bin/sh", **fields)

    tests = submit("pytest -x tests/", "web", name="test", retries=2, timeout="10m")
    submit("extract orders", "etl")
    for target in ("lint", "types", "assets", "image"):
        submit(f"make {target}", "web")
    submit("make deploy", "web", name="deploy", priority="high", needs=[tests])
    submit("extract refunds", "etl", retries=3, backoff="5m")
    for rate in ("1e-2", "1e-3", "1e-4", "1e-5", "1e-6", "1e-7", "1e-8"):
        submit(f"train --lr {rate}", "ml", key="gpu")
    for number in range(1, 26):
        submit(f"convert {number:03}.raw {number:03}.jpg", "photos", priority="low")
    submit("make backup", "etl", delay="6h")


def picture(app: Console) -> str:
    """Rich's SVG of the screen, less the fonts that it would fetch from the web."""
    svg = app.export_screenshot(title="tuirunner", simplify=True)
    svg = re.sub(r"\s*@font-face \{.*?\}|\s*<!--.*?-->", "", svg, flags=re.DOTALL)
    # Viewers other than browsers drop leading spaces and do not stretch text to its cells.
    svg = svg.replace("<svg ", '<svg xml:space="preserve" ').replace("size: 20px", "size: 19.82px")
    svg = svg.replace("east-asian: full-width", "ligatures: none")
    svg = svg.replace("Fira Code, monospace", "Fira Code, DejaVu Sans Mono, Menlo, monospace")
    return re.sub(r"terminal-\d+", "t", svg)


async def take_pictures(app: Console) -> None:
    async def take(name: str, *keys: str) -> None:
        await pilot.press(*keys)
        app.activity.say("")
        app.clear_notifications()
        await pilot.pause(1)
        (IMAGES / f"{name}.svg").write_text(picture(app), "utf-8")

    async with app.run_test(size=SIZE) as pilot:
        await pilot.pause(21)
        with Queue(app.settings) as queue:
            queue.submit("make report", project="etl")
        await take("console")
        await take("console-submit", "s", *"make docs", "tab", "w", "tab", *"soon", "tab")
        await pilot.press("escape", "T", "T")
        await take("console-log", "enter", "/", *"checkout", "enter")
        await pilot.press("T", "T", "1", "j", "c", "y", "d", "enter")
        await pilot.pause(3)
        await take("console-timeline", "2", "plus")


def main() -> None:
    IMAGES.mkdir(parents=True, exist_ok=True)
    os.environ.pop("NO_COLOR", None)
    with tempfile.TemporaryDirectory() as home:
        tools = Path(home, "bin")
        tools.mkdir()
        for name, script in TOOLS.items():
            (tools / name).write_text(f"#!/bin/sh\n{script}\n")
            (tools / name).chmod(0o700)
        os.environ.update(PATH=f"{tools}:{os.environ['PATH']}", SHELL="/bin/sh")
        os.chdir("/")  # the submit form shows the directory
        limits = {"project_limits": "web=2,photos=2", "key_limits": "gpu=2"}
        settings = load_settings({"home": home, "max_workers": 6, **limits}, environ={})
        with Queue(settings) as queue:
            submit_work(queue)
        runner = RunnerThread(settings._replace(runner_name="workstation"))
        runner.start()
        try:
            asyncio.run(take_pictures(Console(settings, hosted=runner.name)))
        finally:
            runner.drain(0)
            runner.wait()


if __name__ == "__main__":
    main()
