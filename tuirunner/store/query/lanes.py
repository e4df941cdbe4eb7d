"""Pieces of SQL about lanes and their bundles, which readers and writers share."""

from collections.abc import Collection

from tuirunner.store.query.rows import label_text


def open_lanes(project: str, runs_on: str, key: str) -> str:
    """The FROM and WHERE for a bundle's open lanes. The arguments are SQL expressions."""
    return f"""FROM lanes WHERE project = {project} AND runs_on = {runs_on}
               AND front_key = {key} AND open = 1"""


def of_project(column: str, project: str) -> str:
    """SQL for a column of `fronts` that is about the whole project, read from its plain bundle."""
    return f"""(SELECT {column} FROM fronts plain
                WHERE plain.project = {project} AND plain.runs_on = '' AND plain.key = '')"""


def labels_lacking(runs_on: str, labels: Collection[str]) -> str:
    """What is left of a stored `runs_on` once these labels are struck out."""
    for label in labels:
        runs_on = runs_on.replace(label_text([label]), "")
    return runs_on


def label_sets(labels: Collection[str]) -> str:
    """SQL that defines the table `met (runs_on)`, of the sets of labels that a runner with these
    labels could be asked for. Its parameters are the labels, each as `label_text` gives it.

    Starting from the empty set, a label is added only if some backlog's set begins that way. So the
    backlogs that ask for other labels are never read, however many they are.
    """
    offered = ", ".join(["(CAST(? AS TEXT))"] * len(labels))
    if not offered:
        return "WITH met (runs_on) AS (SELECT CAST('' AS TEXT))"
    # Whatever follows in a longer set begins with "[", which sorts before "]".
    return f"""
        WITH RECURSIVE offered (label) AS (VALUES {offered}), met (runs_on) AS (
            SELECT CAST('' AS TEXT)
            UNION SELECT met.runs_on || label FROM met, offered WHERE (
                SELECT 1 FROM backlogs b WHERE b.runs_on >= met.runs_on || label
                AND b.runs_on < met.runs_on || label || ']'
                ORDER BY b.runs_on, b.key, b.project LIMIT 1
            ) = 1)"""
