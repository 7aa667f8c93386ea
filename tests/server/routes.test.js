import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { connect } from "node:http2";
import { get } from "node:https";
import { join } from "node:path";
import { EventSource } from "eventsource";
import { expect, test } from "vitest";
import WebSocket from "ws";
import { freePort, head, hublog, lines, newDirectory, open, ROOT, run, serve } from "./rig.js";

const server = await serve({ args: ["--threads", "3"] });
const append = async (query, body, on = server) => await (await on.post(`/append?${query}`, body)).json();

function follow(url) {
  const source = Object.assign(new EventSource(url), { got: [] });
  source.onmessage = ({ data }) => source.got.push(JSON.parse(data).data);
  return once(source, "ready").then(() => source);
}

test("an append takes an id, a key, unique, end and delay", async () => {
  const first = await append("topic=one&topic=two&id=e1&key=k&unique", Buffer.from([0xff, 0]));
  expect(server.records("--topic", "two")).toMatchObject([
    { offset: first.offset, cursor: first.cursor, topics: ["one", "two"], id: "e1", key: "k", data_base64: "/wA=" },
  ]);
  expect(await append("topic=one&topic=two&id=e1&unique=true", "again")).toEqual({ ...first, duplicate: true });
  expect(await append("topic=three&id=e1&unique=true", "")).toMatchObject({ error: "conflict" });
  expect(await append("topic=three&id=e1&unique=topic&end=true", "")).toMatchObject({ duplicate: false });
  expect(await append("topic=three", "late")).toMatchObject({ error: "ended" });
  const { scheduled } = await append("topic=later&delay=3600", "not yet");
  expect(await server.json("/admin/scheduled")).toMatchObject({ items: [{ name: scheduled, data: "not yet" }] });
  await append("topic=later&delay=0.05", "soon");
  await expect.poll(() => server.records("--topic", "later")).toMatchObject([{ data: "soon" }]);
  for (const query of [
    "topic=",
    "topic=t&uniqe=1",
    "topic=t&unique",
    "topic=t&delay=-1",
    "topic=t&delay=1&end",
    "id=x",
  ]) {
    expect([query, (await append(query, "x")).error]).toEqual([query, "invalid_argument"]);
  }
  expect(server.records("--topic", "t")).toEqual([]);
});

test("JSON Lines are one batch, however the file was saved", async () => {
  const good = [
    '{"topic":"batch","data":{"n":12345678901234567890},"id":"b1","unique":true}',
    "",
    '{"topics":["batch"],"data":"é"}',
  ];
  expect(await append("", `${good.join("\n")}\n{"topic":"batch"}`)).toMatchObject({
    message: expect.stringContaining("line 4"),
  });
  expect((await append("", Buffer.from(`\ufeff${good[0]}`, "utf16le"))).message).toContain("UTF-8");
  expect(server.records("--topic", "batch")).toEqual([]);
  const answer = await append("", `\ufeff${good.join("\r\n")}\r\n`);
  const stored = server.records("--topic", "batch");
  expect(stored.map(({ data }) => data)).toEqual(['{"n":12345678901234567890}', "é"]);
  expect(answer).toEqual({
    offset: stored[1].offset,
    cursor: stored[1].cursor,
    lines: stored.map(({ offset }) => ({ offset, duplicate: false })),
  });
  expect((await append("", good.join("\n"))).lines.map(({ duplicate }) => duplicate)).toEqual([true, false]);
  // What the command prints can be sent back.
  await append("", JSON.stringify({ ...stored[1], headers: { a: "b" } }));
  expect(server.records("--topic", "batch").at(-1)).toMatchObject({
    data: "é",
    topics: ["batch"],
    headers: { a: "b" },
  });
});

test("clients on every thread get what any process appends, in order", async () => {
  const sources = await Promise.all(Array.from({ length: 6 }, () => follow(`${server.url}/stream?prefix=live/`)));
  const poll = server.json("/feed?topic=live/a&wait=30");
  await append("topic=live/a", "0");
  const large = Array.from({ length: 3000 }, (_, n) => `${n}`.padEnd(1000));
  hublog(["append", server.dir, "--topic", "live/b"], { input: large.join("\n") });
  await append("topic=live/a", "1");
  for (const source of sources) {
    await expect.poll(() => source.got.length).toBe(3002);
    expect(source.got).toEqual(["0", ...large, "1"]);
    source.close();
  }
  expect((await poll).records[0].data).toBe("0");
  await expect.poll(async () => (await server.json("/admin/overview")).clients).toBe(0);
});

test("a stream may follow other requests on its connection", async () => {
  await append("topic=piped&end", "x".repeat(3 << 20));
  const connection = await open(server, head("GET /feed?topic=piped") + head("GET /stream?topic=piped&start=earliest"));
  await connection.closed;
  const [, page, stream] = connection.text.split("HTTP/1.1 200 OK");
  expect(JSON.parse(page.split("\r\n\r\n")[1]).records[0].data).toHaveLength(3 << 20);
  expect(stream).toMatch(/xxx"}\n\nevent: end\n/);
  const id = stream.match(/event: end\nid: (.*)/)[1];
  expect((await server.fetch("/stream?topic=piped", { headers: { "last-event-id": id } })).status).toBe(204);
});

test("a WebSocket gets events, pongs and a close", async () => {
  const socket = new WebSocket(`${server.url}/stream?topic=socket`);
  const events = [];
  socket.on("message", (text) => events.push(JSON.parse(text)));
  await once(socket, "open");
  socket.send("ignored".repeat(100_000));
  socket.ping("hello");
  expect(`${(await once(socket, "pong"))[0]}`).toBe("hello");
  const [[code]] = await Promise.all([once(socket, "close"), append("topic=socket&end", "y".repeat(100_000))]);
  expect(code).toBe(1000);
  expect(events.map(({ event }) => event)).toEqual(["ready", "message", "end"]);
  expect(events[1].data.data).toHaveLength(100_000);

  const leaving = new WebSocket(`${server.url}/stream?topic=quiet`);
  await once(leaving, "open");
  leaving.close(1000);
  expect((await once(leaving, "close"))[0]).toBe(1000);
});

test("a WebSocket that is behind gets the answer to its latest ping", async () => {
  const socket = new WebSocket(`${server.url}/stream?topic=behind`);
  const pongs = [];
  socket.on("pong", (payload) => pongs.push(`${payload}`));
  await once(socket, "open");
  socket.pause();
  await append("topic=behind", "y".repeat(15 << 20));
  for (const payload of ["1", "2", "3", "4", "last"]) {
    await new Promise((resolve) => setTimeout(resolve, 100));
    socket.ping(payload);
  }
  await new Promise((resolve) => setTimeout(resolve, 100));
  socket.resume();
  await expect.poll(() => pongs.at(-1)).toBe("last");
  socket.terminate();
});

function certify(days) {
  const paths = ["cert.pem", "key.pem"].map((name) => join(newDirectory(), name));
  const names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"];
  const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", paths[1]];
  execFileSync("openssl", ["req", "-x509", "-days", days, ...names, ...key, "-out", paths[0]], { stdio: "pipe" });
  return paths;
}

async function textOf(stream) {
  return Buffer.concat(await stream.toArray()).toString();
}

test.each([true, false])("HTTP/2 carries appends and many streams; TLS: %s", async (hasTls) => {
  const [cert, key] = certify("2");
  const own = await serve({ args: hasTls ? ["--tls-cert", cert, "--tls-key", key] : [] });
  const session = connect(own.url, { ca: readFileSync(cert) });
  const streams = Array.from({ length: 150 }, () => session.request({ ":path": "/stream?topic=t" }));
  await Promise.all(streams.map((stream) => once(stream, "response")));
  for (const [query, body] of [
    ["", "a".repeat(200_000)],
    ["&end", "b"],
  ]) {
    expect(
      await textOf(session.request({ ":path": `/append?topic=t${query}`, ":method": "POST" }).end(body)),
    ).toContain("cursor");
  }
  for (const text of await Promise.all(streams.map(textOf))) expect(text).toMatch(/"a{200000}".*"b".*event: end/s);
  expect(await textOf(session.request({ ":path": "/feed", ":method": "HEAD" }))).toBe("");
  session.close();
});

test("TLS serves HTTP/1 too, and takes up a renewed certificate", async () => {
  const [[cert, key], renewed] = [certify("2"), certify("90")];
  expect(() => hublog(["serve", "x", "--http", "127.0.0.1:0", "--tls-cert", cert, "--tls-key", renewed[1]])).toThrow(
    "does not go with",
  );
  const own = await serve({ args: ["--tls-cert", cert, "--tls-key", key] });
  const ask = async (path) =>
    await textOf((await once(get(own.url + path, { ca: readFileSync(cert), agent: false }), "response"))[0]);
  const daysLeft = async () => {
    const expiry = (await ask("/metrics")).match(/^hublog_http_certificate_expiry_timestamp_seconds (\d+)/m)[1];
    return Math.round((expiry - Date.now() / 1000) / 86400);
  };
  hublog(["append", own.dir, "--topic", "t", "--end"], { input: `${"z".repeat(1000)}\n`.repeat(5000) });
  expect((await ask("/stream?topic=t&start=earliest")).match(/z{1000}/g)).toHaveLength(5000);
  expect(await daysLeft()).toBe(2);
  expect(await (await fetch(own.url.replace("https", "http"))).text()).toContain("use https");
  copyFileSync(renewed[0], cert);
  copyFileSync(renewed[1], key);
  await expect.poll(daysLeft).toBe(90);
});

test("a stop answers what is under way, and clients resume on the next server", async () => {
  const first = await serve({ port: await freePort() });
  const source = await follow(`${first.url}/stream?topic=t`);
  await append("topic=t", "before", first);
  await first.fetch("/v1/stream/s", { method: "PUT" });
  const polls = await Promise.all(
    ["/feed?topic=none&wait=30", "/v1/stream/s?offset=now&live=long-poll"].map((path) =>
      open(first, head(`GET ${path}`)),
    ),
  );
  const slow = await open(first, head("POST /append?topic=t", "Content-Length: 6", "Expect: 100-continue"));
  await expect.poll(() => slow.text).toContain("100 Continue");
  first.child.kill("SIGTERM");
  await once(source, "unavailable");
  slow.socket.write("during");
  expect((await first.exited)[0]).toBe(0);
  await Promise.all([slow, ...polls].map(({ closed }) => closed));
  expect([slow, ...polls].map(({ text }) => text.match(/HTTP\/1.1 [2-5]\d\d/)[0].slice(9))).toEqual([
    "200",
    "503",
    "204",
  ]);
  await append("topic=t", "after", await serve({ dir: first.dir, port: first.port }));
  await expect.poll(() => source.got).toEqual(["before", "during", "after"]);
  source.close();
});

test("the metrics are documented, parse, and count", async () => {
  const dir = join(newDirectory(), "log");
  const group = { name: 'a"} 1\nb\\', topics: ["t"], prefixes: [], ordered: false, dead_letter: "dead" };
  hublog(["import", dir], { input: JSON.stringify({ group }) });
  const again = await serve({ dir, args: ["--metrics", "127.0.0.1:0"] });
  const source = await follow(`${again.url}/stream`);
  await append("topic=t", "1", again);
  hublog(["append", again.dir, "--topic", "t"], { input: "2" });
  await expect.poll(() => source.got).toEqual(["1", "2"]);
  const page = await (await fetch(again.said.match(/offering (\S+)/)[1])).text();
  source.close();
  const script = `import json, sys, prometheus_client.parser as p
for f in p.text_string_to_metric_families(sys.stdin.read()):
    for s in f.samples: print(json.dumps([s.name, s.value]))`;
  const samples = Object.fromEntries(
    lines(execFileSync(process.env.TEST_PYTHON, ["-c", script], { input: page }).toString().trim()),
  );
  expect(samples).toMatchObject({
    hublog_healthy: 1,
    hublog_appended_records_total: 2,
    hublog_http_clients: 1,
    hublog_http_deliveries_total: 2,
    hublog_group_lag: 2,
  });
  expect(Math.min(samples.hublog_sync_seconds_count, samples.hublog_sync_seconds_sum)).toBeGreaterThan(0);
  const manual = readFileSync(join(ROOT, "docs/reference/metrics.md"), "utf8");
  for (const [, name] of page.matchAll(/^# TYPE (\S+)/gm)) expect(manual).toContain(name);
});

test("a server whose log is removed says so and ends", async () => {
  const own = await serve();
  await append("topic=t", "1", own);
  rmSync(own.dir, { recursive: true });
  expect((await own.exited)[0]).toBe(1);
  expect(own.said).toContain("removed");
});

test("lines with ends, delays and duplicates each get their own result", async () => {
  const sent = [
    { topic: "mixed/a", data: "1", id: "m1", unique: true },
    { topic: "mixed/b", data: "2", delay: 3600 },
    { topic: "mixed/c", data: "3", end: true },
    { topic: "mixed/d", data: "4" },
  ].map((line) => JSON.stringify(line));
  await append("", sent[0]);
  const answer = await append("", sent.join("\n"));
  const [first, ...rest] = server.records("--prefix", "mixed/").map(({ offset }) => ({ offset, duplicate: false }));
  expect(answer.lines).toEqual([{ ...first, duplicate: true }, { scheduled: expect.any(String) }, ...rest]);
});

test("the example leaves nothing behind when its port is taken", async () => {
  const env = { ...process.env, TMPDIR: newDirectory() };
  await expect(run(join(ROOT, "examples/serve.sh"), [server.port], { env })).rejects.toThrow("cannot serve HTTP");
  expect(readdirSync(env.TMPDIR)).toEqual([]);
});

test.each(["/stream?topic=t", "/v1/stream/t?offset=-1&live=sse"])(
  "a crowd gets each record once, in order, also if it stalls: %s",
  async (path) => {
    const own = await serve({ args: ["--threads", "1"] });
    await own.fetch("/v1/stream/t", { method: "PUT", headers: { "content-type": "text/plain" } });
    const crowd = await Promise.all(Array.from({ length: 300 }, () => open(own, head(`GET ${path}`))));
    await expect.poll(() => crowd.every(({ text }) => text.includes("event: "))).toBe(true);
    const stalled = crowd.filter((_, n) => n % 50 === 0).map(({ socket }) => socket.pause());
    const publish = async (publisher) => {
      for (let n = 0; n < 100; n++)
        await append("topic=t", `<${publisher}.${n}>${".".repeat(n % 25 ? 100 : 20_000)}`, own);
    };
    await Promise.all([0, 1, 2, 3].map(publish));
    await append("topic=t&end", "<last>", own);
    for (const socket of stalled) socket.resume();
    await Promise.all(crowd.map(({ closed }) => closed));
    const marks = (text) => text.match(/<.*?>/g);
    const stored = own.records().flatMap(({ data }) => marks(data));
    expect(stored).toHaveLength(401);
    expect([...new Set(crowd.map(({ text }) => marks(text).join()))]).toEqual([stored.join()]);
  },
);
