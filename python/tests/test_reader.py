"""A blocking reader copies ahead and reuses its objects, and neither may show."""

import gc
import itertools
import os
import pickle
import sys
import threading
import time
import tracemalloc

import pytest

import hublog

COUNT = 300


@pytest.fixture
def filled(served):
    served.append_batch([(f"topic/{n % 2}", b"%060d" % n) for n in range(COUNT)])
    return served


def numbers(records):
    return [int(record.data) for record in records]


@pytest.mark.parametrize("step", [1, 2, 3, 70])
def test_a_record_that_is_kept_never_changes(filled, step):
    kept = [record for record in filled.read() if record.offset % step == 0]
    assert [(record.offset, record.topic, int(record.data)) for record in kept] == [
        (n, f"topic/{n % 2}", n) for n in range(0, COUNT, step)
    ]


def test_a_reused_record_has_nothing_of_the_one_before(served):
    messages = [
        {"topic": ["t" * size, *extra], "data": b"d" * data_bytes, **options}
        for size, data_bytes in itertools.product([1, 47, 48, 49, 300], [0, 60])
        for extra, options in [([], {}), (["é"], {"id": "x", "headers": {"a": "b"}}), ([], {})]
    ]
    for message in messages:
        served.append(message["topic"], message["data"], id=message.get("id"), headers=message.get("headers"))
    for message, record in zip(messages, served.read(), strict=True):
        for seen in (record, pickle.loads(pickle.dumps(record))):
            assert (seen.topics, seen.data, seen.id) == (message["topic"], message["data"], message.get("id"))
            assert seen.headers == message.get("headers", {})


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("topic", [None, "topic/1"])
def test_the_cursor_is_always_just_past_the_last_record(filled, topic, reverse):
    for _ in range(20):
        filled.append_batch([("topic/1", b"")] * 3)
        filled.state.put("between", b"")
    reader = filled.read(topic, reverse=reverse, limit=2 * COUNT)
    for record in reader:
        if record.offset > 0:
            assert reader.cursor == filled.cursor(record.offset - reverse)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("topic", [None, "topic/1"])
def test_the_cursor_stays_there_when_the_limit_is_used_up(filled, topic, reverse):
    for limit in range(1, 30):
        reader = filled.read(topic, reverse=reverse, limit=limit)
        records = list(reader)
        assert (len(records), reader.cursor) == (limit, filled.cursor(records[-1].offset - reverse))


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("topic", [None, "a"])
def test_large_records_are_neither_copied_ahead_nor_kept(served, topic, reverse):
    sizes = ([100] * 7 + [1 << 20] * 3) * 3
    served.append_batch([("a", b"x" * size) for size in sizes])
    reader = served.read(topic, reverse=reverse)
    tracemalloc.start()
    try:
        for size in reversed(sizes) if reverse else sizes:
            assert len(next(reader).data) == size
            assert tracemalloc.get_traced_memory()[0] < 200_000
    finally:
        tracemalloc.stop()
    assert next(reader, None) is None


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_and_its_parent_both_go_on(filled):
    reader = filled.read()
    assert numbers(itertools.islice(reader, 30)) == list(range(30))
    if (child := os.fork()) == 0:
        try:
            os._exit(numbers(reader) != list(range(30, COUNT)))
        finally:
            os._exit(2)
    assert (os.waitpid(child, 0)[1], numbers(reader)) == (0, list(range(30, COUNT)))


@pytest.mark.parametrize("taken", [1, 2, 30, 100])
@pytest.mark.parametrize("prefix", [None, "topic/"])
def test_records_that_are_trimmed_meanwhile_are_not_given(filled, prefix, taken):
    forwards, backwards = filled.read(prefix=prefix), filled.read(prefix=prefix, reverse=True)
    assert numbers(itertools.islice(forwards, taken)) == list(range(taken))
    assert next(itertools.islice(backwards, COUNT - taken - 6, None)).offset == taken + 5
    filled.trim(taken + 2)
    with pytest.raises(hublog.TrimmedError):
        next(forwards)
    assert forwards.cursor == filled.cursor(taken - 1)
    assert numbers(backwards) == [taken + 4, taken + 3, taken + 2]


@pytest.mark.parametrize("taken", [1, 2, 30])
def test_records_whose_topic_is_deleted_meanwhile_are_not_given_or_counted(filled, taken):
    reader = filled.read(prefix="topic/", limit=100)
    assert numbers(itertools.islice(reader, taken)) == list(range(taken))
    filled.delete_topic("topic/1")
    assert numbers(reader) == [n for n in range(taken, COUNT) if n % 2 == 0][: 100 - taken]


def test_nothing_is_given_once_the_log_or_the_reader_is_closed(filled):
    readers = filled.read(), filled.read()
    for reader, closed in zip(readers, (readers[0], filled), strict=True):
        last = next(itertools.islice(reader, 30, None))
        closed.close()
        with pytest.raises(hublog.ClosedError):
            next(reader)
        assert reader.cursor == last.cursor


def test_the_records_before_a_damaged_one_are_all_given(filled, path):
    filled.close()
    (segment,) = (path / "segments").iterdir()
    segment.write_bytes(segment.read_bytes().replace(b"%060d" % 40, b"%060d" % 41))
    with hublog.open(path, read_only=True) as log:
        reader = log.read()
        assert numbers(itertools.islice(reader, 40)) == list(range(40))
        with pytest.raises(hublog.CorruptError):
            next(reader)


def test_threads_and_the_collector_can_share_a_reader(filled):
    reader, by_threads, by_collector = filled.read(), [], []
    barrier, thresholds, interval = threading.Barrier(3), gc.get_threshold(), sys.getswitchinterval()

    def take_turns():
        barrier.wait()
        for record in reader:
            by_threads.append([record])
            time.sleep(0)

    def take_one(*_):
        by_collector.extend(itertools.islice(reader, 1 if by_threads else 0))

    threads = [threading.Thread(target=take_turns) for _ in range(3)]
    gc.callbacks.append(take_one)
    gc.set_threshold(5)
    sys.setswitchinterval(1e-6)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(take_one)
    assert by_collector
    assert sorted(numbers(itertools.chain(by_collector, *by_threads))) == list(range(COUNT))
