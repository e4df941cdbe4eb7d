from tests.runner.conftest import serve

__all__ = ["serve"]
