import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { EndedError, InvalidArgumentError, open, Projection, TooLargeError } from "hublog";
import { newLog, range, texts } from "./fixtures.mjs";
import { until } from "./workers.mjs";

function isInAFile(log, text) {
  const files = readdirSync(log.path, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  return files.some((file) => readFileSync(join(file.parentPath, file.name)).includes(text));
}

async function fillRooms(log) {
  await log.retention.set({ prefix: "rooms/", maxRecords: 2 });
  const start = log.cursor();
  await log.append("rooms/quiet", "hello");
  for (const number of range(5)) await log.append("rooms/busy", `${number}`);
  return start;
}

for (const suffix of ["", "Sync"]) {
  const twins = suffix ? "with the Sync twins" : "with promises";
  const call = async (object, name, ...args) => await object[name + suffix](...args);

  test(`rules are set, listed and deleted, ${twins}`, async (t) => {
    const log = await newLog(t);
    await call(log.retention, "set", { prefix: "", maxRecords: 1, maxAgeMs: 60_000 });
    await call(log.retention, "set", { topic: "vip", maxRecords: null });
    await log.appendBatch(["a", "vip", "a", "vip"].map((topic, index) => [topic, `${index}`]));
    assert.deepEqual(texts(log.readSync()), ["1", "2", "3"]);
    assert.deepEqual(await call(log.retention, "list"), [
      { topic: null, prefix: "", maxRecords: 1, maxAgeMs: 60_000 },
      { topic: "vip", prefix: null, maxRecords: null, maxAgeMs: null },
    ]);
    assert.equal(await call(log.retention, "delete", { prefix: "" }), true);
    assert.equal(await call(log.retention, "delete", { prefix: "vip" }), false);
  });

  test(`an ended topic takes no more records, ${twins}`, async (t) => {
    const log = await newLog(t);
    assert.equal(await call(log, "topicEnd", "a"), null);
    const last = [["a", "other"], "last", { id: "e1", unique: true, end: true }];
    const offset = await call(log, "append", ...last);
    assert.equal(await call(log, "append", ...last), offset);
    assert.deepEqual(await call(log, "topicEnd", "a"), { reason: null, offset: offset + 1 });
    await assert.rejects(call(log, "append", ["other", "a"], "late"), { name: "EndedError", topics: ["a"] });

    await call(log, "publish", "other", "last", { end: true });
    assert.equal(await call(log, "endTopic", "other", { reason: "again" }), false);
    assert.equal(await call(log, "endTopic", "b", { reason: "stopped" }), true);
    assert.deepEqual(
      [...log.topicsSync()].map(({ name, ended, endReason }) => `${name} ${ended} ${endReason}`),
      ["a true null", "b true stopped", "other true null"],
    );
  });

  test(`a topic expires unless that is cancelled, and a watch tells of its life, ${twins}`, async (t) => {
    const log = await newLog(t);
    const watch = await log.watchTopics();
    const [at, expiresAt] = [new Date("2100-01-01"), () => log.topicsSync().next().expiresAt];
    await log.append("a", "x");
    await call(log, "expireTopic", "a", { at });
    assert.deepEqual(expiresAt(), at);
    for await (const event of await log.watchTopics()) {
      assert.deepEqual([event.kind, event.expiresAt], ["current", at]);
      break;
    }
    await call(log, "expireTopic", "a", { idleMs: 3_600_000 });
    assert.ok(expiresAt() > new Date() && expiresAt() < at);
    await call(log, "expireTopic", "a", null);
    assert.equal(expiresAt(), null);
    await log.endTopic("a", { reason: "done" });
    await call(log, "expireTopic", "a", { afterMs: 1 });

    const events = [];
    for await (const { kind, ended, endReason, reason } of watch) {
      if (kind !== "updated") events.push([kind, ended, endReason, reason]);
      if (kind === "deleted") break;
    }
    assert.deepEqual(events, [
      ["synced", null, null, null],
      ["created", false, null, null],
      ["ended", true, "done", null],
      ["deleted", null, null, "expired"],
    ]);
    await log.append("a", "a new life");
    assert.deepEqual(texts(log.readSync()), ["a new life"]);
  });

  test(`erasing takes the bytes out of the files, also of appends in flight, ${twins}`, async (t) => {
    const log = await newLog(t, { compressAfterMs: null, segmentBytes: 1 << 20 });
    assert.equal(log.infoSync().compressAfterMs, null);
    await Promise.all([log.append("inbox", "secret"), log.append("b", "public"), log.state.put("profile/7", "secret")]);
    assert.ok(isInAFile(log, "secret"));
    const inFlight = log.append("users/7/chat", "secret");
    const report = await call(log, "erase", { topics: "inbox", prefix: ["users/7/"], keyPrefix: "profile/7" });
    await inFlight;
    await log.close();
    assert.ok(report.segments > 0);
    assert.deepEqual(
      ["secret", "users/7", "public"].map((text) => isInAFile(log, text)),
      [false, false, true],
    );
  });

  test(`compacting shrinks the log and keeps its records, ${twins}`, async (t) => {
    const log = await newLog(t);
    const records = range(2000).map((number) => `the same words, over and over again ${number}`);
    await log.appendBatch(records.map((data) => ["a", data]));
    const { bytesBefore, bytesAfter } = await call(log, "compact");
    assert.ok(bytesAfter > 0 && bytesAfter < bytesBefore / 2 && log.metrics().packedSegments > 0);
    assert.deepEqual(texts(await log.read().toArray()), records);
  });

  test(`what makes no sense changes nothing, ${twins}`, async (t) => {
    const log = await newLog(t);
    const mistakes = [
      [log.retention, "set"],
      [log.retention, "set", { topic: "a", prefix: "a" }],
      [log.retention, "set", { topic: "a", maxRecords: 0 }],
      [log.retention, "set", { topic: "a", maxAge: 1 }],
      [log.retention, "delete", {}],
      [log, "append", "a", "x", { end: "yes" }],
      [log, "appendBatch", [{ topic: "a", data: "x", end: true }]],
      [log, "endTopic", ""],
      [log, "endTopic", "a", "a reason that is not in options"],
      [log, "topicEnd", 1],
      [log, "expireTopic", "a", { afterMs: 1, idleMs: 1 }],
      [log, "expireTopic", "a", { afterMs: -1 }],
      [log, "expireTopic", "a", { at: new Date(Number.NaN) }],
      [log, "writer", "a", { expireAfterMs: "1h" }],
      [log, "erase"],
      [log, "erase", { topics: [] }],
      [log, "erase", { prefix: "" }],
    ];
    for (const mistake of mistakes) await assert.rejects(call(...mistake), InvalidArgumentError, `${mistake}`);
    await assert.rejects(call(log, "endTopic", "a", { reason: "x".repeat(5000) }), TooLargeError);
    assert.equal(log.nextOffset, 0);
  });
}

test("a resume past what a rule has dropped fails, unless it is told to skip that", async (t) => {
  const log = await newLog(t);
  const [after, kept] = [await fillRooms(log), ["hello", "3", "4"]];
  const trimmed = { code: "trimmed", topics: ["rooms/busy"] };
  await assert.rejects(log.read({ after }).toArray(), trimmed);
  await assert.rejects(log.page({ after }), trimmed);
  await assert.rejects(log.subscribe({ after, topics: "rooms/busy" }).next(), trimmed);
  const skipping = { after, skipTrimmed: true };
  assert.deepEqual(texts(log.readSync(skipping)), kept);
  assert.deepEqual(texts((await log.page(skipping)).records), kept);
  assert.deepEqual(texts(await log.subscribe(skipping).nextBatch()), kept);
});

test("a subscription to the last records passes over what a rule has dropped, and skips no other", async (t) => {
  const log = await newLog(t, { durability: "buffered" });
  await fillRooms(log);
  assert.deepEqual(texts(await log.subscribe({ last: 3 }).nextBatch()), ["hello", "3", "4"]);
  const subscriptions = range(20).map(() => log.subscribe({ last: 3 }));
  log.appendSync("other", "new");
  for (const subscription of subscriptions) {
    assert.deepEqual(texts(await subscription.nextBatch()), ["hello", "3", "4", "new"]);
  }
});

test("a loop finishes after the last record, once all of its topics have ended", async (t) => {
  const log = await newLog(t);
  const other = await open(log.path);
  t.after(() => other.close());
  const subscription = log.subscribe({ topics: ["a", "__proto__"] });
  const byPrefix = log.subscribe({ prefix: "a" });
  await other.append("a", "1", { end: true });
  const seen = [];
  for await (const { data } of subscription) {
    seen.push(`${data} ${subscription.ended}`);
    if (seen.length === 1) await other.append("__proto__", "2");
    else setTimeout(() => other.endTopic("__proto__", { reason: "stopped" }), 20);
  }
  assert.deepEqual(seen, ["1 null", "2 null"]);
  assert.deepEqual(Object.entries(subscription.ended), [
    ["__proto__", "stopped"],
    ["a", null],
  ]);
  await byPrefix.next();
  assert.deepEqual([await byPrefix.next({ timeoutMs: 0 }), byPrefix.ended], [null, null]);
});

test("a replay of an ended topic gives every record before it finishes", async (t) => {
  const log = await newLog(t);
  await log.appendBatch(range(5000).map((number) => ["a", `${number}`]));
  await log.endTopic("a");
  const subscription = log.subscribe({ topics: "a", start: "earliest" });
  const seen = [];
  while (seen.length < 5000) {
    assert.equal(subscription.ended, null);
    seen.push(...texts(await subscription.nextBatch({ size: 700 })));
  }
  assert.deepEqual(seen, range(5000).map(String));
  await assert.rejects(subscription.next(), EndedError);
  await assert.rejects(subscription.nextBatch({ timeoutMs: 0 }), EndedError);
  assert.deepEqual([subscription.ended, subscription.caughtUp], [{ a: null }, true]);
  await assert.rejects(log.subscribe({ topics: "a", after: subscription.cursor }).next(), EndedError);
});

const ENDERS = {
  "has ended": (_, other) => other.endTopicSync("over"),
  "is about to end": (log) => void log.endTopic("over"),
};

for (const durability of ["sync", "buffered"]) {
  for (const [when, end] of Object.entries(ENDERS)) {
    test(`an append to a topic that ${when} fails alone, and the others keep their order (${durability})`, async (t) => {
      const log = await newLog(t, { durability });
      const other = await open(log.path);
      t.after(() => other.close());
      end(log, other);
      // More than go to the addon at once.
      const topics = range(600).map((number) => (number % 250 === 7 ? "over" : "open"));
      const outcomes = await Promise.allSettled(topics.map((topic, at) => log.append(topic, `${at}`.padEnd(1000))));
      assert.deepEqual(
        outcomes.map(({ reason }) => reason?.code),
        topics.map((topic) => (topic === "over" ? "ended" : undefined)),
      );
      assert.deepEqual(
        [...log.readSync()].map(({ offset, data }) => [offset, Number(data)]),
        outcomes.flatMap(({ value }, at) => (value === undefined ? [] : [[value, at]])),
      );
    });
  }
}

test("appends that are queued when another handle ends the log's first topic fail alone", async (t) => {
  const log = await newLog(t);
  const other = await open(log.path);
  t.after(() => other.close());
  // These hold the appends back, for a sync each.
  const ahead = range(300).map((number) => log.createTopic(`${number}`));
  const appends = Promise.allSettled(["open", "over", "open"].map((topic, at) => log.append(topic, `${at}`)));
  await log.get(0);
  other.endTopicSync("over");
  await Promise.all(ahead);
  assert.deepEqual(
    (await appends).map(({ reason }) => reason?.code),
    [undefined, "ended", undefined],
  );
  assert.deepEqual(texts(log.readSync()), ["0", "2"]);
});

test("a projection of topics that end saves its final state and stops", async (t) => {
  const log = await newLog(t);
  const projection = new Projection(log, "p", { topics: "a", initial: "", apply: (text, { data }) => text + data });
  await log.append("a", "1");
  await log.append("a", "2", { end: true });
  assert.equal((await until(() => log.snapshots.load("p"))).data.toString(), '"12"');
  await log.append("b", "later");
  await projection.caughtUp();
  assert.deepEqual([projection.state, projection.ended], ["12", { a: null }]);
  await projection.close();
});

test("a projection goes past what a rule has dropped only if it is told to", async (t) => {
  const log = await newLog(t);
  await log.snapshots.save("p", "0", await fillRooms(log));
  const options = { initial: 0, apply: (count) => count + 1 };
  await assert.rejects(new Projection(log, "p", options).caughtUp(), { code: "trimmed" });
  const projection = new Projection(log, "p", { ...options, skipTrimmed: true });
  await projection.caughtUp();
  await projection.close();
  assert.equal(projection.state, 3);
});

test("a topic's handle writes, expires and ends it, after the records that are being routed", async (t) => {
  const log = await newLog(t);
  const [topic, at] = [log.topic("a", { route: () => null }), new Date("2999-03-01T12:00:00Z")];
  await topic.expire({ at });
  const [, hasEnded] = await Promise.all([topic.publish("last"), topic.end({ reason: "done" })]);
  const [{ endReason, expiresAt }] = await log.topics("a").toArray();
  assert.deepEqual([hasEnded, endReason, expiresAt, `${(await log.latest("a")).data}`], [true, "done", at, "last"]);

  const writer = await log.topic("b").writer();
  await assert.rejects(log.append("b", "another's"), { code: "conflict" });
  assert.equal(await writer.end(), true);
  await assert.rejects(log.topic("c", "d").end(), { code: "invalid_argument" });
});

test("a routed handle's end is done before the log closes, and is given up if routing takes too long", async (t) => {
  const log = await newLog(t);
  const member = await log.join("g", { topics: "slow" });
  let release;
  const routed = new Promise((resolve) => {
    release = resolve;
  });
  const slow = log.topic("slow", { route: () => routed });
  const publishing = slow.publish("last");
  await assert.rejects(slow.end({ timeoutMs: 20 }), { code: "timeout" });
  const controller = new AbortController();
  const aborted = slow.end({ signal: controller.signal });
  controller.abort();
  await assert.rejects(aborted, { name: "AbortError" });
  release(null);
  await publishing;
  await slow.publish("after all");
  await member.close();

  const ending = log.topic("a", { route: () => null }).end();
  await log.close();
  assert.equal(await ending, true);
});
