"""Keeping each group's *head*: the first of its jobs in line, where lists put the group.

It is kept only while none of the group's jobs runs, so a busy group pays nothing for it.
"""

from collections.abc import Collection

from tuirunner.model.states import LINE
from tuirunner.store.db.database import Database

_FIRST_OF_EACH_STAGE = [
    f"""SELECT * FROM (
            SELECT {rank} AS place, stage, sort_key, id FROM jobs
            WHERE group_name = ? AND group_name <> '' AND stage = '{stage}'
            ORDER BY sort_key, id LIMIT 1) AS first_{stage}"""
    for rank, stages in enumerate(LINE[1:])
    for stage in stages
]
_REFRESH = f"""
    UPDATE job_groups SET (head_stage, head_key, head) = (
        SELECT stage, sort_key, id FROM ({" UNION ALL ".join(_FIRST_OF_EACH_STAGE)}) AS firsts
        ORDER BY place, sort_key, id LIMIT 1
    ) WHERE name = ? AND running = 0"""


def refresh(db: Database, names: Collection[str]) -> None:
    if names:
        db.execute_many(_REFRESH, [[name] * (len(_FIRST_OF_EACH_STAGE) + 1) for name in names])
