/** @import * as api from "../index.js" */
/** @import { GroupCalls } from "./group-calls.js" */

const { clearTimeout, setTimeout } = require("node:timers");
const { abortable, throwIfAborted, within } = require("./abort.js");
const check = require("./checks.js");
const { InvalidArgumentError } = require("./errors.js");
const { ABORTABLE, CALL, PUBLISH, ROUTED, parse } = require("./options.js");

const SEND = { ...PUBLISH, ...ABORTABLE };

/** @type {WeakMap<GroupCalls, Set<Promise<unknown>>>} Each ends when its record has been handed to the log. */
const routings = new WeakMap();

/** @implements {api.TopicHandle} */
class TopicHandle {
  #log;
  /** @type {api.Router | undefined} */
  #route;
  /** @type {Promise<unknown>} Ends when the records so far have been routed, so that they keep their order. */
  #turn = Promise.resolve();

  /**
   * @param {GroupCalls} log
   * @param {unknown[]} args Topics, and perhaps options.
   */
  constructor(log, args) {
    const last = args.at(-1);
    const hasOptions = typeof last === "object" && !Array.isArray(last);
    this.#log = log;
    this.#route = /** @type {api.Router | undefined} */ (parse(hasOptions ? last : undefined, ROUTED).route);
    this.names = check.texts((hasOptions ? args.slice(0, -1) : args).flat(), "topics");
    if (this.names.length === 0 || this.names.includes("")) {
      throw new InvalidArgumentError("give at least one topic, and no empty one");
    }
  }

  /** @type {api.TopicHandle["publish"]} */
  async publish(data, given) {
    const route = this.#route;
    if (route === undefined) return await this.#log.publish(this.names, data, given);
    const options = copyOptions(given);
    return await this.#inTurn(data, async (copy) => {
      const members = options.to ? [] : await this.members();
      const picked = members.length > 0 ? await route(members, { ...options, topics: this.names, data: copy }) : null;
      const to = options.to ?? (typeof picked === "object" ? picked?.name : picked);
      return [this.#log.publish(this.names, copy, { ...options, to })];
    });
  }

  /** @type {api.TopicHandle["broadcast"]} */
  async broadcast(data, given) {
    if (this.#route === undefined) return await this.#log.broadcast(this.names, data, given);
    const options = copyOptions(given);
    return await this.#inTurn(data, async (copy) => [this.#log.broadcast(this.names, copy, options)]);
  }

  /**
   * @param {api.Data} data The caller may change it once the call has returned.
   * @param {(copy: api.Data) => Promise<[Promise<number>]>} send In an array, so that the next need not wait for the disk.
   */
  async #inTurn(data, send) {
    const copy = typeof data === "string" ? data : Buffer.from(check.bytes(data, "data"));
    return await this.#queue(() => send(copy));
  }

  /**
   * @template T
   * @param {() => Promise<[Promise<T>]>} send
   */
  async #queue(send) {
    const sent = this.#turn.then(send);
    const pending = routings.get(this.#log) ?? new Set();
    const forget = () => pending.delete(turn);
    /** @type {Promise<unknown>} */
    const turn = sent.then(forget, forget);
    routings.set(this.#log, pending.add(turn));
    this.#turn = turn;
    return await (await sent)[0];
  }

  /** @param {api.CallOptions} [options] */
  async members(options) {
    const given = parse(options, CALL);
    const lists = await Promise.all(this.names.map((topic) => this.#log.members({ ...given, topic })));
    const members = [...new Map(lists.flat().map((member) => [member.id, member])).values()];
    const compare = (/** @type {string} */ a, /** @type {string} */ b) => Number(a > b) - Number(a < b);
    return members.sort((a, b) => compare(a.group, b.group) || compare(a.name, b.name));
  }

  /** @type {api.TopicHandle["join"]} */
  join(group, options) {
    return this.#log.join(group, { ...options, topics: this.names });
  }

  /** @type {api.TopicHandle["handle"]} */
  handle(handle, options) {
    return this.#log.handle(this.names, handle, options);
  }

  /** @type {api.TopicHandle["writer"]} */
  writer(options) {
    return this.#afterRouting(options, (log, name) => log.writer(name, options));
  }

  /** @type {api.TopicHandle["end"]} */
  end(options) {
    return this.#afterRouting(options, (log, name) => log.endTopic(name, options));
  }

  /** @type {api.TopicHandle["expire"]} */
  expire(options) {
    return this.#afterRouting(options, (log, name) => log.expireTopic(name, options));
  }

  /**
   * An end must not overtake the records that were published before it.
   *
   * @template T
   * @param {api.CallOptions | undefined} options
   * @param {(log: api.Log, name: string) => Promise<T>} call
   */
  async #afterRouting(options, call) {
    if (this.names.length > 1) {
      throw new InvalidArgumentError("this call is for one topic; make it on a handle of each");
    }
    const make = () => call(/** @type {api.Log} */ (/** @type {unknown} */ (this.#log)), this.names[0]);
    if (this.#route === undefined) return await make();
    const { timeoutMs, signal } = parse({ timeoutMs: options?.timeoutMs, signal: options?.signal }, CALL);
    throwIfAborted(signal);
    const due = abortable(within(this.#turn, timeoutMs, "earlier records are still being routed"), signal);
    const [, result] = await Promise.all([due, this.#queue(() => due.then(() => [make()]))]);
    return result;
  }
}

/**
 * The caller may change them once the call has returned.
 *
 * @template {api.MessageOptions} T
 * @param {T | undefined} given
 * @returns {T}
 */
function copyOptions(given) {
  parse(given, SEND);
  const copy = /** @type {T} */ ({});
  for (const name in given) copy[/** @type {keyof T} */ (name)] = given[/** @type {keyof T} */ (name)];
  const { headers } = copy;
  return headers ? { ...copy, headers: headers instanceof Map ? new Map(headers) : { ...headers } } : copy;
}

/**
 * Waits until the records that are being routed have been handed to the log. Gives nothing to wait for without any.
 *
 * @param {GroupCalls} log
 * @param {() => number} timeoutMs
 */
function finishRoutings(log, timeoutMs) {
  const pending = routings.get(log);
  if (!pending?.size) return false;
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, Math.min(timeoutMs(), 2 ** 31 - 1));
    Promise.all(pending).then(() => resolve(clearTimeout(timer)));
  });
}

module.exports = { TopicHandle, finishRoutings };
