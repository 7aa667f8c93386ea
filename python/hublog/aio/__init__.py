"""hublog for asyncio. Whatever writes or may wait is awaited, and the loop hears of it through one descriptor.

    async with hublog.aio.open("events") as log:
        await log.append("orders/42", "placed", id="e1")
        async with log.subscribe(prefix="orders/", start="earliest") as subscription:
            async for record in subscription:
                print(record.topic, record.data)

Cancelling a read skips no record. A cancelled append may still be written.
"""

from ._handler import Handler
from ._log import Log, open, repair, reset_clock, restore
from ._member import Delivery, Member
from ._opening import Opening, OpeningReader
from ._projection import Projection
from ._reading import Listing, Reader, Subscription, Watch
from ._retention import Retention
from ._state import Snapshots, State
from ._topic_handle import TopicHandle
from ._writer import TopicWriter

__all__ = [
    "Delivery",
    "Handler",
    "Listing",
    "Log",
    "Member",
    "Opening",
    "OpeningReader",
    "Projection",
    "Reader",
    "Retention",
    "Snapshots",
    "State",
    "Subscription",
    "TopicHandle",
    "TopicWriter",
    "Watch",
    "open",
    "repair",
    "reset_clock",
    "restore",
]
