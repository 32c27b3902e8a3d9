"""A saved run keeps its game, though the same parameters may give another in a later release."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_ARE_IN_FORCE = ContextVar("earlier_rules", default=False)


class RevisedGame:
    """A loaded game whose factory asks `uses_earlier_rules`."""


def uses_earlier_rules() -> bool:
    """Whether a factory is to build what it built for the runs of earlier releases."""
    return _ARE_IN_FORCE.get()


@contextmanager
def earlier_rules() -> Iterator[None]:
    token = _ARE_IN_FORCE.set(True)
    try:
        yield
    finally:
        _ARE_IN_FORCE.reset(token)
