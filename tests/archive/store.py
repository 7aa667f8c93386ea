"""MinIO on loopback, and a proxy in front of it that counts, holds and damages."""

import contextlib
import http.client
import http.server
import os
import signal
import socket
import subprocess
import threading
import time

KEY_ID, SECRET = "test-key-id-4711", "test-secret-0815"
BUCKET = "logs"


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def reserve_port():
    """Nobody else is given a port to which a socket is bound. This one does not listen, so a server still can."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder


def get(port, path):
    """The status and the body, or `None` if nobody answers."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        except ConnectionError:
            return None


class Minio:
    def __init__(self, directory):
        self.directory, self.holder = directory, reserve_port()
        self.port, self.bucket = self.holder.getsockname()[1], directory / "data" / BUCKET
        self.bucket.mkdir(parents=True)
        self.start()

    def start(self):
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.directory)}
        environment |= {"MINIO_ROOT_USER": KEY_ID, "MINIO_ROOT_PASSWORD": SECRET}
        environment |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
        command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{self.port}", self.directory / "data"]
        with (self.directory / "output").open("a") as output:
            self.process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
        try:
            eventually(self.is_ready)
        except BaseException:
            self.kill()
            raise

    def is_ready(self):
        assert self.process.poll() is None, (self.directory / "output").read_text()
        return get(self.port, "/minio/health/cluster") == (200, "")

    def kill(self):
        self.process.kill()
        self.process.wait()

    @contextlib.contextmanager
    def killed(self):
        self.kill()
        try:
            yield
        finally:
            self.start()

    @contextlib.contextmanager
    def paused(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)


class Proxy(http.server.ThreadingHTTPServer):
    """`before(number, request)` and `after(number, request)` drop a request by returning true."""

    request_queue_size = 256

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), Relay)
        self.upstream, self.port, self.lock = upstream, self.server_address[1], threading.Lock()
        self.reset()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def reset(self):
        self.count, self.damages_over_bytes = 0, float("inf")
        self.before = self.after = lambda *_: False

    def handle_error(self, request, client_address):
        """Either side may be killed."""


class Relay(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def relay(self):
        proxy, size = self.server, int(self.headers.get("content-length", 0))
        body = self.rfile.read(size)
        with proxy.lock:
            number = proxy.count = proxy.count + 1
        if len(body) < size or proxy.before(number, self):
            self.close_connection = True
            return
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", proxy.upstream, timeout=60)) as connection:
            connection.request(self.command, self.path, body or None, dict(self.headers))
            response = connection.getresponse()
            answer = bytearray(response.read())
        if proxy.after(number, self):
            self.close_connection = True
            return
        if len(answer) > proxy.damages_over_bytes and "/objects/" in self.path and response.status < 300:
            answer[9::100] = bytes(byte ^ 1 for byte in answer[9::100])
        self.send_response_only(response.status)
        for name, value in response.getheaders():
            if name.lower() not in ("content-length", "transfer-encoding"):
                self.send_header(name, value)
        self.send_header("content-length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, *_):
        pass
