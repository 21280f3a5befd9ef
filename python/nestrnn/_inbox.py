"""Brings a batcher's answers to the futures of an event loop."""

import asyncio
import itertools
import os
from typing import Any

from . import _core


class Inbox:
    """One for each event loop, which all batchers share."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.mailbox = _core.Mailbox()
        self.tickets = itertools.count()
        self.futures: dict[int, asyncio.Future[Any]] = {}
        loop.add_reader(self.mailbox.fileno(), self._deliver)

    def _deliver(self) -> None:
        for ticket, output, error in self.mailbox.take():
            future = self.futures.pop(ticket, None)
            if future is None or future.done():
                continue  # its task was cancelled
            if error is None:
                future.set_result(output)
            else:
                future.set_exception(error)


_inboxes: dict[asyncio.AbstractEventLoop, Inbox] = {}
# A child that read its parent's mailbox would take the parent's wake-ups.
os.register_at_fork(after_in_child=_inboxes.clear)


def inbox_of(loop: asyncio.AbstractEventLoop) -> Inbox:
    """Returns the loop's inbox. Call it on the loop's own thread."""
    inbox = _inboxes.get(loop)
    if inbox is None:
        for other in list(_inboxes):
            if other.is_closed():
                _inboxes.pop(other, None)
        inbox = _inboxes[loop] = Inbox(loop)
    return inbox
