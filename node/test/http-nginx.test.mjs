// A real nginx, with the configuration that the docs give.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { userInfo } from "node:os";
import { test } from "node:test";
import { fill, newDirectory } from "./fixtures.mjs";
import { getPage, gist, newSite, openStream, untilSubscriptions } from "./http-fixtures.mjs";
import { until } from "./workers.mjs";

const [, DOCUMENTED] = /```nginx\n(.*?)```/s.exec(
  readFileSync(new URL("../../docs/reference/http.md", import.meta.url), "utf8"),
);

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** A site whose `url` is that of the nginx in front of it. */
async function newProxiedSite(t, block, grant = { public: true }) {
  const site = await newSite(t, "node:http", { authorize: { prefix: "", ...grant }, feed: { size: 3 } });
  const [dir, port] = [newDirectory(), await freePort()];
  const own = block
    .replace("/var/cache/nginx/hub", `${dir}/cache`)
    .replace("127.0.0.1:8000", new URL(site.url).host)
    .replace("listen 80", `listen 127.0.0.1:${port}`);
  const paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((name) => `${name}_temp_path ${dir}/${name};`);
  const user = userInfo().uid === 0 ? "user root;" : "";
  const main = `${user} daemon off; pid ${dir}/pid; events {} http { access_log off; ${paths.join(" ")} ${own} }`;
  writeFileSync(`${dir}/nginx.conf`, main);
  const env = { PATH: `${process.env.PATH}:/usr/sbin` };
  const nginx = spawn("nginx", ["-p", dir, "-c", "nginx.conf", "-e", `${dir}/errors`], { env, stdio: "inherit" });
  const exited = once(nginx, "exit");
  t.after(() => nginx.kill() && exited);
  const url = `http://127.0.0.1:${port}`;
  await Promise.race([exited.then(() => assert.fail("nginx ended")), until(() => fetch(url).catch(() => null))]);
  return { ...site, url };
}

/** Fails unless the request is held until a record comes. */
async function longPoll(site, query, init) {
  const poll = getPage(site, `${query}&wait=30`, init);
  assert.equal(await Promise.race([poll, untilSubscriptions(site.log, 1)]), true);
  await site.log.append("a", "news");
  return await poll;
}

test("streams and WebSockets pass at once", async (t) => {
  const site = await newProxiedSite(t, DOCUMENTED);
  for (const kind of ["sse", "websocket"]) {
    const client = await openStream(t, kind, site);
    await site.log.append("a", kind);
    assert.deepEqual(gist(await client.take(2)), ["ready", kind]);
  }
});

test("a WebSocket's origin is checked against the proxy's host", async (t) => {
  const site = await newProxiedSite(t, DOCUMENTED, { public: false });
  const statusOf = async (origin) => (await openStream(t, "websocket", site, "", { origin })).status;
  assert.deepEqual([await statusOf(site.url), await statusOf("https://other.example")], [101, 403]);
});

test("a long-poll by ETag is held", async (t) => {
  const site = await newProxiedSite(t, DOCUMENTED);
  fill(site.log, 1);
  const { self, headers } = await getPage(site);
  assert.deepEqual((await longPoll(site, self, { headers: { "if-none-match": headers.etag } })).texts, ["0", "news"]);
});

test("a long-poll that follows `next` is held, also by a cache that passes on no ETag", async (t) => {
  const site = await newProxiedSite(t, DOCUMENTED.replace(/^.*\$http_if_none_match.*$/gm, ""));
  fill(site.log, 1);
  assert.deepEqual((await longPoll(site, (await getPage(site)).next)).texts, ["news"]);
});

test("a complete page is cached, but one client's 304 is not", async (t) => {
  const site = await newProxiedSite(t, DOCUMENTED);
  fill(site.log, 3);
  const { self, headers } = await getPage(site);
  assert.equal((await getPage(site, self, { headers: { "if-none-match": headers.etag } })).status, 304);
  assert.deepEqual((await getPage(site, self)).texts, ["0", "1", "2"]);
  await site.feed.close();
  assert.deepEqual((await getPage(site, self)).texts, ["0", "1", "2"]);
});
