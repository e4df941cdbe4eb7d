"""The `tuirunner` command's entry point."""

import gc


def main() -> None:
    # Importing makes many objects and no garbage, so collections would only slow the start.
    gc.disable()
    from tuirunner.cli import main as command

    command.main()


if __name__ == "__main__":
    main()
