/** @import * as api from "../index.js" */
/** @typedef {{ topics: string | string[], data: unknown, id?: string, headers?: string[], unique?: boolean | "topic", route?: Route, change?: Change, schedule?: Schedule, order?: Order }} Checked */
/** @typedef {{ item: number, reason?: string, afterMs?: number, at?: number, idleMs?: number }} Order Its name is the topic. */
/** @typedef {{ name: string, delayMs?: number, at?: number }} Schedule */
/** @typedef {{ key?: string, to?: string, broadcast?: boolean }} Route */
/** @typedef {{ ttlMs?: number, ephemeral?: boolean, expect?: number, isDelete?: boolean }} Change Its key is the topic. */

const { BatchItem, checkChange } = require("./changes.js");
const check = require("./checks.js");
const { InvalidArgumentError } = require("./errors.js");
const { BATCHED, parse } = require("./options.js");

/** @implements {api.Message} */
class Message {
  /**
   * @param {api.Topics} topics
   * @param {api.Data} data
   * @param {api.BatchedOptions} [options]
   */
  constructor(topics, data, options) {
    parse(options, BATCHED);
    this.topics = topics;
    this.data = data;
    this.id = options?.id;
    this.headers = options?.headers;
    this.unique = options?.unique;
    this.key = options?.key;
    this.to = options?.to;
    this.broadcast = options?.broadcast;
  }
}

/**
 * The stage checks a lone topic as it copies it.
 *
 * @param {unknown} topics
 */
function checkTopics(topics) {
  return typeof topics === "string" ? topics : check.texts(topics, "topics");
}

const AS_OBJECT = { topic: checkTopics, topics: checkTopics, data: (/** @type {unknown} */ data) => data, ...BATCHED };

/**
 * Runs all of the user's code that a batch takes, such as a generator, before any of it is staged.
 *
 * @param {unknown} messages
 * @returns {Checked[]}
 */
function checkMessages(messages) {
  if (typeof messages !== "object" || messages === null || !(Symbol.iterator in messages)) {
    throw check.wrongType("messages", "an array or another iterable", messages);
  }
  return Array.from(/** @type {Iterable<unknown>} */ (messages), Array.isArray(messages) ? checkMessage : checkAndCopy);
}

/**
 * An iterator may fill the same buffer again for its next item.
 *
 * @param {unknown} message
 */
function checkAndCopy(message) {
  const checked = checkMessage(message);
  if (typeof checked.data !== "string") checked.data = check.bytes(checked.data, "data").slice();
  return checked;
}

/**
 * @param {unknown} message
 * @returns {Checked}
 */
function checkMessage(message) {
  if (Array.isArray(message) && message.length === 2) return { topics: checkTopics(message[0]), data: message[1] };
  if (message instanceof BatchItem) return checkChange(message);
  if (typeof message !== "object" || message === null || Array.isArray(message)) {
    throw check.wrongType(
      "a message",
      "[topics, data], { topics, data, id, headers } or a change such as a Put",
      message,
    );
  }
  const { topic, topics, data, id, headers, unique, key, to, broadcast } = parse(message, AS_OBJECT);
  const either = topics ?? topic;
  if (either === undefined || (topics !== undefined && topic !== undefined)) {
    throw new InvalidArgumentError("a message takes one of `topic` and `topics`");
  }
  return { topics: either, data, id, headers, unique, route: { key, to, broadcast } };
}

module.exports = { Message, checkMessages, checkTopics };
