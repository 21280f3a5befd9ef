"""The exceptions that Python has no class for, and the library's warnings."""

import warnings

from . import _core


class BadFileError(ValueError):
    """A model's file or an exported state is damaged, or is not what it should be."""


class LimitExceededError(RuntimeError):
    """A load or a call reached a limit on its size or time."""


class StreamNotFoundError(LookupError):
    """The stream was closed, or has expired."""


class StreamExistsError(ValueError):
    """A stream with this id is open already."""


class OverloadedError(RuntimeError):
    """The table of streams or the batcher's queue is full for now."""


def issue_warnings() -> None:
    """Issues the library's logged warnings, attributed to the caller of this function's caller."""
    for message in _core.take_warnings():
        warnings.warn(message, stacklevel=3)
