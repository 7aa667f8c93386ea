"""A topic's only writer, for asyncio."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from types import EllipsisType
from typing import TYPE_CHECKING

from .._arguments import Data, Duration, Unique
from .._errors import Error
from .._native import ABORTED, Writer
from .._writer import BaseWriter
from ._channel import new_token

if TYPE_CHECKING:
    from typing_extensions import Self

    from ._log import Log


class TopicWriter(BaseWriter):
    """A topic's only writer, from `Log.writer`. Leaving its `async with` block ends the topic.

    The reason is "aborted" after an exception or a cancellation, and if the writer is dropped, its log is closed or its
    process dies.
    """

    __slots__ = ("_log",)

    def __init__(self, log: Log, writer: Writer) -> None:
        super().__init__(writer)
        self._log = log

    async def append(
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
        driver, token = self._log._channels.current().driver, new_token()
        offset = self._writer.submit(driver, token, data, id, headers, unique, expect_last, timeout)
        return await self._log._offset_of(token, offset)

    async def end(self, reason: str | None = None, *, timeout: Duration | None = None) -> bool:
        """Ends the topic and sets its expiry. False if it had ended, and then that reason stays."""
        was_open = await self._log._channels.run(self._writer.ending(reason), timeout)
        self._has_ended = True
        return was_open

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        if exception[0] is None and not self._has_ended:
            await self.end()
        elif exception[0] is GeneratorExit and self._writer.is_open:
            # A coroutine that is being closed cannot wait, and may have no loop. Dropping the writer then does this.
            with contextlib.suppress(Error, RuntimeError):
                self._log._channels.run(self._writer.ending(ABORTED)).cancel()
        elif self._writer.is_open:
            try:
                await self.end(ABORTED)
            except Error as error:
                self._report_failed_abort(error)
