from tests.operations.homes import demo, odd, relay  # noqa: F401
