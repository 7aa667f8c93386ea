"""Python serves a voter and Node an edge, and they have to answer alike: same_http.py SCRATCH"""

import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import quote

import httpx
from clusters import await_whole, new_cluster, new_edge
from serving import NO_CERTIFICATES, PATIENCE, in_thread, websocket_url
from starlette.applications import Starlette
from starlette.routing import Route, WebSocketRoute
from websockets.sync.client import connect

import hublog
from hublog.asgi import Feed, Grant, Stream

HEADERS = ["content-type", "cache-control", "vary", "link", "allow", "retry-after", "x-content-type-options"]
ODD_TOPIC = "open/é ☃!'()*~+&="
FOREIGN = "-".join(["0" * 15 + "1"] * 3)
MESSAGES = [
    ("open/a", "trimmed"),
    hublog.Message(["open/b", "secret", "open/a"], "several", id="e1", headers={"z": "é", "10": "", "2": '"'}),
    ("secret", "hidden"),
    ("open/a", b"\xff\xfe"),
    hublog.Put("key", "value"),
    (ODD_TOPIC, "one\r\nid: forged\n\n\u2028\x00\x7f\U0001f600"),
    ("open/a", "\ufeffmarked"),
    ("open/b", ""),
]


def serve_python(stack, log):
    grant = Grant(prefix="open/")
    routes = [
        Route(f"{base}/{kind.__name__.lower()}", kind(log, grant, **options))
        for base, options in {"": {}, "/hasty": {"timeout": 0.1}}.items()
        for kind in (Stream, Feed)
    ]
    return stack.enter_context(in_thread(Starlette(routes=[*routes, WebSocketRoute("/stream", Stream(log, grant))])))


def serve_node(stack, node):
    command = ["node", Path(__file__).with_name("hub.mjs"), *node]
    server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
    stack.callback(server.kill)
    url = f"http://127.0.0.1:{int(server.stdout.readline())}"
    return stack.enter_context(httpx.Client(base_url=url, timeout=PATIENCE, verify=NO_CERTIFICATES, trust_env=False))


def page(client, url, method="GET"):
    response = client.request(method, url)
    headers = {name: response.headers.get(name) for name in HEADERS}
    if response.is_success:
        assert client.get(url, headers={"if-none-match": response.headers["etag"]}).status_code == 304
        headers["etag"] = response.headers["etag"]
    return response.status_code, headers, response.text


def stream(client, url, count, **headers):
    with client.stream("GET", url, headers=headers) as response:
        text, chunks = b"", response.iter_bytes()
        while text.count(b"\n\n") < count:
            text += next(chunks)
    lines = text.split(b"\n")
    return response.status_code, [response.headers.get(name) for name in [*HEADERS, "x-accel-buffering"]], lines


def socket(client, url, count):
    with connect(websocket_url(client, url), proxy=None) as connection:
        return [json.loads(connection.recv(PATIENCE)) for _ in range(count)]


def main(stack, root):
    nodes = new_cluster(root)
    # Only the endpoints' own timeouts can end a wait in time.
    writer, other, own = (stack.enter_context(hublog.open(path, cluster=file, timeout=600)) for path, file in nodes)
    await_whole(own.path)
    clients, differences = [serve_python(stack, own), serve_node(stack, new_edge(root, "edge"))], []

    def same(ask, *arguments, **options):
        python, node = (ask(client, *arguments, **options) for client in clients)
        if python != node:
            differences.append(f"{ask.__name__} {arguments}:\n  Python: {python}\n  Node:   {node}")
        return python

    gone = writer.cursor()
    offsets = writer.append_batch(MESSAGES)
    writer.trim(offsets[1])
    after, end = writer.cursor(offsets[1]), writer.cursor()

    # Each follows the other's links.
    link, seen = "?size=2&other=a+b", []
    for client in clients * 2:
        same(page, f"/feed{link}")
        body = client.get(f"/feed{link}").json()
        link, seen = body["next"], seen + [record["offset"] for record in body["records"]]
    assert seen == [offsets[index] for index in (1, 3, 5, 6, 7)]

    queries = {
        200: [
            *["", "topic=open/a", f"topic={quote(ODD_TOPIC)}", "prefix=open/b&topic=open/a&size=1", "after=&size="],
            *[f"after={after}&size=2", f"seen={end}", f"after={end}&wait=0.01", "after_id=e1", "last=2", "start=end"],
            "since=2020-01-01T00:00:00.5%2B01:00",
        ],
        400: [
            "after=x",
            "seen=x",
            "size=0",
            "last=1001",
            "topic=",
            "start=7",
            "last=1&start=end",
            "wait=-1",
            "topic=%ff",
        ],
        403: ["topic=secret", "prefix="],
        409: [f"after={FOREIGN}", f"seen={FOREIGN}"],
        410: [f"after={gone}&size=3", "after_id=unknown"],
    }
    for status, some in queries.items():
        for query in some:
            assert same(page, f"/feed?{query}")[0] == status, query
    for method, path in [("HEAD", "/feed"), ("DELETE", "/feed"), ("DELETE", "/stream"), ("GET", "/stream?after=x")]:
        same(page, path, method)

    starts = {"": 1, "start=earliest": 6, "after_id=e1": 5, f"after={gone}": 7, f"after={FOREIGN}": 2, "after_id=x": 2}
    for query, count in starts.items():
        same(stream, f"/stream?{query}", count)
        same(socket, f"/stream?{query}", count)
    same(stream, "/stream?start=end", 5, **{"last-event-id": after})

    # Without a majority, both still serve what is complete, and say the same of the rest.
    ahead = f"{end[:17]}{'f' * 8:0>16}{end[33:]}"
    writer.close()
    other.close()
    assert same(page, f"/feed?after={after}&size=2")[0] == 200
    for query in ["", f"after={after}", f"seen={ahead}", f"seen={end}&after_id=x"]:
        assert same(page, f"/hasty/feed?{query}")[0] == 503, query
    for query in [f"after={ahead}", "after_id=x"]:
        assert b"event: unavailable" in same(stream, f"/hasty/stream?{query}", 1)[2], query

    assert not differences, "\n".join(differences)
    print("http: Python and Node answer alike")


if __name__ == "__main__":
    with ExitStack() as stack:
        main(stack, Path(sys.argv[1]))
