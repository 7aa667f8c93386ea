// The options that each call takes. `satisfies` ties every table to the declared type, key for key.

/** @import * as api from "../index.js" */
/** @typedef {(value: unknown, name: string) => unknown} Check */
/**
 * @template T
 * @typedef {Record<keyof T, Check>} Table
 */

const check = require("./checks.js");
const { InvalidArgumentError } = require("./errors.js");

/** The options in which `null` means "none". The addon reads a negative number so. Elsewhere `null` is left out. */
const NULLABLE = new Set([
  "maxAgeMs",
  "maxBytes",
  "maxRecords",
  "compressAfterMs",
  "archive",
  "localBytes",
  "expectLast",
  "expect",
  "maxDeliveries",
]);

/**
 * Refuses names that it does not know, since a misspelt limit or filter would otherwise pass unseen.
 *
 * @template {Record<string, Check>} T
 * @param {unknown} options
 * @param {T} table
 * @returns {{ [Name in keyof T]?: ReturnType<T[Name]> }}
 */
function parse(options, table) {
  if (options === undefined || options === null) return {};
  if (Object.prototype.toString.call(options) !== "[object Object]") {
    throw check.wrongType("options", "an object", options);
  }
  /** @type {Record<string, unknown>} */
  const parsed = {};
  for (const name in options) {
    const value = /** @type {Record<string, unknown>} */ (options)[name];
    if (value === undefined) continue;
    if (!Object.hasOwn(table, name)) {
      const known = Object.keys(table).join(", ");
      throw new InvalidArgumentError(`${JSON.stringify(name.slice(0, 80))} is not an option here; use ${known}`);
    }
    if (value !== null) parsed[name] = table[name](value, name);
    else if (NULLABLE.has(name)) parsed[name] = -1;
  }
  return /** @type {{ [Name in keyof T]?: ReturnType<T[Name]> }} */ (parsed);
}

/** @satisfies {Table<api.Abortable>} */
const ABORTABLE = { signal: check.signal };
/** @satisfies {Table<api.Timed>} */
const TIMED = { timeoutMs: check.timeout };
/** @satisfies {Table<api.CallOptions>} */
const CALL = { ...TIMED, ...ABORTABLE };
/** @satisfies {Table<api.Watched>} */
const WATCHED = { onProgress: check.callback, ...ABORTABLE };

/** @satisfies {Table<api.OpenOptions>} */
const OPEN = {
  durability: check.text,
  syncIntervalMs: check.milliseconds,
  segmentBytes: check.whole,
  maxAgeMs: check.milliseconds,
  maxBytes: check.whole,
  maxRecords: check.whole,
  compressAfterMs: check.milliseconds,
  archive: check.text,
  localBytes: check.whole,
  readOnly: check.flag,
  create: check.flag,
  cluster: check.path,
  replica: check.flag,
  writePath: check.text,
  ...TIMED,
};
/** @satisfies {Table<api.RepairOptions>} */
const REPAIR = { dryRun: check.flag };
/** @satisfies {Table<api.RestoreOptions>} */
const RESTORE = { takeOver: check.flag };

/** @satisfies {Table<api.MessageOptions>} */
const MESSAGE = { id: check.text, headers: check.headers, unique: check.unique };
/** @satisfies {Table<api.AppendOptions>} */
const APPEND = { ...MESSAGE, expectLast: check.whole, end: check.flag, ...TIMED };
/** @satisfies {Table<api.WriterAppendOptions>} */
const WRITER_APPEND = { ...MESSAGE, expectLast: check.whole, ...TIMED };

/** @satisfies {Table<api.BatchedOptions>} */
const BATCHED = { ...MESSAGE, key: check.text, to: check.text, broadcast: check.flag };
/** @satisfies {Table<api.PublishOptions>} */
const PUBLISH = { ...APPEND, key: check.text, to: check.text };

/** @satisfies {Table<api.BatchedScheduleOptions>} */
const BATCHED_SCHEDULE = {
  delayMs: check.milliseconds,
  at: check.time,
  name: check.text,
  id: check.text,
  headers: check.headers,
  key: check.text,
  to: check.text,
  broadcast: check.flag,
};
/** @satisfies {Table<api.ScheduleOptions>} */
const SCHEDULE = { ...BATCHED_SCHEDULE, ...TIMED };

/** @satisfies {Table<api.Filter>} */
const FILTER = { topics: check.texts, prefix: check.texts };
/** @satisfies {Table<api.SeekOptions>} */
const SEEK = { after: check.text, afterId: check.text, start: check.start, since: check.time, last: check.whole };
/** @satisfies {Table<api.Query>} */
const QUERY = { ...FILTER, ...SEEK };
/** @satisfies {Table<api.Skipping>} */
const SKIPPING = { skipTrimmed: check.flag };
/** @satisfies {Table<api.ReadOptions>} */
const READ = { ...QUERY, ...SKIPPING, limit: check.whole, reverse: check.flag, until: check.text, ...TIMED };
/** @satisfies {Table<api.SubscribeOptions>} */
const SUBSCRIBE = { ...QUERY, ...SKIPPING, maxStaleMs: check.milliseconds, ...CALL };
/** @satisfies {Table<api.PageOptions>} */
const PAGE = { ...QUERY, ...SKIPPING, until: check.text, size: check.whole, ...TIMED };
/** @satisfies {Table<api.BatchOptions>} */
const NEXT_BATCH = { size: check.whole, ...CALL };

/** @satisfies {Table<api.DeleteOptions>} */
const DELETE = { expect: check.whole };
/** @satisfies {Table<api.PutOptions>} */
const PUT = { ...DELETE, ttlMs: check.milliseconds, ephemeral: check.flag };
/** @satisfies {Table<api.ListOptions>} */
const LIST = { prefix: (/** @type {unknown} */ prefix) => [check.text(prefix, "prefix")] };
const FOLLOW = { after: check.text, maxStaleMs: check.milliseconds, ...CALL };
/** @satisfies {Table<api.WatchOptions>} */
const WATCH = { ...LIST, ...FOLLOW };
/** @satisfies {Table<api.TopicOptions>} */
const TOPIC = { metadata: check.headers, ...TIMED };
/** @satisfies {Table<api.SaveOptions>} */
const SAVE = { pin: check.flag, ...TIMED };
/** @satisfies {Table<api.ProjectionOptions<unknown>>} */
const PROJECTION = {
  initial: (/** @type {unknown} */ state) => state,
  apply: check.callback,
  codec: (/** @type {any} */ codec) => [check.callback(codec.encode, "encode"), check.callback(codec.decode, "decode")],
  topics: check.texts,
  prefix: check.texts,
  pin: check.flag,
  ...SKIPPING,
  saveIntervalMs: check.milliseconds,
  onError: check.callback,
};

/** @satisfies {Table<api.RuleScope>} */
const SCOPE = { topic: check.text, prefix: check.text };
/** @satisfies {Table<api.RuleOptions>} */
const RULE = { ...SCOPE, maxRecords: check.whole, maxAgeMs: check.milliseconds };
const BATCHED_END = { reason: check.text };
/** @satisfies {Table<api.EndOptions>} */
const END = { ...BATCHED_END, ...TIMED };
const BATCHED_EXPIRY = { afterMs: check.milliseconds, at: check.time, idleMs: check.milliseconds };
/** @satisfies {Table<api.ExpiryOptions>} */
const EXPIRY = { ...BATCHED_EXPIRY, ...TIMED };
/** @satisfies {Table<api.WriterOptions>} */
const WRITER = { expireAfterMs: check.milliseconds, ...TIMED };
/** @satisfies {Table<api.EraseOptions>} */
const ERASE = { topics: check.texts, prefix: check.texts, keyPrefix: check.texts, ...TIMED };

const MEMBER = {
  prefix: check.texts,
  ...SEEK,
  name: check.text,
  metadata: check.headers,
  ordered: check.flag,
  ackTimeoutMs: check.timeout,
  maxDeliveries: check.whole,
  deadLetter: check.text,
  maxInFlight: check.whole,
  ...CALL,
};
/** @satisfies {Table<api.JoinOptions>} */
const JOIN = { topics: check.texts, ...MEMBER };
/** @satisfies {Table<api.HandlerOptions>} */
const HANDLE = {
  ...MEMBER,
  group: check.text,
  concurrency: check.whole,
  retryDelayMs: check.milliseconds,
  maxRetryDelayMs: check.milliseconds,
  maxRuntimeMs: check.timeout,
  onError: check.callback,
};
/** @satisfies {Table<api.NackOptions>} */
const NACK = { delayMs: check.milliseconds, reason: check.text };
/** @satisfies {Table<api.RedriveOptions>} */
const REDRIVE = { limit: check.whole, ...TIMED };
/** @satisfies {Table<api.MembersOptions>} */
const MEMBERS = { topic: check.text, group: check.text };
/** @satisfies {Table<api.TopicHandleOptions>} */
const ROUTED = { route: check.callback };

module.exports = {
  ABORTABLE,
  APPEND,
  BATCHED,
  BATCHED_END,
  BATCHED_EXPIRY,
  BATCHED_SCHEDULE,
  CALL,
  DELETE,
  END,
  ERASE,
  EXPIRY,
  FILTER,
  FOLLOW,
  HANDLE,
  JOIN,
  LIST,
  MEMBERS,
  MESSAGE,
  NACK,
  NEXT_BATCH,
  OPEN,
  PAGE,
  PROJECTION,
  PUBLISH,
  PUT,
  READ,
  REDRIVE,
  REPAIR,
  RESTORE,
  ROUTED,
  RULE,
  SAVE,
  SCHEDULE,
  SCOPE,
  SEEK,
  SUBSCRIBE,
  TIMED,
  TOPIC,
  WATCH,
  WATCHED,
  WRITER,
  WRITER_APPEND,
  parse,
};
