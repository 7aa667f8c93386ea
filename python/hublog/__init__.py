"""An embedded event log for pub/sub hubs.

Open a directory, and every thread and process on the host shares one ordered log:

    with hublog.open("events") as log:
        log.append("orders/42", "placed", id="e1")
        log.append("orders/42", "paid", id="e2")
        for record in log.subscribe(prefix="orders/", after_id="e1"):
            print(record.topic, record.data)

`hublog.aio` has the same for asyncio. The engine's warnings go to the logger named "hublog".
"""

import importlib
from typing import TYPE_CHECKING

from . import _diagnostics, _native
from ._appended import Appended
from ._errors import (
    ClosedError,
    ConflictError,
    CorruptError,
    DiskFullError,
    DivergedError,
    EndedError,
    Error,
    IncompatibleError,
    InternalError,
    InvalidArgumentError,
    InvalidTypeError,
    IoError,
    OutcomeUnknownError,
    ReadOnlyError,
    TimeoutError,
    TooLargeError,
    TrimmedError,
    UnauthorizedError,
    UnavailableError,
    UnknownIdError,
)
from ._handler import Handler
from ._message import Delete, EndTopic, ExpireTopic, Message, Put, Schedule, Unschedule
from ._native import (
    ABORTED,
    Delivery,
    Log,
    Member,
    Reader,
    Record,
    Subscription,
    open,
    repair,
    reset_clock,
    restore,
    token,
)
from ._projecting import Codec
from ._projection import Projection
from ._reports import (
    BackupReport,
    ClockReport,
    ClusterStatus,
    Damage,
    Entry,
    Group,
    Info,
    MemberChange,
    MemberInfo,
    NodeStatus,
    PackReport,
    Page,
    RepairReport,
    RestoreReport,
    Rule,
    Scheduled,
    Snapshot,
    SnapshotInfo,
    StateChange,
    Topic,
    TopicChange,
    TopicEnd,
    VerifyReport,
)
from ._retention import Retention
from ._state import Snapshots, State
from ._streams import Listing, Watch
from ._topic_handle import TopicHandle
from ._writer import TopicWriter

__version__: str = _native.VERSION
__all__ = [
    "ABORTED",
    "Appended",
    "BackupReport",
    "ClockReport",
    "ClosedError",
    "ClusterStatus",
    "Codec",
    "ConflictError",
    "CorruptError",
    "Damage",
    "Delete",
    "Delivery",
    "DiskFullError",
    "DivergedError",
    "EndTopic",
    "EndedError",
    "Entry",
    "Error",
    "ExpireTopic",
    "Group",
    "Handler",
    "IncompatibleError",
    "Info",
    "InternalError",
    "InvalidArgumentError",
    "InvalidTypeError",
    "IoError",
    "Listing",
    "Log",
    "Member",
    "MemberChange",
    "MemberInfo",
    "Message",
    "NodeStatus",
    "OutcomeUnknownError",
    "PackReport",
    "Page",
    "Projection",
    "Put",
    "ReadOnlyError",
    "Reader",
    "Record",
    "RepairReport",
    "RestoreReport",
    "Retention",
    "Rule",
    "Schedule",
    "Scheduled",
    "Snapshot",
    "SnapshotInfo",
    "Snapshots",
    "State",
    "StateChange",
    "Subscription",
    "TimeoutError",
    "TooLargeError",
    "Topic",
    "TopicChange",
    "TopicEnd",
    "TopicHandle",
    "TopicWriter",
    "TrimmedError",
    "UnauthorizedError",
    "UnavailableError",
    "UnknownIdError",
    "Unschedule",
    "VerifyReport",
    "Watch",
    "open",
    "repair",
    "reset_clock",
    "restore",
    "token",
]

if TYPE_CHECKING:
    from . import aio as aio
else:

    def __getattr__(name: str) -> object:
        # Importing asyncio takes longer than all the rest, so only those who use it pay.
        if name == "aio":
            return importlib.import_module("hublog.aio")
        raise AttributeError(f"module 'hublog' has no attribute {name!r}")


_diagnostics.forward_to_logging()
