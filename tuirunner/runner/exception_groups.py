"""Exception groups, which a nursery raises even for one exception."""


def lone(error: BaseException) -> BaseException:
    """The only exception in a group, however deep; a group of several is left as it is."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return error
