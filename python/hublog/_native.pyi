from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from pathlib import Path
from types import EllipsisType
from typing import Any, ClassVar, Final, Generic, Literal, TypeAlias, TypeVar, final, overload

from typing_extensions import Self, Unpack

from ._appended import Appended
from ._arguments import (
    Data,
    Directory,
    Duration,
    HandlerOptions,
    JoinOptions,
    Names,
    Options,
    PageStart,
    Progress,
    ScheduleOptions,
    SendOptions,
    Start,
    Unique,
)
from ._handler import Handler
from ._message import BatchItem
from ._reports import (
    BackupReport,
    ClockReport,
    ClusterStatus,
    Entry,
    Group,
    Info,
    MemberChange,
    MemberInfo,
    PackReport,
    Page,
    RepairReport,
    RestoreReport,
    Rule,
    Scheduled,
    Snapshot,
    SnapshotInfo,
    Topic,
    TopicChange,
    TopicEnd,
    VerifyReport,
)
from ._retention import Retention
from ._state import Snapshots, State
from ._streams import Listing, Watch
from ._topic_handle import Router, TopicHandle
from ._writer import TopicWriter

__all__ = [
    "ABORTED",
    "VERSION",
    "Delivery",
    "Driver",
    "Forwarding",
    "HandlerPolicy",
    "HttpCache",
    "HttpDispatcher",
    "HttpFeed",
    "HttpGrant",
    "HttpRequest",
    "HttpResponse",
    "Job",
    "Log",
    "Member",
    "Pop",
    "Prefetcher",
    "ProjectionPolicy",
    "Reader",
    "Record",
    "Subscription",
    "Wakeups",
    "Writer",
    "batch_size",
    "open",
    "repair",
    "reset_clock",
    "restore",
    "run_command",
    "seconds",
    "token",
    "wait_seconds",
]

_T = TypeVar("_T")

ABORTED: Final[str]
VERSION: Final[str]

def open(path: Directory, **options: Unpack[Options]) -> Log:
    """Opens the log in a directory, and creates it if it is missing.

    These options are stored with the log and hold for every process. One that is left out keeps its stored value.

    - `durability`: "sync" (the default) survives a power cut, and "buffered" the death of any process.
    - `sync_interval`: how long a buffered append may wait for its sync; 0.2 seconds by default.
    - `segment_bytes`: the size at which a new file begins; 64 MiB by default.
    - `max_age`, `max_bytes`, `max_records`: when old records are dropped. `None` clears a limit.
    - `compress_after`: the age at which full segments are compressed; an hour by default, and `None` for never.
    - `archive`: a URL such as "s3://bucket/prefix", to which packed segments are copied. `None` brings them back.
    - `local_bytes`: with an archive, how much stays on this disk. `None` keeps all.

    These belong to the handle: `read_only`, `create`, `write_path`, `cluster`, and `timeout`, which is how long calls
    wait for the disk or another process (30 seconds by default). Durations are seconds or a `timedelta`. A worker
    beside `hublog serve` passes `replica=True`, which waits for that node and never creates a log.
    """

def reset_clock(path: Directory) -> ClockReport:
    """Has a log believe this process's clock at once, whether that is ahead of the log's time or behind it.

    What has expired by that clock is deleted. Records that are stamped in its future get the present time; for that
    alone, no handle may have the log open.
    """

def token(
    key: str,
    *,
    read_topics: Names | None = None,
    read_prefix: Names | None = None,
    write_topics: Names | None = None,
    write_prefix: Names | None = None,
    public: bool = False,
    metrics: bool = False,
    admin: bool = False,
    lifetime: Duration | None = None,
) -> str:
    """Makes a token for `hublog serve --http`, with the server's secret or the private half of its key, in PEM.

    Each of the four lists is one name or several. `public` lets shared caches store what is read, `metrics` allows
    `/metrics`, and `admin` everything. The token lasts for `lifetime`, an hour by default.
    """

def repair(path: Directory, *, dry_run: bool = False, progress: Progress | None = None) -> RepairReport:
    """Makes a damaged log usable again, keeping every record that still verifies. No handle may have it open.

    With `dry_run` it only reports what would be lost. `progress(done_bytes, total_bytes)` is called now and then.
    """

def restore(
    archive: str, path: Directory, *, take_over: bool = False, progress: Progress | None = None
) -> RestoreReport:
    """Makes a log in a new or empty directory from an archive alone, and says how far it goes.

    It downloads all history, and the log has no archive. With `take_over` the history stays there, and the archive
    becomes the new log's. If it is cut short, the same call goes on where it stopped.
    """

@final
class Log:
    """An open log, from `hublog.open`.

    Threads can share it, it goes on working after `fork`, and unpickling it opens the same directory again. A
    `timeout` that is left out is the one given to `open`.
    """
    def append(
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
        """Appends a record under one topic or several, and returns its offset.

        `data` is bytes-like, or a str to store as UTF-8. With `unique`, nothing is written if a retained record has
        this `id` and these topics, and that record's offset comes back; the id under other topics is a `ConflictError`.
        `unique="topic"` compares ids within the first topic alone. With `expect_last`, `ConflictError` is raised unless
        the first topic's latest record has that offset; `None` expects that it has no record.
        With `end`, the first topic ends with this record.
        """
    def append_batch(self, messages: Iterable[BatchItem], *, timeout: Duration | None = None) -> Appended | Any:
        """Writes all of the messages or none, and returns their offsets.

        Each is a `(topic, data)` tuple, a `Message`, a `Put` or `Delete` of state, a `Schedule`, an `Unschedule`, an
        `EndTopic` or an `ExpireTopic`. The result is a `range`, or an `Appended` if a message is `unique`, which says
        which were left out as duplicates.
        """
    def flush(self, timeout: Duration | None = None) -> None:
        """Returns when everything appended so far, by any process, is on the disk."""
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
    ) -> Reader:
        """Iterates over the matching records, up to the present end or the cursor `until`.

        `topics` and `prefix` each take a str or a list, and add up. With neither, every record matches. It begins at
        the oldest record, or at one of `after=cursor`, `after_id=id`, `start=offset`, `start="earliest"`,
        `start="end"`, `since=datetime` and `last=count`. A bad start fails here. With `skip_trimmed`, records that
        retention has dropped are passed over, and are no `TrimmedError`.
        """
    def subscribe(
        self,
        topics: Names | None = None,
        prefix: Names | None = None,
        max_stale: Duration | None = None,
        *,
        skip_trimmed: bool = False,
        timeout: Duration | None = None,
        **start: Unpack[Start],
    ) -> Subscription:
        """Replays the matching records and then waits for more.

        It takes the filters and starts of `read`, and without a start begins at the present end.
        """
    def page(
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
    def get(self, offset: int, *, timeout: Duration | None = None) -> Record | None:
        """The retained record with this offset, or `None`."""
    def find(self, id: str, *, timeout: Duration | None = None) -> Record | None:
        """The earliest retained record with this id, or `None`."""
    def latest(self, topic: str, *, timeout: Duration | None = None) -> Record | None:
        """The latest retained record under this topic, or `None`."""
    def cursor(self, offset: int | None = None, *, timeout: Duration | None = None) -> str:
        """The cursor just after the record with this offset; by default, at the present end."""
    def _cursor_now(self, offset: int | None) -> str:
        """`cursor` for a loop, which cannot wait for a replica."""
    def wait_for(self, cursor: str, timeout: Duration | None = None) -> None:
        """Returns when this node can read up to the cursor. A standalone log can at once, or raises `DivergedError`."""
    def catch_up(self, timeout: Duration | None = None) -> None:
        """Returns when this node has all that was acknowledged before the call, which a standalone log always has."""
    def trim(self, offset: int, timeout: Duration | None = None) -> None:
        """Drops every record before this offset, durably."""
    def apply_retention(self, timeout: Duration | None = None) -> None:
        """Applies the log's limits now, rather than within the next tenth of a second."""
    def wait_indexed(self, timeout: Duration | None = None) -> None:
        """Returns when every sealed segment has its index file. Reads are right without this; it is for bulk loads."""
    def verify(self, *, progress: Progress | None = None, timeout: Duration | None = None) -> VerifyReport:
        """Checks every checksum while others go on appending. Damage is reported, not raised.

        `progress(done_bytes, total_bytes)` is called now and then.
        """
    def backup(
        self, destination: Directory, *, progress: Progress | None = None, timeout: Duration | None = None
    ) -> BackupReport:
        """Copies the log into a new or empty directory, verified and synced, while others go on appending.

        `progress(done_bytes, total_bytes)` is called now and then.
        """
    @property
    def state(self) -> State:
        """Keys and values that live in the log's order, and that retention never drops."""

    @property
    def snapshots(self) -> Snapshots:
        """Named snapshots, each tied to a cursor. Retention never drops them."""

    def topics(self, prefix: str = "", *, timeout: Duration | None = None) -> Listing[Topic]:
        """The topics under a prefix, sorted and streamed."""

    def watch_topics(
        self,
        prefix: str = "",
        after: str | None = None,
        max_stale: Duration | None = None,
        *,
        timeout: Duration | None = None,
    ) -> Watch[TopicChange]:
        """The topics under a prefix, and then each change to them. With `after`, only the changes since that cursor."""

    def create_topic(
        self, name: str, metadata: Mapping[str, str] | None = None, *, timeout: Duration | None = None
    ) -> bool:
        """Declares a topic, or replaces its metadata, and returns whether it is new. Appends need no declaration."""

    def delete_topic(self, name: str, *, timeout: Duration | None = None) -> bool:
        """Deletes a topic, with the records that have no other topic, and returns whether it existed."""

    @property
    def retention(self) -> Retention:
        """Rules that keep the last records of each topic by itself."""

    def end_topic(self, name: str, reason: str | None = None, *, timeout: Duration | None = None) -> bool:
        """Ends a topic: appends to it raise `EndedError`, and its subscriptions finish. False if it had ended."""

    def topic_end(self, name: str, *, timeout: Duration | None = None) -> TopicEnd | None:
        """How a topic has ended, or `None` if it has not."""

    def expire_topic(
        self,
        name: str,
        after: Duration | None = None,
        *,
        at: datetime | None = None,
        idle: Duration | None = None,
        timeout: Duration | None = None,
    ) -> None:
        """Has a topic deleted `after` so long, `at` a time, or once it has been `idle` so long. With none, never."""

    def writer(
        self, topic: str, expire_after: Duration | None = None, *, timeout: Duration | None = None
    ) -> TopicWriter:
        """Becomes a topic's only writer. However that ends, the topic ends, and is deleted `expire_after` later."""

    def erase(
        self,
        topics: Names | None = None,
        prefix: Names | None = None,
        key_prefix: Names | None = None,
        *,
        timeout: Duration | None = None,
    ) -> PackReport:
        """Removes these topics' records and these keys, and returns when their bytes have left this node's files."""

    def compact(self, *, timeout: Duration | None = None) -> PackReport:
        """Seals the newest segment, and packs them all now: compressed, and without what has been dropped."""

    def publish(
        self, topics: Names, data: Data, key: str | None = None, to: str | None = None, **options: Unpack[SendOptions]
    ) -> int:
        """Appends a record that one member of each group gets.

        That is the one named `to`, or else the one that has `key`, or else each in turn.
        """
    def broadcast(self, topics: Names, data: Data, key: str | None = None, **options: Unpack[SendOptions]) -> int:
        """Appends a record that every member of every group gets, if it has joined by then."""
    def schedule(
        self, topics: Names, data: Data, delay: Duration | None = None, **options: Unpack[ScheduleOptions]
    ) -> str:
        """Has a message appended once, after `delay` or `at` a datetime, and returns its name.

        It takes `id`, `headers`, `key`, `to` and `broadcast` as a `Message` does. The `name` is random by default.
        Scheduling a name again replaces the message that waits under it.
        """
    def unschedule(self, name: str, *, timeout: Duration | None = None) -> bool:
        """Cancels a scheduled message. False if there is none of that name, or it has been appended already."""
    def scheduled(self, prefix: str = "", *, timeout: Duration | None = None) -> Listing[Scheduled]:
        """The messages that wait for their time and whose names have this prefix, sorted by name and streamed."""
    def join(
        self,
        group: str,
        topics: Names | None = None,
        prefix: Names | None = None,
        *,
        timeout: Duration | None = None,
        **options: Unpack[JoinOptions],
    ) -> Member:
        """Joins a group, and creates it if it is missing: at the present end, or at one of the starts of `read`.

        A delivery comes again if it is not answered within `ack_timeout` (30 seconds). After `max_deliveries` (5) it
        goes to the topic `dead_letter`. At most `max_in_flight` (256) are unanswered.
        """
    def handle(
        self, topics: Names | None = None, prefix: Names | None = None, **options: Unpack[HandlerOptions]
    ) -> Callable[[Callable[[Delivery], object]], Handler]:
        """A decorator that makes a function a member of a group, on threads of its own. See `Handler`."""
    def topic(self, *names: str, route: Router | None = None) -> TopicHandle:
        """One or more topics to publish to, broadcast on or handle. `route` picks a record's member."""
    def members(
        self, topic: str | None = None, group: str | None = None, *, timeout: Duration | None = None
    ) -> list[MemberInfo]:
        """The members that get a topic, or are in a group, or both; with neither, all."""
    def watch_members(
        self, after: str | None = None, max_stale: Duration | None = None, *, timeout: Duration | None = None
    ) -> Watch[MemberChange]:
        """The members of all groups, and then each one that joins or goes. With `after`, only the changes since."""
    def groups(self, *, timeout: Duration | None = None) -> list[Group]:
        """The groups, sorted by name, with their lag."""
    def group(self, name: str, *, timeout: Duration | None = None) -> Group | None:
        """One of the groups, or `None`."""
    def seek_group(self, name: str, *, timeout: Duration | None = None, **start: Unpack[Start]) -> None:
        """Moves a group to one of the starts of `read`. Its members stay, and their deliveries in flight are over."""
    def update_group(
        self, name: str, topics: Names | None = None, prefix: Names | None = None, *, timeout: Duration | None = None
    ) -> None:
        """Gives a group other topics and prefixes, and keeps its position. With neither, it gets all topics."""
    def redrive(self, group: str, limit: int | None = None, *, timeout: Duration | None = None) -> int:
        """Gives a group's dead letters back to it alone, each once, up to `limit`. Returns how many."""
    def delete_group(self, name: str, *, timeout: Duration | None = None) -> bool:
        """Deletes a group with its position, closes its members, and returns whether it existed."""
    @property
    def timeout(self) -> float:
        """How many seconds its calls wait by default."""
    def info(self, *, timeout: Duration | None = None) -> Info:
        """The log's extent, size and settings."""
    def cluster_status(self, timeout: Duration | None = None) -> ClusterStatus | None:
        """How this node and its cluster are, or `None` on a standalone log."""
    def metrics(self) -> dict[str, int]:
        """This handle's counters, by name."""
    def close(self, timeout: Duration | None = None) -> None:
        """Lets handlers and appends finish, syncs, and ends the handle's members and readers. Twice is harmless."""
    @property
    def first_offset(self) -> int:
        """The offset of the oldest retained record; `next_offset` if there is none."""
    @property
    def next_offset(self) -> int:
        """The offset just past everything that readers can see."""
    @property
    def path(self) -> Path:
        """The log's directory, as an absolute path."""
    @property
    def closed(self) -> bool:
        """Whether the handle is closed."""
    def __enter__(self) -> Self: ...
    def __exit__(self, *_exception: object) -> None: ...

@final
class Record:
    """A record whose checksum has been verified. It stays valid after the log is closed, and can be pickled."""
    @property
    def offset(self) -> int:
        """The record's place in the log's order."""
    @property
    def cursor(self) -> str:
        """The position just after this record. Pass it as `after` to resume."""
    @property
    def timestamp(self) -> datetime:
        """When the record was appended, in UTC. It never decreases along the log."""
    @property
    def topic(self) -> str:
        """The first topic."""
    @property
    def topics(self) -> list[str]:
        """Every topic, in the order given."""
    @property
    def id(self) -> str | None:
        """The producer's id, if it gave one."""
    @property
    def key(self) -> str | None:
        """The key that groups route it by, if it has one."""
    @property
    def to(self) -> str | None:
        """The member that it was addressed to, if any."""
    @property
    def broadcast(self) -> bool:
        """Whether it was sent to every member of every group."""
    @property
    def headers(self) -> dict[str, str]:
        """The headers, as a new dict."""
    @property
    def data(self) -> bytes:
        """The bytes that were appended."""
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...

@final
class Reader:
    """An iterator over the records that matched when `Log.read` was called."""
    @property
    def cursor(self) -> str:
        """Where to resume, in the same direction. It moves past records that the filter skipped."""
    def close(self) -> None:
        """Ends the reader. Dropping it does as well."""
    def __iter__(self) -> Self: ...
    def __next__(self) -> Record: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *_exception: object) -> None: ...

@final
class Subscription:
    """A position in the log that waits for more records, from `Log.subscribe`.

    Iteration ends when the subscription or its log is closed, by any thread, or when its topics have `ended`. Threads
    that share a subscription get each record once between them.
    """
    def next(self, timeout: Duration | None = None) -> Record | None:
        """Waits for the next record, and returns `None` if `timeout` passes first."""
    def next_batch(self, size: int = 1000, timeout: Duration | None = None) -> list[Record]:
        """Waits for a record, and returns it with those that are there already: up to `size`, or about 16 MiB.

        The list is empty if `timeout` passes first.
        """
    @property
    def cursor(self) -> str:
        """Where to resume. It moves past records that the filter skipped."""
    @property
    def caught_up(self) -> bool:
        """Whether every matching record that is in the log now has been delivered."""
    @property
    def ended(self) -> dict[str, str | None] | None:
        """Each topic's reason, once all have ended and their records are delivered. `next` then raises `EndedError`."""
    @property
    def closed(self) -> bool:
        """Whether the subscription or its log is closed."""
    def close(self) -> None:
        """Ends the subscription, and any thread's wait in it. Dropping it does as well."""
    def __iter__(self) -> Self: ...
    def __next__(self) -> Record: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *_exception: object) -> None: ...

# The rest is private to the package.

def run_command(args: list[str]) -> int: ...

@final
class Forwarding:
    def __new__(cls, emit: Callable[[str, str], object]) -> Self: ...
    def stop(self) -> None: ...

@final
class Wakeups:
    def __new__(cls) -> Self: ...
    def fileno(self) -> int: ...
    def drain(self) -> list[int]: ...

def seconds(duration: object, name: str = "timeout") -> float: ...
@overload
def wait_seconds(timeout: Duration) -> float: ...
@overload
def wait_seconds(timeout: None) -> None: ...
def batch_size(size: object) -> int: ...

@final
class Prefetcher:
    def take(self) -> Any: ...
    def poll(self, driver: Driver, token: int, items: int, is_woken: bool) -> Any: ...
    def take_batch(self, driver: Driver, token: int, first: Record, size: int) -> list[Record]: ...
    def wait(self, timeout: object) -> Any: ...
    def close(self) -> None: ...
    @property
    def cursor(self) -> str | None: ...
    @property
    def caught_up(self) -> bool: ...
    @property
    def ended(self) -> dict[str, str | None] | None: ...
    @property
    def closed(self) -> bool: ...

@final
class ProjectionPolicy:
    def __new__(cls, cursor: object, end: str, changes_pin: bool, save_interval: float) -> Self: ...
    def next_step(self) -> tuple[Literal["read", "check", "save", "done"], Any]: ...
    def applied(self, records: int, cursor: str) -> bool: ...
    def finished(self, cursor: str) -> None: ...
    def checked(self, has_records: bool) -> None: ...
    def saved(self) -> None: ...
    def postpone(self, code: str) -> bool: ...
    def stop(self) -> None: ...

@final
class HandlerPolicy:
    MAX_DELIVERIES: ClassVar[int]
    def __new__(
        cls,
        topics: object,
        prefix: object,
        group: object,
        concurrency: object,
        retry_delay: object,
        max_retry_delay: object,
        max_runtime: object,
    ) -> Self: ...
    @property
    def group(self) -> str: ...
    @property
    def concurrency(self) -> int: ...
    def begin(self, delivery: Delivery) -> bool: ...
    def answer(self, delivery: Delivery, failure: str | None) -> None: ...
    @staticmethod
    def leave_timeout(left: float) -> float: ...

_Turn: TypeAlias = tuple[list[tuple[str, int, Any]], float | None]

@final
class HttpRequest:
    def __new__(cls, kind: str, method: str, query: bytes, headers: dict[str, str]) -> Self: ...
    @staticmethod
    def parse_query(query: bytes) -> list[tuple[str, str]]: ...

@final
class HttpGrant:
    def __new__(cls, topics: object, prefix: object, public: bool, lifetime: object) -> Self: ...

@final
class HttpResponse:
    SSE_HEADERS: ClassVar[list[tuple[str, str]]]
    @staticmethod
    def refusal(status: int, code: str, message: str) -> HttpResponse: ...
    @staticmethod
    def internal() -> HttpResponse: ...
    @staticmethod
    def unavailable() -> HttpResponse: ...
    @property
    def status(self) -> int: ...
    @property
    def headers(self) -> dict[str, str]: ...
    @property
    def body(self) -> bytes: ...
    @property
    def records(self) -> int: ...
    @property
    def cached(self) -> bool: ...

@final
class HttpCache:
    def __new__(cls, max_bytes: int) -> Self: ...
    def get(self, key: str) -> bytes | None: ...
    def set(self, key: str, value: bytes, ttl: object) -> None: ...
    @property
    def size_bytes(self) -> int: ...

@final
class HttpFeed:
    def __new__(cls, log: Log, options: dict[str, object]) -> Self: ...
    def fileno(self) -> int: ...
    def clear(self) -> None: ...
    def poll(self) -> _Turn: ...
    def open(self, request: HttpRequest, grant: HttpGrant) -> int: ...
    def cancel(self, request: int) -> None: ...
    def recalled(self, request: int, entry: bytes | None) -> None: ...
    def stored(self, request: int) -> None: ...

@final
class HttpDispatcher:
    def __new__(cls, log: Log, options: dict[str, object], is_for_hub: bool) -> Self: ...
    @staticmethod
    def check_event(event: object, is_for_hub: bool) -> None: ...
    @staticmethod
    def unavailable(is_websocket: bool, retry: object) -> tuple[bytes, int]: ...
    def fileno(self) -> int: ...
    def clear(self) -> None: ...
    def poll(self) -> _Turn: ...
    def open(self, request: HttpRequest, grant: HttpGrant, is_websocket: bool, renders: bool) -> int: ...
    def join(
        self, topics: object, prefix: object, starts: Start, lifetime: object, filters: bool, allows: bool
    ) -> int: ...
    def resume(self, client: int, is_buffered: bool) -> None: ...
    def transformed(self, ticket: int, results: list[object]) -> list[BaseException]: ...
    def reviewed(self, client: int, results: list[object]) -> list[BaseException]: ...
    def extend(self, id: int, is_transform: bool) -> bool: ...
    def regrant(self, client: int, grant: HttpGrant | None) -> None: ...
    def end(self, client: int, reason: Literal["left", "expired", "unavailable", "failed"]) -> None: ...
    def end_all(self) -> None: ...

@final
class Driver:
    def __new__(cls, log: Log) -> Self: ...
    def fileno(self) -> int: ...
    @property
    def is_inherited(self) -> bool: ...
    def drain(self) -> tuple[list[int], list[tuple[int, object]]]: ...
    def append(
        self,
        token: int,
        topics: object,
        data: object,
        id: object,
        headers: object,
        unique: object,
        expect_last: object,
        end: object,
        timeout: object,
    ) -> int | None: ...
    def schedule(
        self, token: int, topics: object, data: object, delay: object, options: ScheduleOptions
    ) -> tuple[str, int | None]: ...
    def append_batch(self, token: int, messages: object, timeout: object) -> tuple[int, int] | Appended | None: ...
    def publish(
        self, token: int, topics: object, data: object, key: object, to: object, broadcast: bool, options: SendOptions
    ) -> int | None: ...

@final
class Job(Generic[_T]):
    def run(self, log: Log, timeout: object) -> _T: ...
    def submit(self, driver: Driver, token: int, timeout: object) -> None: ...
    def try_now(self, driver: Driver, timeout: object) -> _T | EllipsisType: ...
    @property
    def is_instant(self) -> bool: ...
    @staticmethod
    def read(
        topics: object,
        prefix: object,
        limit: object,
        reverse: object,
        until: object,
        skip_trimmed: object,
        start: Start,
    ) -> Job[Prefetcher]: ...
    @staticmethod
    def subscribe(
        topics: object, prefix: object, max_stale: object, skip_trimmed: object, start: Start
    ) -> Job[Prefetcher]: ...
    @staticmethod
    def page(
        after: object,
        size: object,
        topics: object,
        prefix: object,
        until: object,
        skip_trimmed: object,
        start: PageStart,
    ) -> Job[Page]: ...
    @staticmethod
    def record(offset: object) -> Job[Record | None]: ...
    @staticmethod
    def find(id: object) -> Job[Record | None]: ...
    @staticmethod
    def latest(topic: object) -> Job[Record | None]: ...
    @staticmethod
    def wait_for(cursor: object) -> Job[None]: ...
    @staticmethod
    def catch_up() -> Job[None]: ...
    @staticmethod
    def info() -> Job[Info]: ...
    @staticmethod
    def wait_indexed() -> Job[None]: ...
    @staticmethod
    def flush() -> Job[None]: ...
    @staticmethod
    def trim(offset: object) -> Job[None]: ...
    @staticmethod
    def apply_retention() -> Job[None]: ...
    @staticmethod
    def close() -> Job[None]: ...
    @staticmethod
    def get(key: object) -> Job[Entry | None]: ...
    @staticmethod
    def delete(key: object, expect: object) -> Job[int | None]: ...
    @staticmethod
    def items(prefix: object) -> Job[Prefetcher]: ...
    @staticmethod
    def watch(prefix: object, cursor: object, max_stale: object) -> Job[Prefetcher]: ...
    @staticmethod
    def save(name: object, data: object, cursor: object, pin: object) -> Job[bool]: ...
    @staticmethod
    def load(name: object) -> Job[Snapshot | None]: ...
    @staticmethod
    def snapshots() -> Job[list[SnapshotInfo]]: ...
    @staticmethod
    def delete_snapshot(name: object) -> Job[bool]: ...
    @staticmethod
    def topics(prefix: object) -> Job[Prefetcher]: ...
    @staticmethod
    def watch_topics(prefix: object, cursor: object, max_stale: object) -> Job[Prefetcher]: ...
    @staticmethod
    def create_topic(name: object, metadata: object) -> Job[bool]: ...
    @staticmethod
    def delete_topic(name: object) -> Job[bool]: ...
    @staticmethod
    def unschedule(name: object) -> Job[bool]: ...
    @staticmethod
    def scheduled(prefix: object) -> Job[Prefetcher]: ...
    @staticmethod
    def join(group: object, topics: object, prefix: object, options: JoinOptions) -> Job[Member]: ...
    @staticmethod
    def members(topic: object, group: object) -> Job[list[MemberInfo]]: ...
    @staticmethod
    def watch_members(cursor: object, max_stale: object) -> Job[Prefetcher]: ...
    @staticmethod
    def groups() -> Job[list[Group]]: ...
    @staticmethod
    def group(name: object) -> Job[Group | None]: ...
    @staticmethod
    def seek_group(name: object, start: Start) -> Job[None]: ...
    @staticmethod
    def update_group(name: object, topics: object, prefix: object) -> Job[None]: ...
    @staticmethod
    def redrive(group: object, limit: object) -> Job[int]: ...
    @staticmethod
    def delete_group(name: object) -> Job[bool]: ...
    @staticmethod
    def barrier() -> Job[None]: ...
    @staticmethod
    def set_rule(topic: object, prefix: object, max_records: object, max_age: object) -> Job[None]: ...
    @staticmethod
    def delete_rule(topic: object, prefix: object) -> Job[bool]: ...
    @staticmethod
    def rules() -> Job[list[Rule]]: ...
    @staticmethod
    def end_topic(name: object, reason: object) -> Job[bool]: ...
    @staticmethod
    def topic_end(name: object) -> Job[TopicEnd | None]: ...
    @staticmethod
    def expire_topic(name: object, after: object, at: object, idle: object) -> Job[None]: ...
    @staticmethod
    def writer(topic: object, expire_after: object) -> Job[Writer]: ...
    @staticmethod
    def erase(topics: object, prefix: object, key_prefix: object) -> Job[PackReport]: ...
    @staticmethod
    def compact() -> Job[PackReport]: ...

@final
class Writer:
    @property
    def topic(self) -> str: ...
    @property
    def is_open(self) -> bool: ...
    def append(
        self, log: Log, data: object, id: object, headers: object, unique: object, expect_last: object, timeout: object
    ) -> int: ...
    def submit(
        self,
        driver: Driver,
        token: int,
        data: object,
        id: object,
        headers: object,
        unique: object,
        expect_last: object,
        timeout: object,
    ) -> int | None: ...
    def ending(self, reason: object) -> Job[bool]: ...

@final
class Pop:
    def __new__(cls, key: object) -> Self: ...
    def job(self) -> Job[Entry | None]: ...
    def cancel(self) -> Job[None]: ...
    @property
    def is_running(self) -> bool: ...

@final
class Member:
    """One member of a group, from `Log.join`.

    Iteration ends when it or its log is closed, by any thread. Threads can share it. A forked child cannot.
    """
    @property
    def group(self) -> str:
        """The name of its group."""
    @property
    def name(self) -> str:
        """Its name in the registry."""
    @property
    def closed(self) -> bool:
        """Whether it or its log is closed, or its group has been deleted."""
    def next(self, timeout: Duration | None = None) -> Delivery | None:
        """Waits for the next delivery, and returns `None` if `timeout` passes first."""
    def next_batch(self, size: int = 1000, timeout: Duration | None = None) -> list[Delivery]:
        """Waits for a delivery, and returns it with those that are there already: up to `size`, or about 16 MiB."""
    def flush(self, timeout: Duration | None = None) -> None:
        """Returns when the answers so far are in the log. Otherwise that takes up to 50 ms."""
    def drain(self) -> None:
        """Ends its deliveries and hands its share to the others. Those in flight can still be answered."""
    def close(self, timeout: Duration | None = None) -> None:
        """Stores its answers and leaves the group. Deliveries without an answer go to the others."""
    def __iter__(self) -> Self: ...
    def __next__(self) -> Delivery: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *_exception: object) -> None: ...
    def _poll(self, driver: Driver, token: int, size: int) -> list[Delivery]: ...
    def _take_ahead(self) -> None: ...
    def _flushing(self) -> Job[None]: ...
    def _closing(self) -> Job[None]: ...

@final
class Delivery:
    """A record that a member has to answer for. No answer waits, and a late one raises `ConflictError`."""
    @property
    def record(self) -> Record:
        """What is delivered."""
    @property
    def data(self) -> bytes:
        """Short for `record.data`."""
    @property
    def topic(self) -> str:
        """Short for `record.topic`."""
    @property
    def attempt(self) -> int:
        """1 for the record's first delivery in this group."""
    @property
    def settled(self) -> bool:
        """Whether it has been acknowledged, nacked or released."""
    @property
    def current(self) -> bool:
        """Whether it is still this member's to work on. Ask before starting on one that has waited, as in a batch."""
    def ack(self) -> None:
        """Says that the record is dealt with. Saying so twice does nothing."""
    def nack(self, delay: Duration | None = None, reason: str | None = None) -> None:
        """Has it delivered again after `delay`. After its last delivery it becomes a dead letter, with `reason`."""
    def extend(self, by: Duration | None = None) -> None:
        """Moves the time-out to this long from now, by default the member's `ack_timeout`."""
    def release(self) -> None:
        """Gives it back, and does not count the attempt."""
