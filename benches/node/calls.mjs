// The table of calls. Each takes a probe and a new name. A pair is an asynchronous call and its `Sync` twin, and a
// function by itself serves for both. One that goes through items gives an object whose `length` is their count.

import { join } from "node:path";
import {
  Delete,
  open,
  openSync,
  Projection,
  Put,
  repair,
  repairSync,
  resetClock,
  resetClockSync,
  restore,
  restoreSync,
} from "../../node/index.mjs";

const headers = { type: "earthquake", source: "usgs" };
const PATIENTLY = { timeoutMs: 30_000 };

/** What was read last, so that the compiler cannot leave the reading out. */
export const seen = {};

function data(record) {
  seen.data = record.data;
}

function fields({ topic, id, headers, cursor, timestamp }) {
  seen.fields = [topic, id, headers, cursor, timestamp];
}

function routing({ offset, topics, key, to, broadcast }) {
  seen.fields = [offset, topics, key, to, broadcast];
}

function reading(log, options, look = data, wantsCursor = false) {
  return [
    async (probe) => {
      let length = 0;
      const reader = log.read(options(probe));
      for await (const record of reader) {
        look(record);
        length++;
      }
      return { length, cursor: wantsCursor && reader.cursor };
    },
    (probe) => {
      let length = 0;
      const reader = log.readSync(options(probe));
      for (const record of reader) {
        look(record);
        length++;
      }
      return { length, cursor: wantsCursor && reader.cursor };
    },
  ];
}

async function untilSynced(watch) {
  let length = 0;
  for await (const { kind } of watch) {
    if (kind === "synced") break;
    length++;
  }
  return { length };
}

async function inBatches(stream, total, use) {
  let length = 0;
  while (length < total) {
    const items = await stream.nextBatch({ size: total - length, ...PATIENTLY });
    if (items.length === 0) break;
    for (const item of items) use(item);
    length += items.length;
  }
  return { length };
}

function messages({ data }, name, unique) {
  return Array.from({ length: 100 }, (_, index) => ({ topic: "jobs", data, id: `${name}-${index}`, headers, unique }));
}

export function unopened({ path, spare }) {
  return {
    open: [async () => (await open(path)).close(), () => openSync(path).closeSync()],
    "open-latest": [
      async ({ topic }) => {
        const log = await open(path);
        return log.latest(topic).finally(() => log.close());
      },
      ({ topic }) => {
        const log = openSync(path);
        const record = log.latestSync(topic);
        log.closeSync();
        return record;
      },
    ],
    create: [
      async (_, name) => (await open(join(spare, name))).close(),
      (_, name) => openSync(join(spare, name)).closeSync(),
    ],
    repair: [() => repair(path, { dryRun: true }), () => repairSync(path, { dryRun: true })],
    "reset-clock": [() => resetClock(path), () => resetClockSync(path)],
  };
}

export function reads(log, { spare }) {
  const { state, snapshots } = log;
  const archive = (name) => `file://${spare}/${name}.archive`;
  const thousand = ({ offset }) => ({ start: offset, limit: 1000 });
  return {
    nothing: () => null,
    get: [({ offset }) => log.get(offset), ({ offset }) => log.getSync(offset)],
    find: [({ id }) => log.find(id), ({ id }) => log.findSync(id)],
    "find-absent": [(_, name) => log.find(name), (_, name) => log.findSync(name)],
    latest: [({ topic }) => log.latest(topic), ({ topic }) => log.latestSync(topic)],
    "read-last": reading(log, ({ topic }) => ({ topics: topic, last: 10 })),
    "read-after": reading(log, ({ cursor }) => ({ after: cursor, limit: 10 })),
    "read-after-id": reading(log, ({ id }) => ({ afterId: id, limit: 10 })),
    "read-since": reading(log, ({ time }) => ({ since: time, limit: 10 })),
    "read-prefix": reading(log, ({ cursor }) => ({ prefix: "quakes/n", after: cursor, limit: 100 })),
    "read-reverse": reading(log, () => ({ reverse: true, limit: 100 })),
    "read-data": reading(log, thousand, data, true),
    "read-fields": reading(log, thousand, fields),
    "read-routing": reading(log, thousand, routing),
    page: [({ cursor }) => log.page({ after: cursor }), ({ cursor }) => log.pageSync({ after: cursor })],
    subscribe: async ({ topic }) => (await log.subscribe({ topics: topic })).close(),
    replay: async ({ cursor }) => {
      let length = 0;
      for await (const record of log.subscribe({ after: cursor })) {
        data(record);
        if (++length === 1000) break;
      }
      return { length };
    },
    "replay-batches": ({ cursor }) => {
      const subscription = log.subscribe({ after: cursor });
      return inBatches(subscription, 1000, data).finally(() => subscription.close());
    },
    offsets: () => log.nextOffset - log.firstOffset,
    cursor: () => log.cursor(),
    "cursor-after": ({ offset }) => log.cursor(offset),
    "wait-for": [({ cursor }) => log.waitFor(cursor), ({ cursor }) => log.waitForSync(cursor)],
    "catch-up": [() => log.catchUp(), () => log.catchUpSync()],
    "state-get": [({ key }) => state.get(key), ({ key }) => state.getSync(key)],
    "state-items": [() => state.items("settings/").toArray(), () => state.itemsSync("settings/").toArray()],
    "state-watch": () => untilSynced(state.watch("settings/")),
    "snapshot-load": [() => snapshots.load("totals"), () => snapshots.loadSync("totals")],
    "snapshot-list": [() => snapshots.list(), () => snapshots.listSync()],
    topics: [() => log.topics("rooms/").toArray(), () => log.topicsSync("rooms/").toArray()],
    "watch-topics": () => untilSynced(log.watchTopics("rooms/")),
    group: [() => log.group("billing"), () => log.groupSync("billing")],
    groups: [() => log.groups(), () => log.groupsSync()],
    members: [() => log.members(), () => log.membersSync()],
    "watch-members": () => untilSynced(log.watchMembers()),
    scheduled: [() => log.scheduled("reminders/").toArray(), () => log.scheduledSync("reminders/").toArray()],
    info: [() => log.info(), () => log.infoSync()],
    metrics: () => log.metrics(),
    "cluster-status": [() => log.clusterStatus(), () => log.clusterStatusSync()],
    "wait-indexed": [() => log.waitIndexed(), () => log.waitIndexedSync()],
    "apply-retention": [() => log.applyRetention(), () => log.applyRetentionSync()],
    verify: [() => log.verify(), () => log.verifySync()],
    backup: [(_, name) => log.backup(join(spare, name)), (_, name) => log.backupSync(join(spare, name))],
    archive: [
      async ({ data }, name) => {
        const other = await open(join(spare, `${name}.log`), { archive: archive(name) });
        await other.append("jobs", data);
        await other.compact();
        await other.close();
      },
      ({ data }, name) => {
        const other = openSync(join(spare, `${name}.log`), { archive: archive(name) });
        other.appendSync("jobs", data);
        other.compactSync();
        other.closeSync();
      },
    ],
    restore: [
      (_, name) => restore(archive(name), join(spare, name)),
      (_, name) => restoreSync(archive(name), join(spare, name)),
    ],
  };
}

export function writes(log) {
  const { state, snapshots } = log;
  const message = [
    ({ data }, id) => log.append("jobs", data, { id, headers }),
    ({ data }, id) => log.appendSync("jobs", data, { id, headers }),
  ];
  const batch = (make) => [
    (probe, name) => log.appendBatch(make(probe, name)),
    (probe, name) => log.appendBatchSync(make(probe, name)),
  ];
  return {
    append: [({ data }) => log.append("jobs", data), ({ data }) => log.appendSync("jobs", data)],
    "append-message": message,
    "append-unique": [
      ({ data }, id) => log.append("jobs", data, { id, headers, unique: true }),
      ({ data }, id) => log.appendSync("jobs", data, { id, headers, unique: true }),
    ],
    "append-duplicate": [
      ({ topic, data, id }) => log.append(topic, data, { id, unique: true }),
      ({ topic, data, id }) => log.appendSync(topic, data, { id, unique: true }),
    ],
    "append-expect": [
      ({ data }, name) => log.append(name, data, { expectLast: null }),
      ({ data }, name) => log.appendSync(name, data, { expectLast: null }),
    ],
    batch: batch((probe, name) => messages(probe, name, false)),
    "batch-unique": batch((probe, name) => messages(probe, name, true)),
    "batch-mixed": batch(({ data }, name) => [["jobs", data], new Put(name, data), new Delete("cart")]),
    publish: [
      ({ data }, key) => log.publish("jobs", data, { key }),
      ({ data }, key) => log.publishSync("jobs", data, { key }),
    ],
    broadcast: [({ data }) => log.broadcast("jobs", data), ({ data }) => log.broadcastSync("jobs", data)],
    "topic-publish": ({ data }) => log.topic("jobs").publish(data),
    "state-put": [({ data }, name) => state.put(name, data), ({ data }, name) => state.putSync(name, data)],
    "state-lease": [
      ({ data }, name) => state.put(name, data, { ttlMs: 3_600_000, expect: null }),
      ({ data }, name) => state.putSync(name, data, { ttlMs: 3_600_000, expect: null }),
    ],
    "state-pop": [(_, name) => state.pop(name), (_, name) => state.popSync(name)],
    "state-delete": [(_, name) => state.delete(name), (_, name) => state.deleteSync(name)],
    "snapshot-save": [
      ({ data, cursor }, name) => snapshots.save(name, data, cursor),
      ({ data, cursor }, name) => snapshots.saveSync(name, data, cursor),
    ],
    "snapshot-delete": [(_, name) => snapshots.delete(name), (_, name) => snapshots.deleteSync(name)],
    "create-topic": [
      (_, name) => log.createTopic(name, { metadata: headers }),
      (_, name) => log.createTopicSync(name, { metadata: headers }),
    ],
    synced: message,
    "synced-together": (probe, name) =>
      Promise.all(Array.from({ length: 64 }, (_, index) => message[0](probe, `${name}-${index}`))),
    flush: [
      ({ data }) => log.append("jobs", data).then(() => log.flush()),
      ({ data }) => {
        log.appendSync("jobs", data);
        log.flushSync();
      },
    ],
    join: async (_, name) => {
      const member = await log.join(name, { topics: "jobs" });
      member.drain();
      await member.close();
    },
    "seek-group": [
      ({ offset }) => log.seekGroup("billing", { start: offset }),
      ({ offset }) => log.seekGroupSync("billing", { start: offset }),
    ],
    "delete-group": [(_, name) => log.deleteGroup(name), (_, name) => log.deleteGroupSync(name)],
    "update-group": [
      (_, name) => log.updateGroup(name, { prefix: "rooms/" }),
      (_, name) => log.updateGroupSync(name, { prefix: "rooms/" }),
    ],
    "dead-letter": async ({ data }, name) => {
      const member = await log.join(name, { topics: "jobs", maxDeliveries: 1 });
      await log.append("jobs", data);
      (await member.next()).nack();
      await member.close();
    },
    redrive: [(_, name) => log.redrive(name), (_, name) => log.redriveSync(name)],
    schedule: [
      ({ data }, name) => log.schedule("jobs", data, { delayMs: 3_600_000, name }),
      ({ data }, name) => log.scheduleSync("jobs", data, { delayMs: 3_600_000, name }),
    ],
    unschedule: [(_, name) => log.unschedule(name), (_, name) => log.unscheduleSync(name)],
    handle: async (_, group) => {
      const handled = [];
      let handling;
      await new Promise((resolve, reject) => {
        const take = ({ data }) => handled.push(data) === 100 && resolve();
        handling = log.handle(null, take, { prefix: "rooms/", group, start: "earliest" });
        handling.catch(reject);
      });
      await (await handling).close();
      return handled;
    },
    projection: async (_, name) => {
      const projection = new Projection(log, name, { prefix: "rooms/", initial: 0, apply: (count) => count + 1 });
      await projection.caughtUp();
      await projection.close();
      return { length: projection.state };
    },
    "delete-topic": [(_, name) => log.deleteTopic(name), (_, name) => log.deleteTopicSync(name)],
    trim: [() => log.trim(log.firstOffset + 1), () => log.trimSync(log.firstOffset + 1)],
  };
}

export function lives(log) {
  const { retention } = log;
  const rooms = { prefix: "rooms/", maxRecords: 100 };
  return {
    "append-end": [
      ({ data }, name) => log.append(name, data, { end: true }),
      ({ data }, name) => log.appendSync(name, data, { end: true }),
    ],
    "end-topic": [
      (_, name) => log.endTopic(name, { reason: "stopped" }),
      (_, name) => log.endTopicSync(name, { reason: "stopped" }),
    ],
    "topic-end": [(_, name) => log.topicEnd(name), (_, name) => log.topicEndSync(name)],
    "replay-ended": async (_, name) => {
      let length = 0;
      const subscription = log.subscribe({ topics: name, start: "earliest" });
      for await (const record of subscription) {
        data(record);
        length++;
      }
      return subscription.ended && { length };
    },
    "expire-topic": [
      (_, name) => log.expireTopic(name, { afterMs: 3_600_000 }),
      (_, name) => log.expireTopicSync(name, { afterMs: 3_600_000 }),
    ],
    writer: [
      async ({ data }, name) => {
        const writer = await log.writer(name);
        await writer.append(data);
        return writer.end();
      },
      ({ data }, name) => {
        const writer = log.writerSync(name);
        writer.appendSync(data);
        return writer.endSync();
      },
    ],
    "retention-set": [() => retention.set(rooms), () => retention.setSync(rooms)],
    "retention-list": [() => retention.list(), () => retention.listSync()],
    "retention-delete": [
      (_, topic) => retention.set({ topic, maxRecords: 100 }).then(() => retention.delete({ topic })),
      (_, topic) => {
        retention.setSync({ topic, maxRecords: 100 });
        return retention.deleteSync({ topic });
      },
    ],
    erase: [(_, name) => log.erase({ topics: name }), (_, name) => log.eraseSync({ topics: name })],
    compact: [() => log.compact(), () => log.compactSync()],
  };
}

export function following(log, subscription, watch) {
  return {
    "subscription-idle": () => subscription.next({ timeoutMs: 0 }),
    "subscription-position": () => [subscription.cursor, subscription.caughtUp],
    "subscription-next": ({ data }) => log.append("jobs", data).then(() => subscription.next(PATIENTLY)),
    "watch-next": ({ data }) => log.state.put("live", data).then(() => watch.next(PATIENTLY)),
  };
}

export function answering(member) {
  const ack = async () => (await member.next()).ack();
  return {
    ack,
    "ack-batches": () => inBatches(member, 100, (delivery) => delivery.ack()),
    extend: async () => {
      const delivery = await member.next();
      delivery.extend();
      delivery.ack();
    },
    nack: async () => {
      (await member.next()).nack();
      await ack();
    },
    release: async () => {
      (await member.next()).release();
      await ack();
    },
    "member-flush": () => ack().then(() => member.flush()),
  };
}
