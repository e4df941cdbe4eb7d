"""Write the key table in docs/console.md from the registry of actions."""

import re
from pathlib import Path

from tuirunner.console.actions import GROUPS, key_label

PAGE = Path(__file__).parent.parent / "docs" / "console.md"
TABLE = re.compile(r"(?<=<!-- keys -->\n).*(?=<!-- /keys -->)", re.DOTALL)


def key_table() -> str:
    rows = ["| | Keys | Does | Read-only |", "|---|---|---|---|"]
    for group, actions in GROUPS.items():
        for action in actions:
            heading = f"**{group}**" if action is actions[0] else ""
            keys = " ".join(f"`{key_label(key)}`" for key in action.keys)
            rows.append(
                f"| {heading} | {keys} | {action.help} | {'' if action.writes else 'yes'} |"
            )
    return "\n".join(rows) + "\n"


def current(page: str) -> str:
    return TABLE.sub(lambda _: key_table(), page)


if __name__ == "__main__":
    PAGE.write_text(current(PAGE.read_text("utf-8")), "utf-8")
