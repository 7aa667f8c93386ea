"""The endpoints behind a real nginx, with the configuration that the docs give."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from serving import PATIENCE, events, eventually, nginx, websocket_url
from starlette.applications import Starlette
from starlette.routing import Route, WebSocketRoute
from websockets.sync.client import connect

from hublog.asgi import Feed, Grant, Stream

PAGE = Path(__file__).parents[2] / "docs/reference/http.md"
DOCUMENTED = re.search(r"```nginx\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]


@pytest.fixture
def requests():
    return []


@pytest.fixture
def proxied(served, serve, requests, tmp_path):
    stream = Stream(served, Grant(prefix=""))
    feed = Feed(served, lambda request: requests.append(request) or Grant(prefix="", public=True))
    hub = serve(Starlette(routes=[Route("/events", stream), WebSocketRoute("/events", stream), Route("/feed", feed)]))
    site = DOCUMENTED.replace("/var/cache/nginx/hub", "cache").replace(":8000", f":{hub.base_url.port}")
    with nginx(tmp_path, site) as client:
        yield client


def test_streams_and_websockets_pass_at_once(served, proxied):
    own_page = connect(websocket_url(proxied, "/events"), origin=str(proxied.base_url), proxy=None)
    with events(proxied, "/events") as stream, own_page as websocket:
        stream.expect("ready")
        websocket.recv(PATIENCE)
        served.append("a", "news")
        assert stream.texts(1) == [json.loads(websocket.recv(PATIENCE))["data"]["data"]] == ["news"]


def test_both_kinds_of_long_poll_are_held(served, proxied, requests):
    served.append("a", "old")
    tail = proxied.get("/feed")
    with ThreadPoolExecutor() as pool:
        same = pool.submit(proxied.get, "/feed?wait=30", headers={"if-none-match": tail.headers["etag"]})
        following = pool.submit(proxied.get, f"/feed{tail.json()['next']}&wait=30")
        eventually(lambda: len(requests) == 3)
        assert len(proxied.get("/feed").json()["records"]) == 1 and not (same.done() or following.done())
        served.append("a", "news")
        assert [poll.result().json()["records"][-1]["data"] for poll in (same, following)] == ["news"] * 2
