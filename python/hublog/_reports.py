"""What calls return, other than records."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal

from ._native import Record


@dataclass(frozen=True, slots=True)
class Page:
    """A run of records for a feed."""

    records: list[Record] = field(repr=False)
    """The matching records, oldest first."""
    next: str
    """The cursor at which the next page begins."""
    complete: bool
    """The page is full and on the disk, so the same cursor will never give other records."""
    etag: str
    """Changes when `records` or `complete` do. It lacks HTTP's quotes."""


@dataclass(frozen=True, slots=True)
class Info:
    """A log's extent, size and stored settings. Durations are in seconds."""

    path: Path
    id: str
    """The log's identity, with which each of its cursors begins."""
    format: int
    """The version of the disk format."""
    backend: Literal["linux", "portable"]
    read_only: bool
    durability: Literal["sync", "buffered"]
    sync_interval: float
    segment_bytes: int
    max_age: float | None
    max_bytes: int | None
    max_records: int | None
    compress_after: float | None
    first_offset: int
    next_offset: int
    synced_offset: int
    """The offset just past everything that is on the disk."""
    cursor: str
    """The present end."""
    records: int
    """The number of retained records."""
    segments: int
    disk_bytes: int
    """The size of the directory's files, with indexes and reserved space."""
    node: str | None
    """The name of the node whose replica this is; `None` for a standalone log."""
    archive: str | None
    local_bytes: int | None
    archived_offset: int | None
    """The offset at which a restore would end; `None` without an archive."""
    archive_bytes: int | None
    """The size of the archive's objects."""
    archive_failing: bool
    """This host's last attempt to work with the archive has failed. A warning has said why."""


@dataclass(frozen=True, slots=True)
class NodeStatus:
    """A node as another sees it. Only the leader knows how far the others are."""

    name: str
    id: str
    """As in its file. No other node ever has it."""
    role: Literal["leader", "follower", "candidate", "learner", "expected", "edge"]
    address: str | None
    next_offset: int | None
    lag: int | None
    """By how many offsets it was behind the leader when it last reported."""
    last_contact: float | None
    """The seconds since it was last heard of."""


@dataclass(frozen=True, slots=True)
class ClusterStatus:
    """One node's account of itself and its cluster."""

    name: str
    role: Literal["leader", "follower", "candidate", "learner", "expected", "edge"]
    term: int
    """Rises with every election."""
    leader: str | None
    """The leader's name, if this node is no edge and knows of one."""
    next_offset: int
    writable: bool
    """The node has a way to a leader that takes appends."""
    staleness: float | None
    """The seconds since it was in touch with a majority; `None` if it has not been since it started."""
    nodes: list[NodeStatus]
    """The voters and those about to be, and on the leader the edges too."""
    problem: str | None
    """Why the node cannot be relied on even if it is writable: its disk is full or stuck, or it is far behind."""
    certificate_expires_in: float | None
    """The seconds that its certificate has left; `None` on plain TCP."""


@dataclass(frozen=True, slots=True)
class Damage:
    """A place in a file that fails its checks."""

    path: Path
    byte: int
    offsets: range
    """The records that cannot be read. It is empty if none is lost."""
    reason: str


@dataclass(frozen=True, slots=True)
class VerifyReport:
    """What `verify` checked and found."""

    segments: int
    records: int
    bytes: int
    damage: list[Damage]
    """What `repair` would mend. It is empty if the log is sound."""
    damaged_indexes: list[Path]
    """These lose nothing, and are rebuilt without being asked."""


@dataclass(frozen=True, slots=True)
class ClockReport:
    """What `reset_clock` did."""

    restamped: int
    """Records that were stamped in the future, the engine's own included, and now have the present time."""


@dataclass(frozen=True, slots=True)
class RepairReport:
    """What `repair` mended, or would."""

    damage: list[Damage]
    lost_records: int


@dataclass(frozen=True, slots=True)
class BackupReport:
    """What `backup` copied."""

    segments: int
    records: int
    bytes: int
    cursor: str
    """The end of the copy."""


@dataclass(frozen=True, slots=True)
class RestoreReport:
    """How far a restored log goes."""

    records: int
    bytes: int
    """The size of its segments in the archive."""
    cursor: str
    """Its end. Cursors up to here are valid in it, and later ones have diverged."""
    time: datetime
    """The time of its last record, or change of a key."""


@dataclass(frozen=True, slots=True)
class Entry:
    """A key of the state, and its value."""

    key: str
    value: bytes
    offset: int
    """The offset of the put, to pass as `expect`."""


@dataclass(frozen=True, slots=True)
class StateChange:
    """One event of a watch on the state. A field that does not apply is `None`."""

    kind: Literal["current", "synced", "reset", "put", "deleted"]
    key: str | None
    value: bytes | None
    offset: int | None
    reason: Literal["deleted", "expired", "disconnected"] | None
    cursor: str | None
    """Where to resume once this is dealt with; `None` before "synced"."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    """What a program had made of the log up to a cursor."""

    name: str
    data: bytes = field(repr=False)
    cursor: str
    pinned: bool


@dataclass(frozen=True, slots=True)
class SnapshotInfo:
    """A snapshot without its data."""

    name: str
    size_bytes: int
    cursor: str
    pinned: bool


@dataclass(frozen=True, slots=True)
class Topic:
    """A topic that is declared, has ended or has retained records."""

    name: str
    metadata: dict[str, str]
    created_at: datetime
    first_offset: int | None
    last_offset: int | None
    ended: bool = False
    end_reason: str | None = None
    expires_at: datetime | None = None
    """When it is deleted. For one that has to be idle, if it gets no more records."""


@dataclass(frozen=True, slots=True)
class Scheduled:
    """A message that waits for its time."""

    name: str
    at: datetime
    """When it is due, in UTC."""
    topics: list[str]
    data: bytes
    id: str | None
    headers: dict[str, str]
    key: str | None
    to: str | None
    broadcast: bool


@dataclass(frozen=True, slots=True)
class TopicEnd:
    """How a topic has ended."""

    reason: str | None
    """It is "aborted" if its writer failed or died."""
    offset: int
    """All of the topic's records are before this."""


@dataclass(frozen=True, slots=True)
class Rule:
    """What is kept of one `topic`, or of each topic under a `prefix`."""

    topic: str | None
    prefix: str | None
    max_records: int | None
    max_age: float | None
    """In seconds."""


@dataclass(frozen=True, slots=True)
class PackReport:
    """What `compact` or `erase` did on this node."""

    segments: int
    """How many were written anew."""
    bytes_before: int
    bytes_after: int


@dataclass(frozen=True, slots=True)
class TopicChange:
    """One event of a watch on topics. A field that does not apply is `None`."""

    kind: Literal["current", "synced", "reset", "created", "updated", "ended", "deleted"]
    name: str | None
    metadata: dict[str, str] | None
    reason: Literal["deleted", "expired"] | None
    before: str | None
    """The cursor just before the record that caused this."""
    cursor: str | None
    """Where to resume once this is dealt with; `None` before "synced"."""
    ended: bool | None = None
    end_reason: str | None = None
    expires_at: datetime | None = None


@dataclass(frozen=True, slots=True)
class MemberInfo:
    """A member of a group, as every process and node sees it."""

    group: str
    name: str
    id: str
    """Tells it from other members of the same name."""
    node: str | None
    """`None` on a standalone log."""
    topics: list[str]
    prefixes: list[str]
    """A group that gets every topic has the empty one."""
    metadata: dict[str, str]


@dataclass(frozen=True, slots=True)
class MemberChange:
    """One event of a watch on members. A field that does not apply is `None`."""

    kind: Literal["current", "synced", "reset", "created", "deleted"]
    group: str | None
    name: str | None
    id: str | None
    node: str | None
    topics: list[str] | None
    prefixes: list[str] | None
    metadata: dict[str, str] | None
    reason: Literal["deleted", "expired", "disconnected"] | None
    """The member was closed, hung, or lost its process or node."""
    cursor: str | None
    """Where to resume once this is dealt with; `None` before "synced"."""


@dataclass(frozen=True, slots=True)
class Group:
    """A group, as far as its members have stored their progress."""

    name: str
    cursor: str
    """Every record of the group before this is acknowledged or a dead letter."""
    lag: int
    """How many retained records are neither."""
    trimmed: bool
    """It is ordered, and has stopped because retention took records that it had yet to finish."""
    members: int
    topics: list[str]
    prefixes: list[str]
    ordered: bool
    dead_letter: str
    lost: int = 0
    """How many records retention took before the group had finished them."""
