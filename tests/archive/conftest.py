import contextlib
import json
import os
import random
import subprocess
import uuid

import pytest
from store import BUCKET, KEY_ID, SECRET, Minio, Proxy, eventually, get, reserve_port


def event(number):
    """Half of it does not compress."""
    noise = random.Random(number).randbytes(250).hex()
    return json.dumps({"id": f"e{number}", "topic": f"t/{number % 7}", "noise": noise})


def lines(numbers):
    return "".join(f"{event(number)}\n" for number in numbers)


def files_in(directory):
    """Those that a running process has not deleted meanwhile, with their bytes."""
    found = {}
    for folder, _, names in os.walk(directory):
        for name in names:
            with contextlib.suppress(OSError), open(path := os.path.join(folder, name), "rb") as file:
                found[path] = file.read()
    return found


class Rig:
    """Runs the command in a directory, with a prefix of its own behind a proxy of its own."""

    def __init__(self, directory, minio, stack):
        self.directory, self.stack, self.proxy, prefix = directory, stack, Proxy(minio.port), uuid.uuid4().hex
        self.url, self.objects = f"s3://{BUCKET}/{prefix}", minio.bucket / prefix
        stack.callback(self.proxy.server_close)
        stack.callback(self.proxy.shutdown)
        # Nothing is inherited, so the client has no reason to look for a proxy, a profile or a metadata service.
        self.environment = {
            "AWS_ENDPOINT": f"http://127.0.0.1:{self.proxy.port}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            # As in a slim container.
            "SSL_CERT_FILE": os.devnull,
            "SSL_CERT_DIR": str(directory / "no-certificates"),
        }

    def start(self, arguments, output=subprocess.PIPE, **variables):
        command, environment = [os.environ["HUBLOG"], *arguments.split()], self.environment | variables
        streams = {"stdin": subprocess.PIPE, "stdout": output, "stderr": output}
        process = subprocess.Popen(command, cwd=self.directory, env=environment, text=True, **streams)
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def run(self, arguments, given="", status=0, **variables):
        """Standard output, or after a failure standard error."""
        process = self.start(arguments, **variables)
        output, errors = process.communicate(given, timeout=120)
        assert process.returncode == status, errors
        assert not any(secret in output + errors for secret in [KEY_ID, SECRET, *variables.values()] if len(secret) > 9)
        return errors if status else output

    def append(self, numbers, name="log"):
        self.run(f"append {name} --topic-field topic --id-field id --quiet", lines(numbers))

    def evict(self, count):
        """Makes a log whose records are all in the archive alone."""
        self.run("config log --segment-bytes 64KiB")
        self.append(range(count))
        self.run(f"config log --archive {self.url} --local-bytes 64KiB")
        return self.run("compact log")

    def info(self, name="log"):
        return json.loads(self.run(f"info {name} --json"))

    def stored_bytes(self, name="log"):
        return sum(len(data.rstrip(b"\0")) for data in files_in(self.directory / name / "segments").values())

    def archived_bytes(self):
        return sum(map(len, files_in(self.objects).values()))

    def address(self):
        return f"127.0.0.1:{self.stack.enter_context(reserve_port()).getsockname()[1]}"

    def serve(self, name, options=""):
        """The process, and its port."""
        address = self.address()
        with (self.directory / f"{name}.output").open("a") as output:
            process = self.start(f"serve {name} --http {address} --no-auth {options}", output)
        return process, int(address.split(":")[1])

    def serve_healthy(self, name, options=""):
        process, port = self.serve(name, options)
        eventually(lambda: (get(port, "/health") or [0])[0] == 200)
        return process, port


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    server = Minio(tmp_path_factory.mktemp("minio"))
    yield server
    server.kill()


@pytest.fixture
def rig(tmp_path, minio):
    with contextlib.ExitStack() as stack:
        yield Rig(tmp_path, minio, stack)
    for path, data in files_in(tmp_path).items():
        assert KEY_ID.encode() not in data, path
        assert SECRET.encode() not in data, path
