from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from types import EllipsisType
from typing import TypeAlias

from ._arguments import Data, Duration, Names, Unique


@dataclass(slots=True)
class Message:
    """A record for `append_batch`, where a `(topic, data)` tuple is not enough. It is checked when it is appended."""

    topics: Names
    data: Data
    id: str | None = None
    headers: Mapping[str, str] | None = None
    key: str | None = None
    to: str | None = None
    broadcast: bool = False
    unique: Unique = False


@dataclass(slots=True)
class Put:
    """Sets a key of the state, in a batch. The options are those of `State.put`."""

    key: str
    value: Data
    ttl: Duration | None = None
    ephemeral: bool = False
    expect: int | EllipsisType | None = ...


@dataclass(slots=True)
class Delete:
    """Deletes a key of the state, in a batch."""

    key: str
    expect: int | EllipsisType | None = ...


@dataclass(slots=True)
class Schedule:
    """Schedules a message, in a batch. The options are those of `Log.schedule`."""

    topics: Names
    data: Data
    delay: Duration | None = None
    at: datetime | None = None
    name: str | None = None
    id: str | None = None
    headers: Mapping[str, str] | None = None
    key: str | None = None
    to: str | None = None
    broadcast: bool = False


@dataclass(slots=True)
class Unschedule:
    """Removes the scheduled message of this name if there is one, in a batch."""

    name: str


@dataclass(slots=True)
class EndTopic:
    """Ends a topic, in a batch. If it has ended, that is an `EndedError`, unless all else is one duplicate."""

    name: str
    reason: str | None = None


@dataclass(slots=True)
class ExpireTopic:
    """Has a topic deleted later, in a batch. It takes one of the options of `Log.expire_topic`."""

    name: str
    after: Duration | None = None
    at: datetime | None = None
    idle: Duration | None = None


BatchItem: TypeAlias = tuple[Names, Data] | Message | Put | Delete | Schedule | Unschedule | EndTopic | ExpireTopic
