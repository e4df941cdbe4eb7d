"""The topics under which the console's form and the command line's help list a job's fields."""

from tuirunner.model.spec import CALL_FIELDS

# In order. Most jobs need only those with no topic. A few names are of options that are no field.
TOPICS = {
    "": ("command", "project", "priority", "name", "timeout"),
    "Many jobs": (
        *("each", "matrix", "table", "commands", "file", "group", "group_limit", "max_failures"),
        *("params", "batch", "null", "no_header", "separator"),
    ),
    "When": ("needs", "after", "at", "delay", "hold", "retries", "backoff"),
    "Resources": ("cpus", "memory", "gpus", "resources", "key", "on_conflict", "runs_on"),
    "Skipping": ("inputs", "outputs", "force", "unique"),
    "Python": CALL_FIELDS,
    "Process": (
        *("cwd", "env", "stdin", "tty", "interactive", "background", "shell"),
        *("inherit_env", "no_inherit_env"),
    ),
    # It also takes whatever is not named here.
    "Other": ("tags", "args"),
}
