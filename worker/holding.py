"""The jobs that one device holds, shared between its claim loop and the heartbeat."""

import threading
from collections import defaultdict
from collections.abc import Collection, Iterable

from ..store.packs import Ticket


class Holding:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tickets: dict[int, Ticket] = {}
        self._shares: dict[Ticket, float] = {}
        self._lines: dict[Ticket, list[str]] = defaultdict(list)

    def take(self, tickets: Iterable[Ticket]) -> None:
        with self._lock:
            self._tickets = {ticket.job: ticket for ticket in tickets}
            self._shares = dict.fromkeys(self._tickets.values(), 0.0)

    def training(self) -> list[Ticket]:
        with self._lock:
            return list(self._tickets.values())

    def leased(self) -> dict[Ticket, float]:
        """Each ticket whose lease must be renewed, with the share of its job that is done."""
        with self._lock:
            return dict(self._shares)

    def advance(self, shares: dict[int, float], lines: Iterable[tuple[int, str]]) -> None:
        with self._lock:
            self._shares |= {self._tickets[job]: share for job, share in shares.items() if job in self._tickets}
            for job, line in lines:
                self._lines[self._tickets[job]].append(line)

    def say(self, lines: Collection[str]) -> None:
        """Add lines to the log of every job in training."""
        self.advance({}, [(ticket.job, line) for ticket in self.training() for line in lines])

    def drain_lines(self) -> dict[Ticket, list[str]]:
        with self._lock:
            lines, self._lines = self._lines, defaultdict(list)
        return lines

    def end(self, job: int) -> tuple[Ticket, list[str]]:
        """The job is out of training, though its lease is still renewed until `drop`."""
        with self._lock:
            ticket = self._tickets.pop(job)
            return ticket, self._lines.pop(ticket, [])

    def drop(self, ticket: Ticket) -> None:
        with self._lock:
            del self._shares[ticket]
