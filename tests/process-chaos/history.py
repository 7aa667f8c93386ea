"""What was ordered, acknowledged and seen, and whether the log agrees."""

import time
from array import array
from collections import Counter
from itertools import islice

import hublog

Append = tuple[str, int]
"""A writer's name, and the number of its append."""

SMALL_STEP_SECONDS = 5


class History:
    def __init__(self) -> None:
        self.ordered_records = self.stored_records = self.acknowledged = 0
        self.unacknowledged: dict[Append, int] = {}
        """The offsets of appends that are in the log, though their writers have not said so."""
        self.seen: Counter[str] = Counter()
        self._orders: dict[Append, tuple[int, int]] = {}
        self._acks: dict[Append, int] = {}
        self._next_numbers: Counter[str] = Counter()
        # A hash of each record's line, as whoever came to it first had it.
        self._lines = array("q")
        self._cursors: dict[str, bytes] = {}
        self.audited: str | None = None
        self.tenant: Counter[str] = Counter()
        """The `steps` that the tenant has been told of, and the customers that it has `erased`."""
        self._audited_at = time.time()

    def order(self, writer: str, number: int, records: int, padding: int) -> None:
        self._orders[writer, number] = (records, padding)
        self.ordered_records += records

    def acknowledge(self, writer: str, number: int, offset: int) -> None:
        assert (writer, number) not in self._acks, f"{writer} acknowledges {number} twice"
        self._acks[writer, number] = offset

    def see(self, follower: str, line: bytes) -> None:
        if line.split(b" ", 4)[3].startswith(b"tenant/"):
            return
        self._agree(follower, self.seen[follower], line)
        self.seen[follower] += 1
        self._cursors[follower] = line.split(b" ", 3)[2]

    def saved_cursor(self, follower: str) -> str:
        return self._cursors.get(follower, b"earliest").decode()

    def _agree(self, reader: str, nth: int, line: bytes) -> None:
        if nth == len(self._lines):
            self._lines.append(hash(line))
        assert self._lines[nth] == hash(line), f"as record number {nth}, {reader} has {line[:200]!r}, unlike the others"

    def audit(self, log: hublog.Log) -> None:
        """Reads on from the last audit, which retention must not have passed."""
        earliest, self._audited_at = self._audited_at - SMALL_STEP_SECONDS, time.time()
        records = iter(log.read(after=self.audited, prefix="from/"))
        for first in records:
            writer, number = first.topic.removeprefix("from/"), int(first.id.split(".")[0])
            assert number == self._next_numbers[writer], f"{writer}'s append {number} is repeated or out of order"
            self._next_numbers[writer] += 1
            stamped = first.timestamp.timestamp()
            assert earliest < stamped < time.time() + SMALL_STEP_SECONDS, f"{writer}'s wrong clock was believed"
            count, padding = self._orders.pop((writer, number))
            batch, data = [first, *islice(records, count - 1)], "é" + "x" * padding
            expected = [(first.offset + index, first.topic, f"{number}.{index}") for index in range(count)]
            assert [(it.offset, it.topic, it.id) for it in batch] == expected, f"the batch at {first.offset} is broken"
            for it in batch:
                assert it.data.decode() == data, f"the record at {it.offset} has other data"
                line = f"saw {it.offset} {it.cursor} {it.topic} {it.id} {data}"
                self._agree("the log", self.stored_records, line.encode())
                self.stored_records += 1
            self.unacknowledged[writer, number] = first.offset
            self.audited = batch[-1].cursor

        for append, offset in self._acks.items():
            stored_at = self.unacknowledged.pop(append, None)
            assert stored_at == offset, f"{append} was acknowledged at {offset}, and is at {stored_at}"
        self.acknowledged += len(self._acks)
        self._acks.clear()
        assert len(self._lines) == self.stored_records, "a follower saw a record that the log does not have"
        report = log.verify()
        assert not report.damage and not report.damaged_indexes, report
