"""A topic's only writer."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from types import EllipsisType
from typing import TYPE_CHECKING

from ._arguments import Data, Duration, Unique
from ._errors import Error
from ._native import ABORTED, Log, Writer

if TYPE_CHECKING:
    from typing_extensions import Self


class BaseWriter:
    """What the blocking writer and that of asyncio share."""

    __slots__ = ("_has_ended", "_writer")

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._has_ended = False

    @property
    def topic(self) -> str:
        """The topic that it holds."""
        return self._writer.topic

    def _report_failed_abort(self, error: Error) -> None:
        # Raising this would hide the exception that ended the block.
        logging.getLogger("hublog").warning("the topic %r ends only when its writer is dropped: %s", self.topic, error)

    def __repr__(self) -> str:
        return f"<TopicWriter {self.topic!r}{'' if self._writer.is_open else ' closed'}>"


class TopicWriter(BaseWriter):
    """A topic's only writer, from `Log.writer`. Leaving its `with` block ends the topic.

    The reason is "aborted" after an exception, and if the writer is dropped, its log is closed or its process dies.
    """

    __slots__ = ("_log",)

    def __init__(self, log: Log, writer: Writer) -> None:
        super().__init__(writer)
        self._log = log

    def append(
        self,
        data: Data,
        id: str | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        unique: Unique = False,
        expect_last: int | EllipsisType | None = ...,
        timeout: Duration | None = None,
    ) -> int:
        """Appends a record, and returns its offset. It raises `EndedError` once anybody has ended the topic."""
        return self._writer.append(self._log, data, id, headers, unique, expect_last, timeout)

    def end(self, reason: str | None = None, *, timeout: Duration | None = None) -> bool:
        """Ends the topic and sets its expiry. False if it had ended, and then that reason stays."""
        was_open = self._writer.ending(reason).run(self._log, timeout)
        self._has_ended = True
        return was_open

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None and not self._has_ended:
            self.end()
        elif self._writer.is_open:
            try:
                self.end(ABORTED)
            except Error as error:
                self._report_failed_abort(error)
