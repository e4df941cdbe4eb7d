"""Whatever is typed, a verb ends with a status, and says nothing that a terminal would obey."""

from hypothesis import given
from hypothesis import strategies as st

from tuirunner.cli.verbs import index

# The others wait, start processes or write files.
VERBS = """add list show status summary logs cancel retry discard priority front hold release freeze
    thaw pause resume limit export events""".split()  # noqa: SIM905
VERBS += [f"schedule {word}" for word in ("add", "list", "remove", "pause", "run")]
LEFT_OUT = {"home", "file", "each", "wait", "follow", "path"}
WORDS = st.sampled_from(
    [
        *("1", "2-3", "last", "0", "-1", "9" * 18, "1h", "18:30", "@daily", "failed", "exit"),
        *("a", "a=1,2", "{a}", "", " ", ",", "--", "%_!", "'", "日本", "\udcff", "\x1b[2J", "a\nb"),
    ]
)


@st.composite
def command_lines(draw):
    name = draw(st.sampled_from(VERBS))
    options = [each for each in index.load(name).options if each.name not in LEFT_OUT]
    words = name.split()
    for option in draw(st.lists(st.sampled_from(options), max_size=3)):
        words += [f"--{option.name}", *([draw(WORDS)] if option.value else [])]
    return words + draw(st.lists(WORDS, max_size=2))


@given(command_lines())
def test_any_command_line(call, queue, words):
    queue.submit("true")
    result = call(*words, status=None)
    assert result.status in (0, 1, 2)
    assert (result.out + result.err).replace("\n", "").isprintable()
    assert "cannot use the store" not in result.err
