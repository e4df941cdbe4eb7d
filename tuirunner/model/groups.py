"""Groups: jobs that were submitted together, or were given the same `group`."""

MARK = "@"  # before a group's name, wherever a job's id could stand

# In a dependency, a whole group is one parent. Its number is below that of any job or barrier.
FIRST_PARENT = -(2**62)


def group_in(reference: int | str) -> str | None:
    """The name of the group that an item of `needs` or `after` stands for, if it is one."""
    return reference[1:] if isinstance(reference, str) and reference.startswith(MARK) else None


def is_automatic(name: str) -> bool:
    """Whether it is named for its first job's id."""
    return name.isascii() and name.isdecimal()


def as_parent(group_id: int) -> int:
    return FIRST_PARENT - group_id


def is_group(parent: int) -> bool:
    return parent < FIRST_PARENT


def job_or_group(reference: int | str) -> str:
    """In words: "job 3" or "@sweep"."""
    return f"job {reference}" if isinstance(reference, int) else reference
