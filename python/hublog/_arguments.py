"""The types of arguments that several calls share."""

from collections.abc import Callable, Collection, Mapping
from datetime import datetime, timedelta
from os import PathLike
from types import EllipsisType
from typing import TYPE_CHECKING, Literal, TypeAlias, TypedDict

if TYPE_CHECKING:
    from typing_extensions import Buffer
else:
    Buffer = bytes | bytearray | memoryview

Data: TypeAlias = Buffer | str
Duration: TypeAlias = float | timedelta
Names: TypeAlias = str | Collection[str]
Directory: TypeAlias = str | bytes | PathLike[str] | PathLike[bytes]
Unique: TypeAlias = bool | Literal["topic"]
Progress: TypeAlias = Callable[[int, int], object]


class Options(TypedDict, total=False):
    """The keywords of `open`."""

    durability: Literal["sync", "buffered"] | None
    sync_interval: Duration | None
    segment_bytes: int | None
    max_age: Duration | None
    max_bytes: int | None
    max_records: int | None
    compress_after: Duration | None
    archive: str | None
    local_bytes: int | None
    read_only: bool
    create: bool
    cluster: Directory | None
    replica: bool
    timeout: Duration | None
    write_path: Literal["auto", "mapped", "write", "uring"] | None


class PageStart(TypedDict, total=False):
    """The starts other than a cursor."""

    after_id: str | None
    start: int | Literal["earliest", "end"] | None
    since: datetime | None
    last: int | None


class Start(PageStart, total=False):
    """Where reading begins. At most one is given."""

    after: str | None


class SendOptions(TypedDict, total=False):
    """The keywords that `publish` and `broadcast` share with `append`."""

    id: str | None
    headers: Mapping[str, str] | None
    unique: Unique
    expect_last: int | EllipsisType | None
    end: bool
    timeout: Duration | None


class ScheduleOptions(TypedDict, total=False):
    """The keywords of `schedule`."""

    at: datetime | None
    name: str | None
    id: str | None
    headers: Mapping[str, str] | None
    key: str | None
    to: str | None
    broadcast: bool
    timeout: Duration | None


class JoinOptions(Start, total=False):
    """The keywords of `join`. The start, `ordered` and `dead_letter` are the group's, the rest the member's."""

    name: str | None
    metadata: Mapping[str, str] | None
    ordered: bool
    ack_timeout: Duration | None
    max_deliveries: int | None
    dead_letter: str | None
    max_in_flight: int | None


class HandlerOptions(JoinOptions, total=False):
    """The keywords of `handle`."""

    group: str | None
    concurrency: int
    retry_delay: Duration
    max_retry_delay: Duration
    max_runtime: Duration | None
