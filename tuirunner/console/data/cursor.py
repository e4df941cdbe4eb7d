"""A place in a list that is longer than the screen."""


class Cursor:
    def __init__(self) -> None:
        self.index = 0
        self.top = 0  # the first row in sight
        self.total = 0
        self.height = 1

    @property
    def in_sight(self) -> range:
        return range(self.top, min(self.total, self.top + self.height))

    def place(self, index: int) -> None:
        """Go to the nearest row that exists, and scroll no further than it takes to see it."""
        self.index = max(0, min(index, self.total - 1))
        top = min(self.top, self.index, self.total - self.height)
        self.top = max(0, top, self.index - self.height + 1)
