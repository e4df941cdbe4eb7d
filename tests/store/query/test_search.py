"""A search finds a command as it is shown."""

import random

import pytest

from tests.support import both_databases
from tuirunner import Selection
from tuirunner.present.text import command_text
from tuirunner.store.query.search import MOST_WORDS

pytestmark = both_databases
VALUES = ["a.csv", "b c", "it's", "", 'q",', "back\\", "100%", "日本", "x_1"]


@pytest.mark.parametrize("shell", ["/bin/sh", "/bin/fish"])
def test_any_part_of_a_shown_command_finds_just_the_jobs_that_show_it(queue, shell):
    jobs = [
        {
            "command": "train --lr {lr} seed{seed}x {lr}{seed}",
            "matrix": ["lr=0.1,0.02", "seed=7,8"],
        },
        {"command": 'cp {} "to {.}.bak" \\; echo "$HOME"', "each": VALUES},
        {"command": "wc {} | sort", "each": VALUES, "batch": 4},
    ]
    queue.submit_many([job | {"shell": shell} for job in jobs])
    shown = {job.id: command_text(job.spec) for job in queue.jobs()}
    assert len(queue.ids(Selection(match="lr 0.02"))) == 2
    pick = random.Random(1)
    for job_id, text in shown.items():
        cuts = [sorted(pick.sample(range(len(text) + 1), 2)) for _ in range(4)]
        for part in (
            text,
            '"',
            *(text[start:end] for start, end in cuts if text[start:end].strip()),
        ):
            expected = [other for other in shown if part.lower() in shown[other].lower()]
            assert list(queue.ids(Selection(match=part))) == expected, (job_id, part)


def test_a_list_of_words_is_found_with_or_without_its_quotes(queue):
    one, ten = (queue.submit(["echo", f"run {number}", "it's"]) for number in (1, 10))
    assert list(queue.ids(Selection(match="echo run 1"))) == [one, ten]
    assert list(queue.ids(Selection(match="echo 'run 1'"))) == [one]
    assert list(queue.ids(Selection(match=command_text(queue.job(ten).spec)))) == [ten]


def test_the_end_of_a_large_batch_is_found(queue):
    last = MOST_WORDS * 20
    ids = queue.submit_many([{"command": "wc {} | sort", "each": range(last + 1), "batch": 9999}])
    assert queue.ids(Selection(match=f"{last - 1} {last} | sort")) == ids
