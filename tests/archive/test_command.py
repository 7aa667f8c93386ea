"""What an operator does with an archive."""

import json
import subprocess
import sys

from conftest import files_in, lines
from store import eventually


def test_history_leaves_the_disk_and_reads_as_before(rig):
    assert f"The archive {rig.url} holds" in rig.evict(400)
    info = rig.info()
    assert (info["archive"], info["local_bytes"], info["archive_failing"]) == (rig.url, 65536, False)
    assert info["archived_offset"] >= 400
    assert rig.stored_bytes() < 40_000 < 100_000 < info["archive_bytes"] < rig.archived_bytes()
    assert rig.run("read log") == lines(range(400))
    assert rig.run("read log --reverse") == lines(reversed(range(400)))
    assert rig.run("read log --topic t/3") == lines(range(3, 400, 7))
    record = json.loads(rig.run("read log --after-id e122 --limit 1 --json"))
    for start in [f"--start {record['offset']}", "--after-id e122"]:
        rig.proxy.reset()
        assert rig.run(f"read log {start} --limit 1") == lines([123])
        assert 1 <= rig.proxy.count <= 4
    assert lines([123]) in rig.run(f"read log --since {record['timestamp']}")
    assert "The log is sound" in rig.run("verify log")


def test_a_backup_and_an_import_have_the_history_and_no_archive(rig):
    rig.evict(100)
    assert "no archive" in rig.run("backup log copy")
    rig.run("import imported", rig.run("export log"))
    rig.run("config log --archive none")
    rig.run("compact log")
    rig.proxy.reset()
    for name in ["copy", "imported", "log"]:
        assert rig.run(f"read {name}") == lines(range(100))
        assert (rig.info(name)["archive"], rig.info(name)["local_bytes"]) == (None, None)
    assert rig.proxy.count == 0


def test_erasure_and_retention_reach_the_bucket(rig):
    rig.run("append log --topic users/alice", "a secret\n")
    rig.evict(300)
    assert any(b"users/alice" in data for data in files_in(rig.objects).values())
    assert "left the archive" in rig.run("erase log --topic users/alice --yes")
    assert not any(b"users/alice" in data for data in files_in(rig.objects).values())
    assert rig.run("read log") == lines(range(300))

    before = rig.archived_bytes()
    rig.append(range(300, 350))
    rig.run("config log --max-records 50")
    rig.run("compact log")
    assert rig.archived_bytes() < before / 2
    assert rig.run("read log") == lines(range(300, 350))


def test_a_restore_says_how_far_it_goes_and_a_take_over_shuts_the_first_writer_out(rig):
    rig.evict(200)
    rig.append([200])
    for name, option in [("copy", ""), ("heir", "--take-over")]:
        said = rig.run(f"restore {rig.url} {name} {option}")
        assert "Restored 200 records" in said
        assert rig.run(f"read {name}") == lines(range(200))
        rig.append([201], name)
        assert rig.run(f"read {name} --after {said.split()[-1]}") == lines([201])
    assert (rig.info("copy")["archive"], rig.info("heir")["archive"]) == (None, rig.url)
    assert rig.stored_bytes("heir") < rig.stored_bytes("copy") / 2
    rig.run("compact heir")
    assert "taken over" in rig.run("compact log", status=7)
    assert "has files in it" in rig.run(f"restore {rig.url} copy", status=2)
    assert "holds no log" in rig.run(f"restore {rig.url}-other new", status=2)


def test_a_prefix_is_refused_to_a_second_log(rig):
    rig.run(f"config log --archive {rig.url}")
    assert "holds another log" in rig.run(f"config other --archive {rig.url}", status=2)
    assert rig.info("other")["archive"] is None


def test_a_wrong_environment_or_bucket_is_named_and_no_credential_is(rig):
    setting = f"config log --archive {rig.url}"
    assert "InvalidAccessKeyId" in rig.run(setting, status=1, AWS_ACCESS_KEY_ID="unknown-key-id")
    assert "SignatureDoesNotMatch" in rig.run(setting, status=1, AWS_SECRET_ACCESS_KEY="the-wrong-secret")
    assert "AWS_ALLOW_HTTP" in rig.run(setting, status=1, AWS_ALLOW_HTTP="false")
    assert "NoSuchBucket" in rig.run("config log --archive s3://missing/log", status=1)
    assert "names no" in rig.run("config log --archive ftp://127.0.0.1/log", status=2)
    assert rig.info()["archive"] is None


def test_a_cluster_archives_on_after_its_leader_is_killed_and_a_new_edge_fetches_no_history(rig):
    rig.run("cluster init --out conf " + " ".join(f"--node {name}={rig.address()}" for name in "abc"))
    nodes = {name: rig.serve(name, f"--cluster conf/{name}.toml")[0] for name in "abc"}
    rig.run("cluster status --conf conf --strict --wait 60s")
    rig.run(f"config a --archive {rig.url} --local-bytes 256KiB")
    rig.append(range(600), "a")
    eventually(rig.archived_bytes)
    leader = eventually(lambda: rig.info("a")["leader"])
    nodes.pop(leader).kill()
    survivor = min(nodes)
    rig.append(range(600, 1500), survivor)
    for name in nodes:
        eventually(lambda name=name: rig.info(name)["archived_offset"] > 1000 and rig.stored_bytes(name) < 256 << 10)

    rig.run("cluster edge edge --conf conf")
    rig.serve_healthy("edge", "--cluster conf/edge.toml")
    assert rig.stored_bytes("edge") < rig.archived_bytes()
    for name in [*nodes, "edge"]:
        eventually(lambda name=name: rig.info(name)["records"] == 1500)
        assert rig.run(f"read {name}") == lines(range(1500))
    rig.run(f"restore {rig.url} copy")
    restored = rig.run("read copy")
    assert lines(range(1500)).startswith(restored)
    assert restored.count("\n") > 900


FORKING = """
import hublog, os, sys, time

def threads():
    return len(os.listdir("/proc/self/task"))

def check(log, first):
    assert [record.id for record in log.read(after_id=f"e{first}")] == [f"e{n}" for n in range(first + 1, 300)]

def close(log):
    assert threads() > 1
    log.close()
    deadline = time.monotonic() + 60
    while threads() > 1:
        assert time.monotonic() < deadline, "a thread is left"
        time.sleep(0.01)

log = hublog.open("log")
check(log, 250)
if (child := os.fork()) == 0:
    before = log.metrics()["archive_requests"]
    check(log, 0)
    assert log.metrics()["archive_requests"] > before
    close(log)
    sys.exit()
assert os.waitpid(child, 0)[1] == 0
check(log, 0)
close(log)
"""


def test_a_forked_python_child_reads_the_archive_and_closing_leaves_no_thread(rig):
    rig.evict(300)
    subprocess.run([sys.executable, "-c", FORKING], cwd=rig.directory, env=rig.environment, timeout=240, check=True)
