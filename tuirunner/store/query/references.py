"""The jobs that `last`, a job's name and `@GROUP` stand for."""

from tuirunner.model.errors import NoSuchJob
from tuirunner.model.groups import is_automatic
from tuirunner.model.ids import Ids
from tuirunner.model.selection import Selection
from tuirunner.model.units import shown
from tuirunner.store.db.database import Database
from tuirunner.store.query import groups, rows
from tuirunner.store.query.groups import GroupRow

_OF_GROUP = "SELECT id FROM jobs WHERE group_name = ? AND group_name <> ''"
_NAMED = "name = ? AND name <> '' AND project = ?"
_MOST_AT_ONCE = 10_000  # jobs that formats 1 and 2 stored in one transaction


def expand(
    db: Database, selection: Selection, *, strict: bool = False
) -> tuple[Selection, GroupRow | None]:
    """The same selection with all its references as ids or, if it names one group and no other
    job, that group. With `strict`, a reference that names nothing raises `NoSuchJob`."""
    if not (selection.last or selection.groups or selection.names):
        return selection, None
    ids, found = Ids(selection.ids or ()), []

    def missing(why: str) -> None:
        if strict:
            raise NoSuchJob(why)

    if selection.last:
        latest, group = _last(db)
        if group:
            found.append(group)
        elif latest:
            ids.extend(latest)
        else:
            missing("no job has been submitted yet")
    for name in selection.groups:
        if group := groups.named(db, rows.storable(name)):
            found.append(group)
        elif job_id := _lone_job(db, name):
            ids.extend([job_id])
        else:
            missing(_no_group(name))
    for project, name in selection.names:
        if not (named := _named(db, project, name)):
            missing(f"project {project} has no job named {shown(name)}")
        ids.extend(named)
    plain = selection._replace(last=False, groups=(), names=())
    if len(found) == 1 and not ids:
        return plain._replace(ids=None), found[0]
    for group in found:
        ids.extend(sorted(job_id for (job_id,) in db.stream(_OF_GROUP, (group.name,))))
    return plain._replace(ids=ids), None


def _no_group(name: str) -> str:
    return f"there is no group {shown(name)}; `tuirunner groups` lists them"


def existing_group(db: Database, name: str) -> GroupRow:
    if group := groups.named(db, rows.storable(name)):
        return group
    raise NoSuchJob(_no_group(name))


def incomplete_group(db: Database, ids: Ids) -> str | None:
    """A group that began with one of these jobs, and is still loading or was cut short."""
    found = db.query("SELECT name, first_job FROM group_loads JOIN job_groups ON name = group_name")
    return next((name for name, first_job in found if first_job in ids), None)


def _lone_job(db: Database, name: str) -> int | None:
    """A job that was submitted alone has no group, but `@ID` stands for it all the same."""
    if not is_automatic(name) or len(name) > 18:
        return None
    found: int | None = db.value(
        "SELECT id FROM jobs WHERE id = ? AND group_name = ''", (int(name),)
    )
    return found


def _last(db: Database) -> tuple[Ids, GroupRow | None]:
    """The ids of the latest submission, and the group that has just those jobs, if one has."""
    job_id = db.value("SELECT last_submitted FROM state")
    if (job_id or 0) >= 0:
        return Ids([job_id] if job_id else ()), None
    jobs, names = zip(*db.query("SELECT jobs, group_name FROM last_submission"), strict=True)
    ids = Ids.from_text(" ".join(jobs)).ascending()
    group = groups.named(db, names[0]) if len(names) == 1 else None
    is_whole = group and ids.runs[0][0] <= group.first_job and group.last_job <= ids.runs[-1][-1]
    return ids, group if is_whole else None


def _named(db: Database, project: str, name: str) -> list[int]:
    params = rows.storable(name), rows.storable(project)
    for latest in rows.select(db, f"{_NAMED} ORDER BY id DESC LIMIT 1", params):
        first, same = latest.id - _MOST_AT_ONCE, ("submitted_at", latest.submitted_at)
        if latest.submission:
            first, same = latest.submission, ("submission", latest.submission)
        return db.column(
            f"SELECT id FROM jobs WHERE {_NAMED} AND id >= ? AND {same[0]} = ? ORDER BY id",
            (*params, first, same[1]),
        )
    return []
