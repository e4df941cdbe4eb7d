"""Ways to fill a store: the fields of its nth job."""

SHAPES = {
    "one project": lambda n: {},
    "finished": lambda n: {},
    "scheduled": lambda n: {"delay": "1h"},
    "one key": lambda n: {"key": "gpu"},
    "a key each": lambda n: {"key": f"k{n}"},
    "a priority each": lambda n: {"priority": n},
    "a full project": lambda n: {"project": "full", "priority": n},
    "a chain": lambda n: {"name": f"n{n}", "needs": [f"n{n - 1}"] if n else []},
    "a project each": lambda n: {"project": f"p{n}", "priority": n % 3},
}
