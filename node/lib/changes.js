// What a batch holds beside records: changes of keys, of scheduled messages and of topics.

/** @import * as api from "../index.js" */
/** @import { Change, Checked } from "./message.js" */

const { randomUUID } = require("node:crypto");
const check = require("./checks.js");
const { ITEMS } = require("./fields.js");
const { BATCHED_END, BATCHED_EXPIRY, BATCHED_SCHEDULE, DELETE, PUT, parse } = require("./options.js");

class BatchItem {}

/** @implements {api.Put} */
class Put extends BatchItem {
  /**
   * @param {string} key
   * @param {api.Data} value
   * @param {api.PutOptions} [options]
   */
  constructor(key, value, options = {}) {
    super();
    this.key = key;
    this.value = value;
    this.options = options;
  }
}

/** @implements {api.Delete} */
class Delete extends BatchItem {
  /**
   * @param {string} key
   * @param {api.DeleteOptions} [options]
   */
  constructor(key, options = {}) {
    super();
    this.key = key;
    this.options = options;
  }
}

/** @implements {api.Schedule} */
class Schedule extends BatchItem {
  /**
   * @param {api.Topics} topics
   * @param {api.Data} data
   * @param {api.BatchedScheduleOptions} options
   */
  constructor(topics, data, options) {
    super();
    this.topics = topics;
    this.data = data;
    this.options = options;
  }
}

/** @implements {api.Unschedule} */
class Unschedule extends BatchItem {
  /** @param {string} name */
  constructor(name) {
    super();
    this.name = name;
  }
}

/** @implements {api.EndTopic} */
class EndTopic extends BatchItem {
  /**
   * @param {string} name
   * @param {api.EndTopic["options"]} [options]
   */
  constructor(name, options = {}) {
    super();
    this.name = name;
    this.options = options;
  }
}

/** @implements {api.ExpireTopic} */
class ExpireTopic extends BatchItem {
  /**
   * @param {string} name
   * @param {api.ExpireTopic["options"]} options
   */
  constructor(name, options) {
    super();
    this.name = name;
    this.options = options;
  }
}

/**
 * The name is made up here, since calls that share a write get just one answer from the addon.
 *
 * @param {unknown} topics
 * @param {unknown} data
 * @param {ReturnType<typeof parse<typeof BATCHED_SCHEDULE>>} options
 */
function toScheduled(topics, data, { name = randomUUID(), delayMs, at, id, headers, key, to, broadcast }) {
  const schedule = { name, delayMs, at };
  return { topics: check.texts(topics, "topics"), data, id, headers, route: { key, to, broadcast }, schedule };
}

/** @type {(name: unknown, order: Checked["order"]) => Checked} */
function toOrder(name, order) {
  return { topics: check.text(name, "name"), data: "", order };
}

/**
 * @param {unknown} key
 * @param {unknown} value
 * @param {Change} change
 * @returns {Checked}
 */
function toChange(key, value, change) {
  return {
    topics: check.text(key, "key"),
    data: typeof value === "string" ? value : check.bytes(value, "value"),
    change,
  };
}

/** @type {(item: BatchItem) => Checked} */
function checkChange(item) {
  if (item instanceof Put) return toChange(item.key, item.value, parse(item.options, PUT));
  if (item instanceof Delete) return toChange(item.key, "", { ...parse(item.options, DELETE), isDelete: true });
  if (item instanceof Schedule) return toScheduled(item.topics, item.data, parse(item.options, BATCHED_SCHEDULE));
  if (item instanceof EndTopic) return toOrder(item.name, { item: ITEMS.END, ...parse(item.options, BATCHED_END) });
  if (item instanceof ExpireTopic) {
    return toOrder(item.name, { item: ITEMS.EXPIRY, ...parse(item.options, BATCHED_EXPIRY) });
  }
  return toOrder(/** @type {Unschedule} */ (item).name, { item: ITEMS.UNSCHEDULE });
}

module.exports = {
  BatchItem,
  Delete,
  EndTopic,
  ExpireTopic,
  Put,
  Schedule,
  Unschedule,
  checkChange,
  toChange,
  toScheduled,
};
