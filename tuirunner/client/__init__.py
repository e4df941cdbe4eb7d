"""The operations and views that every front end shares."""


def load_all() -> None:
    """Import now what a queue would import at first use.

    A process that lives long may outlive an upgrade, and must not load the next version's files.
    """
    # fmt: off
    from tuirunner.client import changing, drafts, own_job, submitting  # noqa: F401, I001
    from tuirunner.store import (  # noqa: F401
        copying, describing, finding, inbox, job_control, linking, logs, paging, reports, schedules,
        stop_catcher, stuck, submissions, summaries, superseding,
    )
    # fmt: on
