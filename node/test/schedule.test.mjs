import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import {
  ClosedError,
  ConflictError,
  EndedError,
  EndTopic,
  ExpireTopic,
  InvalidArgumentError,
  open,
  Put,
  Schedule,
  TooLargeError,
  Unschedule,
} from "hublog";
import { newDirectory, newLog, range, start, texts } from "./fixtures.mjs";
import { until } from "./workers.mjs";

const LATER = { delayMs: 3_600_000 };

test("a message waits with all of its fields, and is not appended early", async (t) => {
  const log = await newLog(t);
  const [at, data] = [new Date("2999-03-01T12:00:00.123Z"), Buffer.from("é")];
  const fields = { id: "e1", headers: JSON.parse('{"__proto__":"x"}'), key: "k", to: "m" };
  const scheduling = log.schedule(["a", "b"], data, { at, name: "é", ...fields });
  data.fill(0);
  assert.equal(await scheduling, "é");
  const expected = { name: "é", at, topics: ["a", "b"], data: Buffer.from("é"), ...fields, broadcast: false };
  assert.deepEqual(await log.scheduled().toArray(), [expected]);

  const [subscription, due] = [log.subscribe(), Date.now() + 200];
  await log.schedule("a", "soon", { at: due, name: "é", ...fields });
  const { id, headers, key, to, timestamp } = await subscription.next();
  assert.deepEqual({ id, headers, key, to }, fields);
  assert.ok(timestamp >= due && Date.now() >= due);
  assert.deepEqual([await log.unschedule("é"), log.scheduledSync().toArray()], [false, []]);
});

test("calls in flight share a sync, and keep their order among appends and cancellations", async (t) => {
  const log = await newLog(t);
  const { syncs } = log.metrics();
  const names = await Promise.all(range(2000).map((number) => log.schedule("t", String(number), LATER)));
  assert.ok(log.metrics().syncs - syncs < 20);
  assert.deepEqual(
    (await log.scheduled().toArray()).map(({ name }) => name),
    names.toSorted(),
  );

  const [first, , second, existed] = await Promise.all([
    log.append("t", "first"),
    log.schedule("t", "cancelled", { ...LATER, name: "n" }),
    log.append("t", "second"),
    log.unschedule("n"),
    log.schedule("t", "replaced", { ...LATER, name: "n" }),
    log.schedule("t", "kept", { ...LATER, name: "n" }),
  ]);
  assert.deepEqual(texts([log.getSync(first), log.getSync(second)]), ["first", "second"]);
  assert.deepEqual([existed, texts(log.scheduledSync("n"))], [true, ["kept"]]);
});

test("bad arguments store nothing, and fail no other call", async (t) => {
  const log = await newLog(t);
  const bad = [
    ...[undefined, 5, {}, { delayMs: null }, { delayMs: 1, at: 1 }, { delay: 1 }],
    ...[-1, NaN, Infinity, "1", 1n, Number.MAX_SAFE_INTEGER].map((delayMs) => ({ delayMs })),
    ...[new Date(NaN), "2999-01-01", Infinity, Date.now() * 1000].map((at) => ({ at })),
    ...["", 1, "a\ud800"].map((name) => ({ ...LATER, name })),
    ...[{ unique: true }, { expectLast: 0 }, { end: true }, { to: "m", broadcast: true }].map((more) => ({
      ...LATER,
      ...more,
    })),
  ];
  const calls = [...bad.map((options) => ["t", "x", options]), ["", "x", LATER], [[], "x", LATER], ["t", 1, LATER]];
  for (const args of calls) assert.throws(() => log.scheduleSync(...args), InvalidArgumentError);
  assert.throws(() => log.scheduleSync("t", "x", { ...LATER, name: "n".repeat(5000) }), TooLargeError);
  for (const name of [undefined, 1, ""]) await assert.rejects(log.unschedule(name), InvalidArgumentError);
  await assert.rejects(log.schedule("t", "x", { ...LATER, signal: AbortSignal.abort() }), { name: "AbortError" });
  assert.equal(log.nextOffset, 0);

  const good = () => log.schedule("t", "good", LATER);
  await Promise.all(calls.flatMap((args) => [good(), assert.rejects(log.schedule(...args), InvalidArgumentError)]));
  await log.endTopic("over");
  await Promise.all([good(), assert.rejects(log.schedule("over", "x", LATER), EndedError), good()]);
  assert.deepEqual(texts(log.scheduledSync()), Array(calls.length + 2).fill("good"));
  await log.close();
  await assert.rejects(good(), ClosedError);
});

test("what killed processes have scheduled is appended exactly once", async (t) => {
  const path = newDirectory();
  const acknowledged = [];
  for (const round of range(4)) {
    const child = start(t, "scheduler", [path, round]);
    let count = 0;
    child.on("message", (latest) => {
      count = latest;
    });
    // It is then appending some messages, while others wait.
    await until(() => count >= 200);
    child.kill("SIGKILL");
    await once(child, "exit");
    acknowledged.push(...range(count).map((number) => `${round}/${number}`));
  }

  const log = await open(path);
  t.after(() => log.close());
  await until(async () => (await log.scheduled().toArray()).length === 0);
  const appended = texts(log.readSync());
  const distinct = new Set(appended);
  assert.equal(distinct.size, appended.length);
  assert.deepEqual(
    acknowledged.filter((name) => !distinct.has(name)),
    [],
  );
});

for (const call of ["appendBatch", "appendBatchSync"]) {
  test(`${call} schedules, ends and expires with its records or not at all`, async (t) => {
    const log = await newLog(t);
    const [append, at] = [async (items) => await log[call](items), new Date("2999-03-01T12:00:00Z")];
    await log.schedule("a", "old", { at, name: "old" });
    const fields = { id: "e1", headers: { h: "v" }, key: "k", to: "m", broadcast: false };
    const items = [
      ["orders/1", "paid"],
      new Schedule("reminders", "rate it", { at, name: "new", ...fields }),
      new Unschedule("old"),
      new EndTopic("orders/1", { reason: "done" }),
      new ExpireTopic("orders/1", { at }),
      new EndTopic("orders/2"),
    ];
    const before = log.nextOffset;
    await assert.rejects(append([...items, new Put("k", "v", { expect: 0 })]), ConflictError);
    for (const bad of [
      new Schedule("a", "x", {}),
      new ExpireTopic("a", {}),
      new ExpireTopic("a", { afterMs: 1, idleMs: 1 }),
      new Unschedule(7),
      new EndTopic("a", { reson: "x" }),
    ]) {
      await assert.rejects(append([...items, bad]), InvalidArgumentError);
    }
    assert.equal(log.nextOffset, before);

    assert.deepEqual(
      await append(items),
      items.map((_, index) => before + index),
    );
    const expected = [{ name: "new", at, topics: ["reminders"], data: Buffer.from("rate it"), ...fields }];
    assert.deepEqual(await log.scheduled().toArray(), expected);
    const lives = (await log.topics("orders/").toArray()).map((it) => [it.ended, it.endReason, it.expiresAt]);
    assert.deepEqual(lives, [
      [true, "done", at],
      [true, null, null],
    ]);
    const [first, refused, last] = await Promise.allSettled([
      log.append("a", "first"),
      append([new Unschedule("new"), new EndTopic("orders/1")]),
      log.append("a", "last"),
    ]);
    assert.ok(refused.reason instanceof EndedError && last.value === first.value + 1);
    assert.deepEqual(await log.scheduled().toArray(), expected);
  });
}
