"""Kills on either side, silence and damage."""

import contextlib
import http.client
import itertools
import json
import re
import shutil
import signal
import threading

import pytest
from conftest import event, lines
from store import eventually, get


def kill_at(rig, moment, step, arguments):
    """Runs the command, and kills it at one of its requests. False if it has made fewer."""
    started, processes = threading.Event(), []

    def kill(number, _):
        if number == step:
            started.wait()
            processes[0].kill()
        return number == step

    rig.proxy.reset()
    setattr(rig.proxy, moment, kill)
    processes.append(process := rig.start(arguments))
    started.set()
    errors = process.communicate(timeout=120)[1]
    rig.proxy.reset()
    assert process.returncode in (0, -signal.SIGKILL), errors
    return process.returncode != 0


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_kill_at_each_request_of_archiving_loses_nothing(rig, moment):
    rig.evict(2)
    restorable = 2
    for step in itertools.count(1):
        # Every run has the same work: a segment to upload and to evict, and objects to replace.
        rig.append(range(2 * step, count := 2 * step + 2))
        was_killed = kill_at(rig, moment, step, "compact log")
        assert rig.run("read log") == lines(range(count))
        rig.run(f"restore {rig.url} copy")
        restored = rig.run("read copy")
        assert restored in (lines(range(restorable)), lines(range(count)))
        shutil.rmtree(rig.directory / "copy")
        rig.run("compact log")
        restorable = count
        if not was_killed:
            break
    assert step > 10
    assert restored == lines(range(count))
    assert "The log is sound" in rig.run("verify log")


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_kill_at_each_request_of_claiming_a_prefix_leaves_it_to_that_log(rig, moment):
    for step in itertools.count(1):
        rig.append(range(2), name := f"log{step}")
        setting = f"config {name} --archive {rig.url}/{step}"
        if not kill_at(rig, moment, step, setting):
            break
        rig.run(setting)
        rig.run(f"compact {name}")
        assert "Restored 2 records" in rig.run(f"restore {rig.url}/{step} copy{step}")
    assert step > 3


def test_a_take_over_that_is_killed_at_each_request_goes_on(rig):
    rig.evict(10)
    for step in itertools.count(1):
        command = f"restore {rig.url} heir{step} --take-over"
        if not kill_at(rig, "after", step, command):
            break
        rig.run(command)
        assert rig.run(f"read heir{step}") == lines(range(10))
    assert step > 5


@contextlib.contextmanager
def damaging(proxy, over_bytes=0):
    proxy.damages_over_bytes = over_bytes
    yield
    proxy.reset()


@pytest.mark.parametrize("fault", ["killed", "paused", "damaging"])
def test_a_failing_store_fails_only_the_reads_that_need_it(rig, minio, fault):
    rig.evict(100)
    cursor = rig.info()["cursor"]
    with damaging(rig.proxy) if fault == "damaging" else getattr(minio, fault)():
        rig.append(range(100, 200))
        assert rig.run(f"read log --after {cursor}") == lines(range(100, 200))
        assert f'the archive "{rig.url}"' in rig.run("read log --timeout 300ms", status=1)
        assert f'the archive "{rig.url}"' in rig.run("compact log --timeout 300ms", status=1)
        assert json.loads(rig.run("info log --json --timeout 300ms"))["records"] == 200
    rig.run("compact log")
    rig.run(f"restore {rig.url} copy")
    assert rig.run("read log") == rig.run("read copy") == lines(range(200))


def test_verify_tells_damage_in_the_archive_from_damage_here(rig):
    rig.evict(100)
    # The catalog is smaller.
    with damaging(rig.proxy, over_bytes=4000):
        assert "All of it is in the archive" in rig.run("verify log", status=3)


@contextlib.contextmanager
def stream(port, query):
    """Gives an iterator over each event's name and data."""

    def events():
        name = "message"
        for line in connection.getresponse():
            field, _, value = line.decode().rstrip("\n").partition(": ")
            if field == "event":
                name = value
            elif field == "data":
                yield name, value
                name = "message"

    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", f"/stream?prefix=t/&{query}")
        yield events()


def ids(events, count):
    """Up to the stream's end. A gap would have an event of its own."""
    records = (json.loads(data)["id"] if name == "message" else name for name, data in events if name != "ready")
    return list(itertools.islice(records, count))


def test_the_server_serves_recent_history_beside_hung_replays_which_fail_without_a_gap(rig):
    rig.run("config log --segment-bytes 1MiB")
    start = rig.info()["cursor"]
    rig.append(range(5000))
    rig.run(f"config log --archive {rig.url} --local-bytes 1MiB")
    rig.run("compact log")
    recent = rig.info()["cursor"]
    # More than a stream gets with its opening.
    rig.append(range(5000, 5200))
    _, port = rig.serve_healthy("log", "--threads 1")
    # With the first blocks in its cache, replays begin before they hang.
    assert get(port, f"/feed?prefix=t/&after={start}&size=100")[0] == 200
    is_released, held = threading.Event(), []

    def hold(_, request):
        if "range" in request.headers:
            held.append(request)
            return is_released.wait(60)
        return False

    with contextlib.ExitStack() as stack:
        stack.callback(is_released.set)
        rig.proxy.before = hold
        replays = [stack.enter_context(stream(port, f"after={start}")) for _ in range(40)]
        assert [next(events)[0] for events in replays] == ["ready"] * 40
        eventually(lambda: held)
        with stream(port, f"after={recent}") as events:
            assert ids(events, 200) == [f"e{number}" for number in range(5000, 5200)]
        assert json.loads(get(port, f"/feed?prefix=t/&after={recent}")[1])["records"][0]["data"] == event(5000)
        # None of the replays has timed out to make room.
        assert float(re.search(r"^hublog_http_clients (.*)", get(port, "/metrics")[1], re.MULTILINE)[1]) >= 40
        rig.proxy.before = lambda *_: True
        is_released.set()
        *received, last = ids(replays[0], 5200)
        assert (received, last) == ([f"e{number}" for number in range(len(received))], "unavailable")
    assert get(port, "/feed?prefix=t/&after_id=e1000")[0] == 503
    eventually(lambda: get(port, "/health") == (200, "ok, but the archive is failing\n"))
    assert "hublog_archive_failing 1" in get(port, "/metrics")[1]
    assert json.loads(get(port, "/admin/overview")[1])["log"]["archive_failing"]

    rig.proxy.reset()
    with stream(port, f"after={start}") as events:
        assert ids(events, 5200) == [f"e{number}" for number in range(5200)]
    eventually(lambda: get(port, "/health") == (200, "ok\n"))
