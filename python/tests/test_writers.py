"""However a topic's writer goes, the topic ends."""

import asyncio
import gc
import signal
from datetime import datetime, timedelta, timezone

import pytest
from children import in_fork, paused_writer, python, run

import hublog
import hublog.aio


def answer(log):
    """The topic's records and the reason of its end, once that has come."""
    subscription = log.subscribe("a", start="earliest")
    return [record.data.decode() for record in subscription], subscription.ended["a"]


def expires_in(log):
    return next(log.topics("a")).expires_at - datetime.now(timezone.utc)


def test_a_writer_can_expect_its_last_record(log):
    with log.writer("a") as writer:
        first = writer.append("one", expect_last=None)
        with pytest.raises(hublog.ConflictError):
            writer.append("again", expect_last=None)
        writer.append("two", expect_last=first)
    assert answer(log) == (["one", "two"], None)


def test_a_writer_is_the_only_one_and_ends_its_topic_on_leaving(log):
    with log.writer("a", expire_after=timedelta(hours=1)) as writer:
        offset = writer.append("one", "e1", {"role": "model"}, unique=True)
        assert writer.append("one", "e1", unique=True) == offset
        assert (writer.topic, log.get(offset).headers) == ("a", {"role": "model"})
        for call in (lambda: log.append("a", ""), lambda: log.writer("a")):
            with pytest.raises(hublog.ConflictError):
                call()
        assert log.topic_end("a") is None
    assert answer(log) == (["one"], None)
    assert timedelta(minutes=55) < expires_in(log) <= timedelta(hours=1)
    for call in (lambda: writer.append(""), lambda: log.writer("a")):
        with pytest.raises(hublog.EndedError):
            call()


def test_an_exception_aborts_the_topic(log):
    with pytest.raises(KeyError), log.topic("a").writer() as writer:
        writer.append("one")
        raise KeyError
    assert log.topic_end("a").reason == hublog.ABORTED == "aborted"


def test_a_writers_own_reason_stays(log):
    with log.writer("a") as writer:
        assert [writer.end("length"), writer.end("again")] == [True, False]
        log.delete_topic("a")
    assert log.topic_end("a") is None
    with log.writer("a") as writer:
        writer.end("length")
    assert answer(log) == ([], "length")


def test_another_process_stops_a_writer_whose_expiry_still_holds(log, path):
    with pytest.raises(hublog.EndedError), log.writer("a", 3600) as writer:
        writer.append("one")
        assert run("assert hublog.open(path).end_topic('a', 'stopped')", path) == (0, "", "")
        writer.append("two")
    assert answer(log) == (["one"], "stopped")
    assert expires_in(log) > timedelta(minutes=55)


def test_a_writer_that_is_dropped_aborts_its_topic(log):
    log.writer("a").append("one")
    gc.collect()
    assert answer(log) == (["one"], "aborted")


def test_closing_the_log_aborts_the_topic_and_leaving_says_so(api, path):
    with pytest.raises(hublog.ClosedError), api.open(path) as log, log.writer("a"):
        log.close()
    with api.open(path) as log:
        assert answer(log) == ([], "aborted")


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_or_interrupted_writer_is_aborted_and_its_topic_expires(log, path, fate):
    code = """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with hublog.open(path).writer("a", expire_after=3600) as writer:
            writer.append("one")
            time.sleep(120)
    """
    subscription = log.subscribe("a")
    with python(code, path) as child:
        assert subscription.next(60).data == b"one"
        with pytest.raises(hublog.ConflictError):
            log.append("a", "")
        child.send_signal(fate)
        assert (list(subscription), subscription.ended) == ([], {"a": "aborted"})
    assert expires_in(log) > timedelta(minutes=55)


def test_a_forked_child_leaves_its_parents_writer_alone(path):
    with hublog.open(path) as log:
        with log.writer("a") as writer:
            assert in_fork(lambda: writer.__exit__(SystemExit, None, None)) == 0
            writer.append("one")
        assert answer(log) == (["one"], None)


def test_an_abort_that_fails_hides_no_exception_and_is_made_later(api, path, caplog):
    with api.open(path) as patient, api.open(path, timeout=2) as log:
        writer = log.writer("a")
        with paused_writer(getattr(log, "blocking", log), "write"), pytest.raises(KeyError), writer:
            raise KeyError
        assert "ends only when its writer is dropped" in caplog.text
        log.close(timeout=60)
        assert answer(patient) == ([], "aborted")


@pytest.mark.parametrize("cancellations", [1, 2])
async def test_a_cancellation_aborts_the_topic_after_the_appends_in_flight(path, cancellations):
    async def write(writer):
        async with writer:
            await writer.append("one")

    async with hublog.aio.open(path) as log:
        writer = await log.writer("a")
        task = asyncio.create_task(write(writer))
        for _ in range(cancellations):
            await asyncio.sleep(0)
            task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert await asyncio.to_thread(answer, log.blocking) == (["one"], "aborted")


async def test_a_writer_whose_opening_is_cancelled_does_not_hold_its_topic(path):
    async with hublog.aio.open(path) as log:
        opening = asyncio.create_task(log.writer("a"))
        await asyncio.sleep(0)
        opening.cancel()
        assert await asyncio.to_thread(answer, log.blocking) == ([], "aborted")


async def test_closing_a_generator_aborts_the_topic_that_it_writes(path):
    async def tokens(writer):
        async with writer:
            yield await writer.append("one")

    async with hublog.aio.open(path) as log:
        writer = await log.writer("a")
        generator = tokens(writer)
        await anext(generator)
        await generator.aclose()
        assert await asyncio.to_thread(answer, log.blocking) == (["one"], "aborted")
