"""Rewrites the state diagram in docs/architecture.md from the transition table."""

import re
from pathlib import Path

from tuirunner.model.states import TRANSITIONS, WAITING

PAGE = Path(__file__).resolve().parent.parent / "docs" / "architecture.md"


def _nodes(stages: tuple[str, ...]) -> list[str]:
    """All the waiting stages together are drawn as their box."""
    if set(WAITING) <= set(stages):
        return ["waiting", *(stage for stage in stages if stage not in WAITING)]
    return list(stages)


def diagram() -> str:
    lines = ["stateDiagram-v2", "    direction LR", "    state waiting {"]
    lines += [f"        {stage}" for stage in WAITING]
    lines += ["    }", "    [*] --> waiting: submitted"]
    for event, olds, news in TRANSITIONS:
        arrows = [(old, new) for old in _nodes(olds) for new in _nodes(news) if old != new]
        lines += [f"    {old} --> {new}: {event}" for old, new in arrows]
    return "\n".join(lines)


def page() -> str:
    text = PAGE.read_text(encoding="utf-8")
    return re.sub(r"(?s)```mermaid\n.*?```", f"```mermaid\n{diagram()}\n```", text)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
