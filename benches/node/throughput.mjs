import assert from "node:assert/strict";
import { addon } from "../../node/lib/native.js";
import { DATA, medians, perSecond, TOPIC, withLog, withStream } from "./method.mjs";

const IN_FLIGHT = 256;
const LOADED_AT_ONCE = 1000;

export async function appendSync(setting) {
  const count = setting.quick ? 200_000 : 1_000_000;
  const [hublog, empty] = await medians(setting.rounds, [
    () =>
      withLog(setting, "buffered", (log) =>
        perSecond(count, () => {
          for (let index = 0; index < count; index++) log.appendSync(TOPIC, DATA);
          assert.equal(log.nextOffset, count);
        }),
      ),
    () =>
      perSecond(count, () => {
        let bytes = 0;
        for (let index = 0; index < count; index++) bytes += addon.emptyCall(TOPIC, DATA);
        assert.equal(bytes, count * (TOPIC.length + DATA.length));
      }),
  ]);
  const peer = "empty native call";
  const target = { peer, ratio: 0.5 };
  return { work: "Node `appendSync`, buffered", unit: "per_second", hublog, limits: { [peer]: empty }, target };
}

/** So many producers, each of which waits for its append before it makes the next. */
function inFlight(each, append) {
  const produce = async () => {
    for (let index = 0; index < each; index++) await append();
  };
  return perSecond(IN_FLIGHT * each, () => Promise.all(Array.from({ length: IN_FLIGHT }, produce)));
}

export async function syncedInFlight(setting) {
  const each = setting.quick ? 40 : 200;
  const withRedis = (send) =>
    withStream(setting, "always", async (redis) => {
      const rate = await send(redis);
      assert.equal(await redis.xlen(TOPIC), IN_FLIGHT * each);
      return rate;
    });
  const [hublog, single, pipelined] = await medians(setting.rounds, [
    () =>
      withLog(setting, "sync", async (log) => {
        const rate = await inFlight(each, () => log.append(TOPIC, DATA));
        assert.equal((await log.info()).syncedOffset, IN_FLIGHT * each);
        return rate;
      }),
    () => withRedis((redis) => inFlight(each, () => redis.xadd(TOPIC, "*", "data", DATA))),
    () => withRedis((redis) => perSecond(IN_FLIGHT * each, () => sendPipelines(redis, each, IN_FLIGHT))),
  ]);
  // Redis gets the better of its two ways.
  const peer = "ioredis XADD, appendfsync always";
  const peers = { [peer]: Math.max(single, pipelined) };
  return { work: "Node, synced, 256 in flight", unit: "per_second", hublog, peers, target: { peer, ratio: 3 } };
}

async function sendPipelines(redis, count, size) {
  for (let index = 0; index < count; index++) {
    const pipeline = redis.pipeline();
    for (let sent = 0; sent < size; sent++) pipeline.xadd(TOPIC, "*", "data", DATA);
    await pipeline.exec();
  }
}

async function readLog(log, count) {
  let bytes = 0;
  for await (const record of log.read()) bytes += record.data.length;
  assert.equal(bytes, count * DATA.length);
}

/** What the language takes: a promise for each record, and a `Buffer` over bytes that are there already. */
async function readViews(count) {
  const [memory, View] = [new ArrayBuffer(LOADED_AT_ONCE * DATA.length), Buffer[Symbol.species]];
  let [bytes, given] = [0, 0];
  const next = () => {
    const data = new View(memory, (given % LOADED_AT_ONCE) * DATA.length, DATA.length);
    return Promise.resolve({ done: given++ === count, value: { data } });
  };
  for await (const record of { [Symbol.asyncIterator]: () => ({ next }) }) bytes += record.data.length;
  assert.equal(bytes, count * DATA.length);
}

async function readStream(redis, count) {
  let [bytes, after] = [0, "0"];
  for (;;) {
    const entries = (await redis.xreadBuffer("COUNT", 1000, "STREAMS", TOPIC, after))?.[0][1];
    if (entries === undefined) break;
    for (const [, fields] of entries) bytes += fields[1].length;
    after = entries.at(-1)[0];
  }
  assert.equal(bytes, count * DATA.length);
}

export function read(setting) {
  const [logged, streamed] = setting.quick ? [500_000, 20_000] : [2_000_000, 200_000];
  return withLog(setting, "buffered", (log) =>
    withStream(setting, "no", async (redis) => {
      const batch = new Array(LOADED_AT_ONCE).fill([TOPIC, DATA]);
      while (log.nextOffset < logged) log.appendBatchSync(batch);
      await Promise.all([log.flush(), log.waitIndexed()]);
      await sendPipelines(redis, streamed / LOADED_AT_ONCE, LOADED_AT_ONCE);
      const [hublog, xread, views] = await medians(setting.rounds, [
        () => perSecond(logged, () => readLog(log, logged)),
        () => perSecond(streamed, () => readStream(redis, streamed)),
        () => perSecond(logged, () => readViews(logged)),
      ]);
      const peer = "ioredis XREAD";
      const work = "Node, reading `.data` with `for await`";
      const limits = { "`for await` over views of one buffer": views };
      return { work, unit: "per_second", hublog, peers: { [peer]: xread }, limits, target: { peer, ratio: 10 } };
    }),
  );
}
