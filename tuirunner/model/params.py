"""The values that made a job, by name."""

EACH = "each"  # the parameter that holds a job's value of `each`
LIKE_UNDERSCORE = " -"


def loose(name: str) -> str:
    """What all spellings of a name share, so that `learning_rate` finds `Learning Rate`."""
    for character in LIKE_UNDERSCORE:
        name = name.replace(character, "_")
    return name.lower()
