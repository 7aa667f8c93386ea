"""Scheduled messages: Python's own values, tasks, killed processes and clusters."""

import asyncio
import pickle
import signal
import time
from datetime import datetime, timedelta, timezone

import pytest
from children import eventually, run
from clusters import await_whole, new_cluster
from test_cluster import running

import hublog
import hublog.aio

LONG = 30


def now():
    return datetime.now(timezone.utc)


def test_a_listing_gives_back_what_was_scheduled(log):
    at = now() + timedelta(days=400)
    options = {"id": "e1", "headers": {"type": "é"}, "key": "k", "to": "worker"}
    assert log.schedule(["a", "b"], bytearray(b"\xff"), at=at, name="n", **options) == "n"
    listed = list(log.scheduled())
    assert listed == [hublog.Scheduled("n", at, ["a", "b"], b"\xff", broadcast=False, **options)]
    assert pickle.loads(pickle.dumps(listed)) == listed


def test_a_message_is_never_early_and_a_time_in_the_past_is_due_at_once(log):
    subscription, began = log.subscribe("t"), now()
    log.schedule("t", "later", timedelta(seconds=0.5))
    log.schedule("t", "past", at=datetime(1960, 1, 1))
    assert [subscription.next(LONG).data for _ in range(2)] == [b"past", b"later"]
    assert log.latest("t").timestamp >= began + timedelta(seconds=0.5)
    assert list(log.scheduled()) == []


@pytest.mark.parametrize(
    "call",
    [
        lambda log: log.schedule("t", ""),
        lambda log: log.schedule("t", "", 1, at=now()),
        lambda log: log.schedule("t", "", -1),
        lambda log: log.schedule("t", "", timedelta(seconds=-1)),
        lambda log: log.schedule("t", "", float("nan")),
        lambda log: log.schedule("t", "", float("inf")),
        lambda log: log.schedule("t", "", at=datetime.max),
        lambda log: log.schedule("t", "", "soon"),
        lambda log: log.schedule("t", "", now()),
        lambda log: log.schedule("t", "", at=time.time()),
        lambda log: log.schedule("t", "", 1, name=""),
        lambda log: log.schedule("t", "", 1, name=7),
        lambda log: log.schedule([], "", 1, name="kept"),
        lambda log: log.schedule("t", None, 1, name="kept"),
        lambda log: log.schedule("t", "", 1, name="kept", headers={"a": 1}),
        lambda log: log.schedule("t", "", 1, name="kept", timeout=-1),
        lambda log: log.schedule("t", "", 1, id="x", unique=True),
        lambda log: log.unschedule(None),
        lambda log: log.scheduled(["a"]),
    ],
)
def test_bad_arguments_lose_nothing(log, call):
    log.schedule("t", "kept", 600, name="kept")
    with pytest.raises(hublog.InvalidArgumentError):
        call(log)
    assert [(it.name, it.data) for it in log.scheduled()] == [("kept", b"kept")]


def test_a_handle_that_is_read_only_or_closed_refuses(api, log, path):
    log.schedule("t", "", 600, name="n")
    with api.open(path, read_only=True) as reader:
        assert [it.name for it in reader.scheduled()] == ["n"]
        for call in (lambda: reader.schedule("t", "", 1), lambda: reader.unschedule("n")):
            with pytest.raises(hublog.ReadOnlyError):
                call()
    with pytest.raises(hublog.ClosedError):
        reader.schedule("t", "", 1)


async def test_calls_in_flight_share_writes_and_keep_their_order(path):
    async with hublog.aio.open(path) as log:
        before = log.metrics()["syncs"]
        calls = [(log.schedule("later", str(n), 600), log.append("now", str(n))) for n in range(1000)]
        results = await asyncio.gather(*[call for pair in calls for call in pair])
        assert log.metrics()["syncs"] - before < 200
        assert {it.name: int(it.data) async for it in log.scheduled()} == dict(
            zip(results[::2], range(1000), strict=True)
        )
        assert [record.offset async for record in log.read("now")] == results[1::2]

        calls = [log.schedule("t", data, 600, name=name) for name in ("n/1", "n/2") for data in ("old", "new")]
        assert (await asyncio.gather(*calls, log.unschedule("n/2")))[-1] is True
        assert [(it.name, it.data) async for it in log.scheduled("n/")] == [("n/1", b"new")]


async def test_a_call_that_is_refused_fails_alone(path):
    async with hublog.aio.open(path) as log:
        await log.end_topic("ended")
        calls = [
            log.schedule(topic, "", 600, name=str(number)) for number, topic in enumerate(["t", "t", "ended", "t"])
        ]
        results = await asyncio.gather(*calls, return_exceptions=True)
        assert isinstance(results.pop(2), hublog.EndedError)
        assert [it.name async for it in log.scheduled()] == results == ["0", "1", "3"]


def test_messages_are_appended_once_though_their_processes_are_killed(path):
    code = """
        log = hublog.open(path, durability="buffered")
        for number in range({first}, {first} + 200):
            log.schedule("t", str(number), number % 200 / 400)
        time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGKILL)
    """
    for first in (0, 200, 400):
        assert run(code.format(first=first), path)[0] == -signal.SIGKILL
    time.sleep(0.5)
    with hublog.open(path) as log:
        eventually(lambda: not list(log.scheduled()))
        assert sorted(int(record.data) for record in log.read("t")) == list(range(600))


def test_a_cluster_appends_each_message_once_though_its_leader_goes(api, tmp_path):
    nodes = new_cluster(tmp_path)
    with running(nodes) as logs:
        await_whole(nodes[0][0])
        leader = next(log for log in logs if log.cluster_status().role == "leader")
        one, other = (log for log in logs if log is not leader)
        with api.open(one.path) as log:
            for number in range(20):
                log.schedule("t", str(number), number / 10)
            assert log.unschedule(log.schedule("t", "cancelled", 600))
        leader.close()
        eventually(lambda: len(list(other.read("t"))) >= 20 and not list(other.scheduled()))
        assert sorted(int(record.data) for record in other.read("t")) == list(range(20))


def test_a_batch_schedules_ends_and_expires_with_its_records_or_not_at_all(log):
    at = now() + timedelta(days=1)
    log.schedule("a", "old", at=at, name="old")
    items = [
        ("orders/1", "paid"),
        hublog.Schedule("reminders", "rate it", at=at, name="new", id="e1", headers={"h": "v"}, key="k", to="m"),
        hublog.Unschedule("old"),
        hublog.EndTopic("orders/1", "done"),
        hublog.ExpireTopic("orders/1", at=at),
    ]
    before = log.next_offset
    for bad, error in [
        (hublog.Put("k", "v", expect=0), hublog.ConflictError),
        (hublog.Schedule("a", "x"), hublog.InvalidArgumentError),
        (hublog.ExpireTopic("a"), hublog.InvalidArgumentError),
        (hublog.ExpireTopic("a", 1, idle=1), hublog.InvalidArgumentError),
        (hublog.Unschedule(7), hublog.InvalidTypeError),
        (hublog.EndTopic("a", 7), hublog.InvalidTypeError),
    ]:
        with pytest.raises(error):
            log.append_batch([*items, bad])
    assert log.next_offset == before

    assert log.append_batch(items) == range(before, before + len(items))
    expected = hublog.Scheduled("new", at, ["reminders"], b"rate it", "e1", {"h": "v"}, "k", "m", False)
    assert list(log.scheduled()) == [expected]
    assert [(topic.end_reason, topic.expires_at) for topic in log.topics("orders/")] == [("done", at)]
    with pytest.raises(hublog.EndedError):
        log.append_batch([hublog.Unschedule("new"), hublog.EndTopic("orders/1")])
    assert list(log.scheduled()) == [expected]
