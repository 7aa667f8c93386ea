"""The Python worker that workers.py describes."""

import os
import sys
from collections.abc import Iterator

import hublog

directory, role, manner, argument = sys.argv[1:]
start = {"start": "earliest"} if argument == "earliest" else {"after": argument}
topic = f"from/{argument}"


def say(*lines: str) -> None:
    unwritten = "".join(f"{line}\n" for line in lines).encode()
    # A pause cuts a write to a full pipe short, and an unbuffered `sys.stdout` would drop the rest.
    while unwritten:
        unwritten = unwritten[os.write(sys.stdout.fileno(), unwritten) :]


def sighting(record: hublog.Record) -> str:
    return f"saw {record.offset} {record.cursor} {record.topic} {record.id} {record.data.decode()}"


def orders() -> Iterator[dict[int, list[hublog.Message]]]:
    for line in sys.stdin:
        first, appends, records, padding = map(int, line.split())
        yield {
            number: [hublog.Message(topic, "é" + "x" * padding, id=f"{number}.{index}") for index in range(records)]
            for number in range(first, first + appends)
        }


def work_singly() -> None:
    say("opening")
    with hublog.open(directory) as log:
        say("open")
        if role == "follow":
            for record in log.subscribe(skip_trimmed=True, **start):
                say(sighting(record))
        for order in orders():
            for number, batch in order.items():
                first = batch[0]
                offset = log.append_batch(batch)[0] if batch[1:] else log.append(topic, first.data, id=first.id)
                say(f"ack {number} {offset}")
            say(f"done {log.metrics()['takeovers']}")


async def work_in_a_loop() -> None:
    async def append(number: int, batch: list[hublog.Message]) -> None:
        first = batch[0]
        offset = (await log.append_batch(batch))[0] if batch[1:] else await log.append(topic, first.data, id=first.id)
        say(f"ack {number} {offset}")

    say("opening")
    async with hublog.aio.open(directory) as log:
        say("open")
        if role == "follow":
            subscription = await log.subscribe(prefix="from/", **start)
            while True:
                say(*map(sighting, await subscription.next_batch()))
        for order in orders():
            await asyncio.gather(*(append(number, batch) for number, batch in order.items()))
            say(f"done {log.metrics()['takeovers']}")


if manner == "single":
    work_singly()
else:
    # These take longer to import than most lives last.
    import asyncio

    import hublog.aio

    asyncio.run(work_in_a_loop())
