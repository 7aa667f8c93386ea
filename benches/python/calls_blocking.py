"""Makes calls through the blocking API when the harness says so. `calls.py` has those that asyncio shares."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from time import perf_counter_ns
from typing import Any

import calls
from calls import LOG, PATIENCE, SPARE, Calls, Probe

import hublog
from hublog import Delivery, Listing, Log, Member, Reader, Subscription, Watch


class Loops:
    @staticmethod
    def data(reader: Reader) -> range:
        count = 0
        for record in reader:
            _ = record.data
            count += 1
        return range(count)

    @staticmethod
    def data_and_cursor(reader: Reader) -> range:
        records = Loops.data(reader)
        _ = reader.cursor
        return records

    @staticmethod
    def fields(reader: Reader) -> range:
        count = 0
        for record in reader:
            _ = record.topic, record.id, record.headers, record.cursor, record.timestamp
            count += 1
        return range(count)

    @staticmethod
    def routing(reader: Reader) -> range:
        count = 0
        for record in reader:
            _ = record.offset, record.topics, record.key, record.to, record.broadcast
            count += 1
        return range(count)

    @staticmethod
    def replay(subscription: Subscription, total: int) -> range:
        count = 0
        with subscription:
            while count < total:
                _ = next(subscription).data
                count += 1
        return range(count)

    @staticmethod
    def replay_batches(subscription: Subscription, total: int) -> range:
        count = 0
        with subscription:
            while count < total and (records := subscription.next_batch(total - count, PATIENCE)):
                count += len([record.data for record in records])
        return range(count)

    @staticmethod
    def listed(listing: Listing[Any]) -> list[Any]:
        return list(listing)

    @staticmethod
    def until_synced(watch: Watch[Any]) -> range:
        count = 0
        with watch:
            while next(watch).kind != "synced":
                count += 1
        return range(count)


def unopened() -> Calls:
    def open_latest(probe: Probe, _: str) -> object:
        with hublog.open(LOG) as log:
            return log.latest(probe.topic)

    return {
        "open": lambda _, __: hublog.open(LOG).close(),
        "open-latest": open_latest,
        "create": lambda _, name: hublog.open(SPARE / name).close(),
        "repair": lambda _, __: hublog.repair(LOG, dry_run=True),
        "reset-clock": lambda _, __: hublog.reset_clock(LOG),
    }


def in_steps(log: Log) -> Calls:
    def join(_: Probe, name: str) -> None:
        with log.join(name, "jobs") as member:
            member.drain()

    def handle(_: Probe, name: str) -> list[bytes]:
        handled, done = [], threading.Event()

        def take(delivery: Delivery) -> None:
            handled.append(delivery.data)
            if len(handled) == 100:
                done.set()

        with log.handle(prefix="rooms/", group=name, start="earliest")(take):
            done.wait(PATIENCE)
        return handled

    def project(_: Probe, name: str) -> range:
        with hublog.Projection(log, name, 0, calls.count_record, prefix="rooms/") as projection:
            projection.wait_caught_up()
            return range(projection.state)

    def flush(probe: Probe, _: str) -> None:
        log.append("jobs", probe.data)
        log.flush()

    def dead_letter(probe: Probe, name: str) -> None:
        with log.join(name, "jobs", max_deliveries=1) as member:
            log.append("jobs", probe.data)
            next(member).nack()

    return {"flush": flush, "join": join, "dead-letter": dead_letter, "handle": handle, "projection": project}


def lives(log: Log) -> Calls:
    def replay_ended(_: Probe, name: str) -> object:
        with log.subscribe(name, start="earliest") as subscription:
            records = list(subscription)
            return subscription.ended and records

    def write(probe: Probe, name: str) -> bool:
        with log.writer(name) as writer:
            writer.append(probe.data)
            return writer.end()

    def delete_rule(_: Probe, name: str) -> bool:
        log.retention.set(topic=name, max_records=100)
        return log.retention.delete(topic=name)

    return {"replay-ended": replay_ended, "writer": write, "retention-delete": delete_rule}


def archives() -> Calls:
    def archive(probe: Probe, name: str) -> None:
        with hublog.open(SPARE / f"{name}.log", archive=f"file://{SPARE}/{name}.archive") as other:
            other.append("jobs", probe.data)
            other.compact()

    return {
        "archive": archive,
        "restore": lambda _, name: hublog.restore(f"file://{SPARE}/{name}.archive", SPARE / name),
    }


def following(log: Log, subscription: Subscription, watch: Watch[Any]) -> Calls:
    return {
        "subscription-idle": lambda _, __: subscription.next(0),
        "subscription-position": lambda _, __: (subscription.cursor, subscription.caught_up),
        "subscription-next": lambda probe, _: log.append("jobs", probe.data) and subscription.next(PATIENCE),
        "watch-next": lambda probe, _: log.state.put("live", probe.data) and watch.next(PATIENCE),
    }


def answering(member: Member) -> Calls:
    def ack_batches(_: Probe, __: str) -> range:
        count = 0
        while count < 100 and (deliveries := member.next_batch(100 - count, PATIENCE)):
            for delivery in deliveries:
                delivery.ack()
            count += len(deliveries)
        return range(count)

    def extend(_: Probe, __: str) -> None:
        delivery = next(member)
        delivery.extend()
        delivery.ack()

    def before_ack(step: Callable[[Delivery], None]) -> None:
        step(next(member))
        next(member).ack()

    def flush(_: Probe, __: str) -> None:
        next(member).ack()
        member.flush()

    return {
        "ack": lambda _, __: next(member).ack(),
        "ack-batches": ack_batches,
        "extend": extend,
        "nack": lambda _, __: before_ack(lambda delivery: delivery.nack()),
        "release": lambda _, __: before_ack(lambda delivery: delivery.release()),
        "member-flush": flush,
    }


def hold(what: str, held: ExitStack) -> Calls:
    if what == "nothing":
        return unopened()
    log = held.enter_context(hublog.open(LOG, durability=calls.durability(what)))
    table = calls.on_log(log) | calls.never_awaited(log) | calls.through_items(log, Loops) | in_steps(log) | lives(log)
    table |= archives()
    if what == "subscription":
        table |= following(log, log.subscribe("jobs"), log.state.watch("live", after=log.cursor()))
    if what == "member":
        table |= answering(log.join("workers", "jobs", max_deliveries=None))
    return table


def main() -> None:
    table, held = unopened(), ExitStack()
    for subject, arguments in calls.requests():
        if arguments is None:
            held.close()
            table = hold(subject, held)
            calls.answer()
            continue
        call, result, began = table[subject], None, perf_counter_ns()
        for probe, name in arguments:
            result = call(probe, name)
        calls.answer(perf_counter_ns() - began, result)


if __name__ == "__main__":
    main()
