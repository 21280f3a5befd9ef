"""Whole sequences, and state that the caller keeps."""

import math
from typing import NamedTuple

from numpy.typing import ArrayLike

from . import _core
from ._model import Model, core_of
from ._nests import Nest


class RnnResult(NamedTuple):
    """What `Session.run` returns.

    Attributes:
        outputs: The outputs of all steps, with steps and batch in the same order as the inputs.
        state: Each row's state after its last step, as arrays [batch, ...].
    """

    outputs: Nest
    state: Nest


def to_milliseconds(name: str, seconds: float | None) -> int | None:
    """Rounds up, so that a short time is not zero."""
    if seconds is None:
        return None
    if not 0 < seconds < 1e9:
        raise ValueError(f"{name}: expected a number of seconds above 0, got {seconds}")
    return math.ceil(seconds * 1000)


def to_count(name: str, value: int) -> int:
    """Checks that the value is an integer of 32 bits. The library checks its range."""
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name}: expected an integer, got {type(value).__name__}")
    if abs(value) >= 2**31:
        raise ValueError(f"{name}: {value} is too large")
    return int(value)


class Session:
    """Runs a model over batches of sequences. Calls from several threads run one at a time.

    Args:
        model: The model to run.
        threads: The most threads that a call may use, including the caller's.
        time_limit: The seconds after which a call raises `LimitExceededError`.

    Attributes:
        model: The model that it runs.
    """

    def __init__(self, model: Model, *, threads: int = 1, time_limit: float | None = None) -> None:
        limit = to_milliseconds("time_limit", time_limit)
        self._session = _core.Session(core_of(model), to_count("threads", threads), limit)
        self.model = model

    def run(
        self,
        inputs: Nest,
        state: Nest = None,
        *,
        lengths: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        time_major: bool = True,
        reverse: bool = False,
    ) -> RnnResult:
        """Runs all the steps.

        Args:
            inputs: Arrays [steps, batch, ...], or [batch, steps, ...] if not `time_major`. For a
                graph they are a dict by name, and a step is one call of it.
            state: Arrays [batch, ...], as the last call gave them. The new state comes back in the
                same types of container. None, for all or any part, is the model's initial state.
            lengths: The steps of each row. Past them its outputs are zeros.
            mask: Instead of `lengths`, a bool for each step of each row.
            time_major: Whether the steps come before the batch in inputs and outputs.
            reverse: Runs each row from its last step to its first.
        """
        result = self._session.run(inputs, state, lengths, mask, time_major, reverse)
        return tuple.__new__(RnnResult, result)  # a third of the constructor's time
