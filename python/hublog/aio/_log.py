"""The log for asyncio."""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from types import EllipsisType
from typing import TYPE_CHECKING, Any, TypeVar

from .. import _native
from .._appended import Appended
from .._arguments import Data, Directory, Duration, Names, Options, PageStart, Progress, ScheduleOptions, Start, Unique
from .._errors import InvalidTypeError
from .._message import BatchItem
from .._native import Job, Record, seconds
from .._reports import (
    BackupReport,
    ClockReport,
    ClusterStatus,
    Info,
    PackReport,
    Page,
    RepairReport,
    RestoreReport,
    Scheduled,
    Topic,
    TopicChange,
    TopicEnd,
    VerifyReport,
)
from ._channel import CALLS_PER_TURN, Channels, new_token
from ._groups import GroupCalls
from ._handler import drain_handlers
from ._opening import Opening, OpeningReader
from ._reading import Listing, Reader, Subscription, Watch
from ._retention import Retention
from ._state import Snapshots, State
from ._thread import on_thread
from ._writer import TopicWriter

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

T = TypeVar("T")

# A short read with its records takes about as long as this many appends or lookups.
CALLS_PER_READ = 8


def open(path: Directory, **options: Unpack[Options]) -> Opening[Log]:
    """Opens a log as `hublog.open` does. Use it with `await` or `async with`."""

    async def opened() -> Log:
        return Log(await on_thread(lambda _: _native.open(path, **options)))

    return Opening(opened())


async def repair(path: Directory, *, dry_run: bool = False, progress: Progress | None = None) -> RepairReport:
    """Makes a damaged log usable again, as `hublog.repair` does."""
    return await on_thread(lambda step: _native.repair(path, dry_run=dry_run, progress=step), progress)


async def restore(
    archive: str, path: Directory, *, take_over: bool = False, progress: Progress | None = None
) -> RestoreReport:
    """Makes a log from an archive alone, as `hublog.restore` does."""
    return await on_thread(lambda step: _native.restore(archive, path, take_over=take_over, progress=step), progress)


async def reset_clock(path: Directory) -> ClockReport:
    """Has a log believe this process's clock at once, as `hublog.reset_clock` does."""
    return await on_thread(lambda _: _native.reset_clock(path))


class Log(GroupCalls):
    """An open log for asyncio, from `hublog.aio.open`. The methods are those of `hublog.Log`.

    `Log(hublog.open(path))` makes one where no loop runs yet, such as in a server's parent process. It can be used from
    any loop, in any thread, and after `fork`.
    """

    __slots__ = ("__weakref__", "_blocking", "_calls_left", "_channels", "_pending")

    def __init__(self, log: _native.Log) -> None:
        if not isinstance(log, _native.Log):
            raise InvalidTypeError(f"log must be a hublog.Log, not {type(log).__name__}; use hublog.aio.open(path)")
        self._blocking = log
        self._channels = Channels(log)
        self._pending = set()
        self._calls_left = CALLS_PER_TURN
        weakref.finalize(self, self._channels.retire)

    async def append(
        self,
        topics: Names,
        data: Data,
        id: str | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        unique: Unique = False,
        expect_last: int | EllipsisType | None = ...,
        end: bool = False,
        timeout: Duration | None = None,
    ) -> int:
        """Appends a record, and returns its offset. Appends in flight share a sync, and keep their order."""
        channel, token = self._channels.current(), new_token()
        offset = channel.driver.append(token, topics, data, id, headers, unique, expect_last, end, timeout)
        if offset is None:
            offsets: Sequence[int] = await channel.result_of(token)
            return offsets[0]
        self._calls_left -= 1
        if self._calls_left <= 0:
            await self._end_turn()
        return offset

    async def append_batch(self, messages: Iterable[BatchItem], *, timeout: Duration | None = None) -> Appended | Any:
        """Appends all of the messages or none, and returns their offsets as `hublog.Log.append_batch` does."""
        channel, token = self._channels.current(), new_token()
        result: Any = channel.driver.append_batch(token, messages, timeout)
        if result is None:
            result = await channel.result_of(token)
        offsets = range(*result) if type(result) is tuple else result
        self._calls_left -= len(offsets)
        if self._calls_left <= 0:
            await self._end_turn()
        return offsets

    async def _offset_of(self, token: int, offset: int | None) -> int:
        # `append` has its own copy of this, and so saves a coroutine for each call.
        if offset is None:
            offsets: Sequence[int] = await self._channels.current().result_of(token)
            return offsets[0]
        self._calls_left -= 1
        if self._calls_left <= 0:
            await self._end_turn()
        return offset

    async def _call(self, job: Job[T], timeout: Duration | None) -> T:
        # A short read is made on the loop if all that it needs is in memory. Like any read, it waits for no append.
        result = job.try_now(self._channels.current().driver, timeout)
        if result is ...:
            return await self._channels.run(job, timeout)
        self._calls_left -= 1
        if self._calls_left <= 0:
            await self._end_turn()
        return result

    async def _finish_pending(self, timeout: Duration | None) -> None:
        loop = asyncio.get_running_loop()
        if own := [pending for pending in list(self._pending) if pending.get_loop() is loop]:
            await asyncio.wait(own, timeout=self.timeout if timeout is None else seconds(timeout))

    async def _end_turn(self) -> None:
        self._calls_left = CALLS_PER_TURN
        await asyncio.sleep(0)

    async def flush(self, timeout: Duration | None = None) -> None:
        """Returns when everything appended so far, by any process, is on the disk."""
        await self._call(Job.flush(), timeout)

    def read(
        self,
        topics: Names | None = None,
        prefix: Names | None = None,
        limit: int | None = None,
        reverse: bool = False,
        until: str | None = None,
        *,
        skip_trimmed: bool = False,
        timeout: Duration | None = None,
        **start: Unpack[Start],
    ) -> OpeningReader[Reader, Record]:
        """Reads the matching records up to the present end. Use it with `async for`, `await` or `async with`."""
        job = Job.read(topics, prefix, limit, reverse, until, skip_trimmed, start)

        def begin_now() -> Reader | None:
            self._calls_left -= CALLS_PER_READ
            source = job.try_now(self._channels.current().driver, timeout) if self._calls_left > 0 else ...
            return None if source is ... else Reader(self, source)

        return Reader._opening(self, job, timeout, begin_now)

    def subscribe(
        self,
        topics: Names | None = None,
        prefix: Names | None = None,
        max_stale: Duration | None = None,
        *,
        skip_trimmed: bool = False,
        timeout: Duration | None = None,
        **start: Unpack[Start],
    ) -> OpeningReader[Subscription, Record]:
        """Replays the matching records and then waits for more. Use it with `await`, `async with` or `async for`.

        Without a start it begins at the end as that is at this call.
        """
        return Subscription._opening(self, Job.subscribe(topics, prefix, max_stale, skip_trimmed, start), timeout)

    async def page(
        self,
        after: str | None = None,
        size: int = 100,
        topics: Names | None = None,
        prefix: Names | None = None,
        *,
        until: str | None = None,
        skip_trimmed: bool = False,
        timeout: Duration | None = None,
        **start: Unpack[PageStart],
    ) -> Page:
        """The next `size` matching records after a cursor, or from any other start of `read`."""
        return await self._call(Job.page(after, size, topics, prefix, until, skip_trimmed, start), timeout)

    async def get(self, offset: int, *, timeout: Duration | None = None) -> Record | None:
        """The retained record with this offset, or `None`."""
        return await self._call(Job.record(offset), timeout)

    async def find(self, id: str, *, timeout: Duration | None = None) -> Record | None:
        """The earliest retained record with this id, or `None`."""
        return await self._call(Job.find(id), timeout)

    async def latest(self, topic: str, *, timeout: Duration | None = None) -> Record | None:
        """The latest retained record under this topic, or `None`."""
        return await self._call(Job.latest(topic), timeout)

    def cursor(self, offset: int | None = None) -> str:
        """The cursor just after the record with this offset; by default, at the present end.

        It does not wait for a replica: with an offset from another node, `catch_up` first.
        """
        return self._blocking._cursor_now(offset)

    async def wait_for(self, cursor: str, timeout: Duration | None = None) -> None:
        """Returns when this node can read up to the cursor."""
        await self._call(Job.wait_for(cursor), timeout)

    async def catch_up(self, timeout: Duration | None = None) -> None:
        """Returns when this node has all that was acknowledged before the call."""
        await self._call(Job.catch_up(), timeout)

    async def trim(self, offset: int, timeout: Duration | None = None) -> None:
        """Drops every record before this offset, durably."""
        await self._call(Job.trim(offset), timeout)

    async def apply_retention(self, timeout: Duration | None = None) -> None:
        """Applies the log's limits now."""
        await self._call(Job.apply_retention(), timeout)

    async def wait_indexed(self, timeout: Duration | None = None) -> None:
        """Returns when every sealed segment has its index file."""
        await self._call(Job.wait_indexed(), timeout)

    async def verify(self, *, progress: Progress | None = None, timeout: Duration | None = None) -> VerifyReport:
        """Checks every checksum while others go on appending. Damage is reported, not raised."""
        return await on_thread(lambda step: self._blocking.verify(progress=step, timeout=timeout), progress)

    async def backup(
        self, destination: Directory, *, progress: Progress | None = None, timeout: Duration | None = None
    ) -> BackupReport:
        """Copies the log into a new or empty directory, verified and synced, while others go on appending."""
        return await on_thread(
            lambda step: self._blocking.backup(destination, progress=step, timeout=timeout), progress
        )

    @property
    def state(self) -> State:
        """Keys and values that live in the log's order, and that retention never drops."""
        return State(self)

    @property
    def snapshots(self) -> Snapshots:
        """Named snapshots, each tied to a cursor. Retention never drops them."""
        return Snapshots(self)

    async def schedule(
        self, topics: Names, data: Data, delay: Duration | None = None, **options: Unpack[ScheduleOptions]
    ) -> str:
        """Has a message appended once, after `delay` or `at` a datetime, and returns its name.

        It takes `id`, `headers`, `key`, `to` and `broadcast` as a `Message` does. The `name` is random by default.
        Scheduling a name again replaces the message that waits under it. Calls in flight share a write, as appends do.
        """
        driver, token = self._channels.current().driver, new_token()
        name, written = driver.schedule(token, topics, data, delay, options)
        await self._offset_of(token, written)
        return name

    async def unschedule(self, name: str, *, timeout: Duration | None = None) -> bool:
        """Cancels a scheduled message. False if there is none of that name, or it has been appended already."""
        return await self._call(Job.unschedule(name), timeout)

    def scheduled(
        self, prefix: str = "", *, timeout: Duration | None = None
    ) -> OpeningReader[Listing[Scheduled], Scheduled]:
        """The messages that wait for their time and whose names have this prefix, sorted by name and streamed."""
        return Listing._opening(self, Job.scheduled(prefix), timeout)

    def topics(self, prefix: str = "", *, timeout: Duration | None = None) -> OpeningReader[Listing[Topic], Topic]:
        """The topics under a prefix, sorted and streamed."""
        return Listing._opening(self, Job.topics(prefix), timeout)

    def watch_topics(
        self,
        prefix: str = "",
        after: str | None = None,
        max_stale: Duration | None = None,
        *,
        timeout: Duration | None = None,
    ) -> OpeningReader[Watch[TopicChange], TopicChange]:
        """The topics under a prefix, and then each change to them. With `after`, only the changes since that cursor."""
        return Watch._opening(self, Job.watch_topics(prefix, after, max_stale), timeout)

    async def create_topic(
        self, name: str, metadata: Mapping[str, str] | None = None, *, timeout: Duration | None = None
    ) -> bool:
        """Declares a topic, or replaces its metadata, and returns whether it is new. Appends need no declaration."""
        return await self._call(Job.create_topic(name, metadata), timeout)

    async def delete_topic(self, name: str, *, timeout: Duration | None = None) -> bool:
        """Deletes a topic, with the records that have no other topic, and returns whether it existed."""
        return await self._call(Job.delete_topic(name), timeout)

    @property
    def retention(self) -> Retention:
        """Rules that keep the last records of each topic by itself."""
        return Retention(self)

    async def end_topic(self, name: str, reason: str | None = None, *, timeout: Duration | None = None) -> bool:
        """Ends a topic: appends to it raise `EndedError`, and its subscriptions finish. False if it had ended."""
        return await self._call(Job.end_topic(name, reason), timeout)

    async def topic_end(self, name: str, *, timeout: Duration | None = None) -> TopicEnd | None:
        """How a topic has ended, or `None` if it has not."""
        return await self._call(Job.topic_end(name), timeout)

    async def expire_topic(
        self,
        name: str,
        after: Duration | None = None,
        *,
        at: datetime | None = None,
        idle: Duration | None = None,
        timeout: Duration | None = None,
    ) -> None:
        """Has a topic deleted `after` so long, `at` a time, or once it has been `idle` so long. With none, never."""
        await self._call(Job.expire_topic(name, after, at, idle), timeout)

    def writer(
        self, topic: str, expire_after: Duration | None = None, *, timeout: Duration | None = None
    ) -> Opening[TopicWriter]:
        """Becomes a topic's only writer. However that ends, the topic ends, and is deleted `expire_after` later."""
        job = Job.writer(topic, expire_after)

        async def opened() -> TopicWriter:
            return TopicWriter(self, await self._call(job, timeout))

        return Opening(opened())

    async def erase(
        self,
        topics: Names | None = None,
        prefix: Names | None = None,
        key_prefix: Names | None = None,
        *,
        timeout: Duration | None = None,
    ) -> PackReport:
        """Removes these topics' records and these keys, and returns when their bytes have left this node's files."""
        return await self._rewrite(Job.erase(topics, prefix, key_prefix), timeout)

    async def compact(self, *, timeout: Duration | None = None) -> PackReport:
        """Seals the newest segment, and packs them all now: compressed, and without what has been dropped."""
        return await self._rewrite(Job.compact(), timeout)

    async def _rewrite(self, job: Job[PackReport], timeout: Duration | None) -> PackReport:
        """It covers the appends in flight, and may take too long for later ones to wait."""
        await self._call(Job.barrier(), timeout)
        return await on_thread(lambda _: job.run(self._blocking, timeout))

    async def info(self, *, timeout: Duration | None = None) -> Info:
        """The log's extent, size and settings."""
        return await self._call(Job.info(), timeout)

    async def cluster_status(self, timeout: Duration | None = None) -> ClusterStatus | None:
        """How this node and its cluster are, or `None` on a standalone log."""
        return await on_thread(lambda _: self._blocking.cluster_status(timeout))

    def metrics(self) -> dict[str, int]:
        """This handle's counters, by name."""
        return self._blocking.metrics()

    async def close(self, timeout: Duration | None = None) -> None:
        """Lets handlers and appends in flight finish, syncs, and ends the handle's members and readers."""
        await drain_handlers(self._blocking, timeout)
        await self._finish_pending(timeout)
        closing: Awaitable[None]
        if self.closed:
            # Another caller's close may not have synced yet.
            closing = on_thread(lambda _: self._blocking.close(timeout))
        else:
            closing = self._channels.run(Job.close(), timeout)
        try:
            await closing
        finally:
            self._channels.retire()

    @property
    def first_offset(self) -> int:
        """The offset of the oldest retained record; `next_offset` if there is none."""
        return self._blocking.first_offset

    @property
    def next_offset(self) -> int:
        """The offset just past everything that readers can see."""
        return self._blocking.next_offset

    @property
    def path(self) -> Path:
        """The log's directory, as an absolute path."""
        return self._blocking.path

    @property
    def timeout(self) -> float:
        """How many seconds its calls wait by default."""
        return self._blocking.timeout

    @property
    def closed(self) -> bool:
        """Whether the handle is closed."""
        return self._blocking.closed

    @property
    def blocking(self) -> _native.Log:
        """The same handle with the blocking API, for threads. Closing either closes both."""
        return self._blocking

    async def __aenter__(self) -> Self:
        self._blocking.__enter__()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def __reduce__(self) -> tuple[type[Self], tuple[_native.Log]]:
        return type(self), (self._blocking,)

    def __repr__(self) -> str:
        return repr(self._blocking).replace("hublog.", "hublog.aio.", 1)
