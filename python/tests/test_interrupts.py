"""Ctrl-C ends any call that is blocked, and the log goes on working."""

import gc
import signal
import threading
import time

import pytest
from children import eventually, paused_writer, python

import hublog

SCRIPT = """
    import hublog.aio
    signal.signal(signal.SIGINT, signal.default_int_handler)
    log = hublog.open(path, timeout=600)
    subscription = log.subscribe("a")
    print("open")
    input()
    try:
        print("blocking")
        {call}
    except KeyboardInterrupt:
        print("interrupted")
    input()
    if log.closed:
        subscription = hublog.open(path).subscribe("a", after=subscription.cursor)
    print(subscription.next(60).data)
"""


def begin(child):
    child.stdin.write("\n")
    child.stdin.flush()


def interrupt(child):
    begin(child)
    assert child.stdout.readline() == "blocking\n"
    time.sleep(0.15)
    child.send_signal(signal.SIGINT)
    assert child.stdout.readline() == "interrupted\n"


def check_it_missed_nothing(child, log):
    log.append("a", b"next")
    assert child.communicate("\n", timeout=30)[0] == "b'next'\n"
    assert child.returncode == 0


@pytest.mark.parametrize(
    "call",
    [
        "list(subscription)",
        "subscription.next()",
        "list(log.state.watch())",
        "subscription.next_batch(timeout=600)",
        "asyncio.run(anext(hublog.aio.Log(log).subscribe('a')))",
    ],
)
def test_ctrl_c_ends_a_wait_for_records(path, call):
    with hublog.open(path) as log, python(SCRIPT.format(call=call), path) as child:
        assert child.stdout.readline() == "open\n"
        interrupt(child)
        check_it_missed_nothing(child, log)


@pytest.mark.parametrize(
    ("lock", "call"),
    [
        ("write", "log.append('b', b'')"),
        ("write", "log.append_batch([('b', b'')])"),
        ("write", "log.trim(1)"),
        ("write", "log.create_topic('b')"),
        ("write", "log.append('b', b'', end=True)"),
        ("write", "log.end_topic('b')"),
        ("write", "log.retention.set(topic='b', max_records=1)"),
        ("write", "log.writer('b')"),
        ("write", "log.erase('b')"),
        ("write", "log.compact()"),
        ("write", "asyncio.run(hublog.aio.Log(log).erase('b'))"),
        ("write", "hublog.open(path, max_records=10**9, timeout=600)"),
        ("write", "asyncio.run(hublog.aio.open(path, max_records=10**9, timeout=600))"),
        ("write", "asyncio.run(hublog.aio.Log(log).append('b', b''))"),
        ("sync", "log.append('b', b'')"),
        ("sync", "log.flush()"),
        ("sync", "log.close()"),
    ],
)
def test_ctrl_c_ends_a_wait_for_a_paused_process(path, lock, call):
    with hublog.open(path) as log, python(SCRIPT.format(call=call), path) as child:
        log.append_batch([("b", b"")] * 2)
        assert child.stdout.readline() == "open\n"
        with paused_writer(log, lock):
            interrupt(child)
        check_it_missed_nothing(child, log)


@pytest.mark.parametrize("call", ["log.end_topic('b')", "log.state.pop('k')"])
def test_ctrl_c_ends_a_change_of_a_buffered_log_that_has_come_to_wait(path, call):
    with hublog.open(path, durability="buffered") as log, python(SCRIPT.format(call=call), path) as child:
        log.append_batch([("b", b""), hublog.Put("k", "v")])
        assert child.stdout.readline() == "open\n"
        with paused_writer(log, "write"):
            interrupt(child)
        check_it_missed_nothing(child, log)


def test_a_change_of_a_buffered_log_outlasts_a_pause_within_its_timeout(path):
    with hublog.open(path, durability="buffered") as log:
        log.state.put("k", "v")
        with paused_writer(log, "write") as writer:
            with pytest.raises(hublog.TimeoutError):
                log.state.pop("k", timeout=0.1)
            threading.Timer(0.3, writer.kill).start()
            assert log.state.pop("k").value == b"v"


def test_a_signal_ends_a_long_read_and_skips_no_record(path):
    def stop(*_):
        raise InterruptedError

    # A handler that ran inside the finalizer of an earlier test's garbage would have its exception ignored.
    gc.collect()
    count, records = 100_000, []
    with hublog.open(path, durability="buffered") as log:
        log.append_batch([("a", b"")] * count)
        reader, previous = log.read(), signal.signal(signal.SIGVTALRM, stop)
        try:
            with pytest.raises(InterruptedError):
                signal.setitimer(signal.ITIMER_VIRTUAL, 0.002)
                records.extend(reader)
        finally:
            signal.signal(signal.SIGVTALRM, previous)
        assert len(records) < count
        assert next(reader).offset == len(records)


def test_a_member_and_a_projection_wait_no_longer_than_they_are_told(api, path):
    with api.open(path, timeout=600) as log:
        member, native = log.join("g", "a"), getattr(log, "_target", log)
        projection = api.Projection(native, "count", 0, lambda count, _: count + 1, save_interval=600).start()
        log.append("a", b"")
        delivery = member.next(60)
        eventually(lambda: log.flush() or projection.state > 0)
        with paused_writer(getattr(native, "blocking", native), "write"):
            delivery.ack()
            for call in (member.flush, member.close, projection.close):
                with pytest.raises(hublog.TimeoutError):
                    call(timeout=0.05)
        member.close()
        projection.close()
        assert log.group("g", timeout=60).lag == 0 and log.snapshots.load("count", timeout=60)
