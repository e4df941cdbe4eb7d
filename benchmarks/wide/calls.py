"""The methods of `Queue`. Each step's name begins with its method's."""

from collections.abc import Iterable, Iterator
from typing import Any, get_args

from benchmarks.wide.scene import FILTERS, MINE, Scene, Stopwatch
from tuirunner import ALL, Queue, Selection
from tuirunner.jobspec.selection import parse_filter
from tuirunner.model.selection import Order

# The first four read no job. Verbs time the others, and do little else.
_NOT_TIMED = {"close", "interrupt", "read_only", "migrated_to"}
_NOT_TIMED |= {"backup", "restore", "wait_drained", "submit_file", "failed_before", "halted"}
_NOT_TIMED |= {"add_schedules", "apply_schedules", "export_schedules", "schedule_sources"}
_NOT_TIMED |= {"most_at_once"}


def untimed(steps: Iterable[str]) -> set[str]:
    timed = {step.partition("(")[0] for step in steps if "(" in step}
    return {name for name in dir(Queue) if not name.startswith("_")} - timed - _NOT_TIMED


class _Caller:
    def __init__(self, queue: Queue, watch: Stopwatch) -> None:
        self._queue, self._watch = queue, watch

    def __call__(self, step: str, *args: Any, **options: Any) -> Any:
        def whole() -> Any:
            result = getattr(self._queue, step.partition("(")[0])(*args, **options)
            return list(result) if isinstance(result, Iterator) else result

        return self._watch(step if "(" in step else f"{step}()", whole)


def prompt(scene: Scene, watch: Stopwatch) -> None:
    """Those that should cost the same whatever is stored."""
    watch("connect()", scene.store.connect).close()
    for _ in range(5):
        watch("a start", scene.runner.finish, max(scene.runner.running))
    call = _Caller(scene.queue, watch)
    _look(scene, call)
    _page(scene, call)
    watch("outline()", _ends_of_outline, scene.queue)
    _change(scene, call)
    _steer(call)


def _look(scene: Scene, call: _Caller) -> None:
    for method in (
        *("changes", "status", "runners", "counts", "summary"),
        *("keys", "schedules", "finished_attempts", "history", "progress"),
        *("recent_commands", "has_runner_to_succeed"),
    ):
        call(method)
    for method in ("job", "details", "log", "graph"):
        call(method, scene.size // 2)
    for method in ("jobs", "specs", "results", "counts", "summary"):
        call(f"{method}(a project)", MINE)
    call("jobs(limit)", limit=20)
    call("summary(since)", Selection(since=1800))
    call("timeline", 300)
    cursor = call("event_cursor") - 20
    call("subjects", call("events", cursor)[-1])
    call("discarded", call("ids", MINE), cursor)
    call("usage", scene.runner.running)
    call("follow", scene.failed)
    call("output", scene.failed)
    call("up_to_date", scene.queue.ids(MINE))
    call("groups(the latest)", limit=20)
    call("groups(unfinished)", limit=20, unfinished=True)
    group = f"@{call('group', scene.group).name}"
    for method in ("as_parents", "count", "graph"):
        call(f"{method}(a group)", group)
    for method in ("page", "jobs", "results"):
        call(f"{method}(a group)", group, limit=20)


def _page(scene: Scene, call: _Caller) -> None:
    total = call("count")
    for order in get_args(Order):
        page = call(f"page(by {order})", order=order)
        call(f"position(by {order})", page[-1].id, order=order)
        call(f"page(a project by {order})", MINE, order=order)
        if order != "time":
            call(f"page(the last by {order})", offset=total - 50, order=order)
    for text in FILTERS:
        selection = parse_filter(text)
        call(f"count({text})", selection)
        call(f"page({text})", selection)
        call(f"jobs({text}, limit)", selection, limit=20)


def _ends_of_outline(queue: Queue) -> None:
    with queue.outline({}) as outline:
        for offset in (0, max(0, outline.total - 50)):
            outline.position(outline.page(offset, 50)[-1].subject)


def _change(scene: Scene, call: _Caller) -> None:
    few = call("submit_many", [{"command": "true", "project": "mine"}] * 20)
    one = call("submit", "true", project="mine", needs=[min(few)], unique="one")
    call("set_priority", one, 3)
    call("edit", one, scene.queue.job(one).spec)
    call("draft", one).close()
    call("set_fields", few, {"retries": 1})
    call("get_call", call("call", "operator:neg", 1).id)
    scene.queue.discard(scene.queue.cancel(Selection(last=True)).ids)
    for method in ("front", "hold", "release", "cancel", "wait", "retry", "cancel", "discard"):
        call(method, one)
    for method in ("cancel", "discard"):
        call(f"{method}(20)", few)
    for method in ("freeze", "thaw"):
        call(method, ALL)
    call("retry(failed)", Selection(states=("failed",)), dry_run=True)


def _steer(call: _Caller) -> None:
    call("pause(a project)", "default")
    call("page(a project is paused)")
    call("pause")
    call("page(all is paused)")
    call("resume")
    for limit in (2, None):
        call("set_limit(key)", limit, key="gpu")
        call("set_limit(project)", limit, project="default")
    call("drain")
    call("abort_drain")
    call("schedule", "yearly", "true", cron="@yearly", project="mine")
    for method in ("pause_schedule", "resume_schedule", "run_schedule", "remove_schedule"):
        call(method, "yearly")


def far(scene: Scene, watch: Stopwatch) -> None:
    """Those that pass over half of the jobs in an index, or read every group."""
    call = _Caller(scene.queue, watch)
    call("groups")
    [job] = call("page(the middle)", offset=scene.size // 2, limit=1)
    call("position(the middle)", job.id)


def long(scene: Scene, watch: Stopwatch) -> None:
    """Those that read every job."""
    call = _Caller(scene.queue, watch)
    call("count(some text)", Selection(match="some text"))
    call("count(since:30d)", Selection(since=30 * 86400))
    call("page(the last by time)", offset=scene.queue.count() - 50, order="time")
    call("count(param:seed=5)", Selection(params={"seed": "5"}))
    call("count(runner:real)", Selection(runners=("real",)))


def whole_group(scene: Scene, watch: Stopwatch) -> None:
    """Those that read every job of a group."""
    call = _Caller(scene.queue, watch)
    call("count(a group's param:seed=5)", Selection(groups=(scene.group,), params={"seed": "5"}))
    call("summary(a group)", f"@{scene.group}")
    call("results(a group's best)", f"@{scene.group}", sort="loss", limit=20)


def with_a_runner(queue: Queue, watch: Stopwatch) -> None:
    call = _Caller(queue, watch)
    mine = call("options", project="mine")
    for name in ("in a new worker", "in a warm one"):
        watch(f"a call's result, {name}", lambda: mine.call(abs, -1).result())
    with call("executor", project="mine") as executor:
        watch("a map of 20", lambda: list(executor.map(abs, range(20))))
    job_id = queue.submit("read one; read two", project="mine", interactive=True)
    call("send", job_id, "one")
    call("attach", job_id).close()
    call("send", job_id, "two")
    queue.wait(job_id)
    for method in ("pause_runner", "resume_runner"):
        call(method, "real")
