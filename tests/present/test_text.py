import pytest

from tuirunner.model.spec import JobSpec
from tuirunner.present.text import (
    command_text,
    fit,
    output_text,
    plain,
    terminal_line,
    title,
    width,
)


@pytest.mark.parametrize(
    "text", ["[/", "[red]x[/red]", "[INFO] :smile:", "日本 é\xa0👩‍💻", "a\\nb"]
)
def test_ordinary_text_is_shown_as_typed(text):
    assert plain(text) == terminal_line(text.encode()) == text


def test_plain_hides_nothing_but_colour():
    text = "\x1b[31ma\x1b[0m\tb\nc\x1b]0;rm -r x\x07\x9b2J\u202e\udcff"
    assert plain(text) == "a b\\nc\\x1b]0;rm -r x\\x07\\x9b2J\\u202e\ufffd"


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        (b"\x1b[1;38:5:9mred\x1b[0m\r\n", "\x1b[1;38:5:9mred\x1b[0m"),
        (b" 10%\r 50%\r100%\r", "100%"),
        (b"old\x1b[2K\x1b[1Gnew", "new"),
        (b"\x1b[31ma\x1b[0m\x1b[32m 10%\r100%", "\x1b[0m\x1b[32m100%"),
        (b"done\r\x1b[0m", "done\x1b[0m"),
        (b"wait |\b/\b-\bok", "wait ok"),
        (b"N\bNA\bA", "NA"),
        (b"a\x1b[2J\x1b[H\x1bc\x1b(0\x1b[?1049hb\x07\x00", "ab"),
        (b"a\x1b]0;title\x07b\x1b]52;c;c2VjcmV0\x1b\\c\x1bPq#0\x1b\\d", "abcd"),
        (b"\x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\", "link"),
        (b"a\xc2\x9b2Jb\xc2\x9d0;t\xc2\x9cc\x1b[>4;2md\x1b[", "abcd"),
        (b"\xff\xe6\x97", "\ufffd\ufffd"),
        ("\x1b[1m日\tb".encode(), "\x1b[1m日      b"),
    ],
)
def test_colour_is_kept_progress_collapsed_and_the_rest_dropped(output, shown):
    assert terminal_line(output) == shown
    assert output_text(output) == plain(shown)


def test_a_command_is_shown_as_it_would_be_typed():
    assert command_text(JobSpec(("printf", "%s", "a b", ""))) == "printf %s 'a b' ''"
    assert (
        command_text(JobSpec('cp "${2}" "${1}".x "${3}"', ("a b", "c")))
        == """cp c 'a b'.x "${3}\""""
    )
    assert command_text(JobSpec('rm "${@}"', ("a", "$b"))) == "rm a '$b'"
    assert title(JobSpec("a\nb\n")) == "a\\nb"
    assert title(JobSpec("a", name="\x1bcname")) == "\\x1bcname"


def test_text_is_fitted_by_cells():
    assert [*map(width, ("abc", "日本", "e\u0301"))] == [3, 4, 1]
    assert [fit("日本語", cells) for cells in (7, 6, 5, 4, 1, 0)] == [
        "日本語 ", "日本語", "日本…", "日 …", "…", "",
    ]  # fmt: skip
    assert fit("abcdef", 5, "...") == "ab..."
