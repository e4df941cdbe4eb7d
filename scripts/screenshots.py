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
SIZE = (124, 42)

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
        case $1 in *0007.raw) exit 1;; esac""",
    "make": """
        echo "making $1"
        case $1 in
            e2e) sleep 2; echo "checkout: total is 41, not 42"; exit 1;;
            image) for step in $(seq 60); do echo "[$step/60] layer $step"; sleep 1; done;;
            *) sleep 1;;
        esac""",
    "python": r"""
        for epoch in $(seq 36); do
            echo "epoch $epoch/36 loss 0.$((930 - epoch * 19))"
            sleep "$EPOCH"
        done
        awk -v lr="$3" -v seed="$5" 'BEGIN {
            off = log(lr) / log(10) + 2.3
            loss = 0.18 + 0.11 * off * off + 0.03 * seed
            printf "{\"val_loss\": %.3f, \"accuracy\": %.3f}\n", loss, 1.02 - loss / 2.3
        }'""",
    "extract": 'echo "connecting"; sleep 2; echo "error: relation orders is locked"; exit 1',
}


TRAIN = "python train.py --lr {lr} --seed {seed}"


def submit_work(queue: Queue) -> None:
    def job(command: str, project: str, **fields: object) -> dict[str, object]:
        return {"command": command, "project": project, "cwd": "/", "shell": "/bin/sh", **fields}

    def sweep(name: str, matrix: str, epoch: float, **fields: object) -> None:
        fields |= {"group": name, "matrix": matrix, "env": {"EPOCH": epoch}}
        queue.submit_many([job(TRAIN, "ml", **fields)])

    def step(name: str, *needs: str) -> dict[str, object]:
        return job(f"make {name}", "web", name=name, needs=needs, group="release")

    queue.submit_many([job("pytest -x tests/", "web", name="test", retries=2, timeout="10m")])
    queue.submit_many([job("extract orders", "etl")])
    sweep("lr", "lr=0.003,0.01 seed=1..3", 0.4, gpus=1, cpus=4, memory="20GB")
    photos = [f"IMG_{number:04}.raw" for number in range(1, 601)]
    queue.submit_many([job("convert {} {.}.jpg", "photos", each=photos, group_limit=2)])
    tests = ("unit", "api", "e2e")
    queue.submit_many(
        [
            *(step("fetch"), step("docs", "fetch"), step("build", "fetch")),
            *(step(name, "build") for name in (*tests, "image")),
            *(step("sign", "image"), step("report") | {"after": tests}),
            step("publish", "sign", "report", "docs"),
        ]
    )
    sweep("coarse", "lr=0.0001,0.001,0.003,0.01,0.1 seed=1..3", 0.02)
    queue.submit_many([job("make backup", "etl", delay="6h")])


def picture(app: Console) -> str:
    """Rich's SVG of the screen, less the fonts that it would fetch from the web."""
    svg = app.export_screenshot(title="tuirunner", simplify=True)
    svg = re.sub(r"\s*@font-face \{.*?\}|\s*<!--.*?-->", "", svg, flags=re.DOTALL)
    # Viewers other than browsers drop leading spaces and do not stretch text to its cells.
    svg = svg.replace("<svg ", '<svg xml:space="preserve" ').replace("size: 20px", "size: 20.26px")
    svg = svg.replace("east-asian: full-width", "ligatures: none")
    svg = svg.replace("Fira Code, monospace", "DejaVu Sans Mono, Menlo, monospace")
    return re.sub(r"terminal-\d+", "t", svg)


async def take_pictures(app: Console) -> None:
    async def take(name: str, *keys: str) -> None:
        await pilot.press(*keys)
        app.activity.say("")
        app.clear_notifications()
        await pilot.pause(1)
        (IMAGES / f"{name}.svg").write_text(picture(app), "utf-8")

    async with app.run_test(size=SIZE) as pilot:
        await pilot.pause(22)
        await take("console")
        form = ("s", *TRAIN, "ctrl+p", *"matrix", "enter", *"lr=0.1,0.01 seed=1..3")
        await take("console-submit", *form)
        await take("console-results", "ctrl+c", *"/@coarse", "enter", "C", "o")
        await take("console-graph", "1", "escape", *"/@release", "enter", "D")
        await pilot.press("1", "escape", "g", "T", "T")
        await take("console-log", "enter", "/", *"checkout", "enter")
        await pilot.press("T", "T", "1", "j", "j", "c", "y", "d", "enter")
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
        machine = {"total_cpus": 16, "total_memory": "64GB", "gpu_devices": "0,1"}
        settings = load_settings({"home": home, "max_workers": 8, **machine}, environ={})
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
