/** @import * as api from "../index.js" */
/** @import { Calls } from "./calls.js" */
/** @import { Connection } from "./connection.js" */

const { abortable, throwIfAborted } = require("./abort.js");
const { termsOf } = require("./appends.js");
const { toScheduled } = require("./changes.js");
const check = require("./checks.js");
const { ABORTABLE, CALL, SCHEDULE, TIMED, parse } = require("./options.js");
const { TopicCalls } = require("./topic-calls.js");

const ABORTABLE_SCHEDULE = { ...SCHEDULE, ...ABORTABLE };

/** The part of a log that has messages appended later. */
class ScheduleCalls extends TopicCalls {
  #calls;

  /**
   * @param {Connection} connection
   * @param {Calls} calls
   */
  constructor(connection, calls) {
    super(connection, calls);
    this.#calls = calls;
  }

  /** @type {api.Log["schedule"]} */
  schedule(topics, data, options) {
    try {
      const parsed = parse(options, ABORTABLE_SCHEDULE);
      const message = toScheduled(topics, data, parsed);
      const { name } = message.schedule;
      throwIfAborted(parsed.signal);
      const stored = this.#calls.appends.add([message], termsOf(parsed.timeoutMs)).then(() => name);
      return abortable(stored, parsed.signal);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** @type {api.Log["scheduleSync"]} */
  scheduleSync(topics, data, options) {
    const parsed = parse(options, SCHEDULE);
    const message = toScheduled(topics, data, parsed);
    this.#calls.appends.addSync([message], termsOf(parsed.timeoutMs));
    return message.schedule.name;
  }

  /** @type {api.Log["unschedule"]} */
  async unschedule(name, options) {
    return await this.#calls.call("unschedule", { text: check.text(name, "name") }, parse(options, CALL));
  }

  /** @type {api.Log["unscheduleSync"]} */
  unscheduleSync(name, options) {
    return this.#calls.callSync("unschedule", { text: check.text(name, "name"), ...parse(options, TIMED) });
  }

  /** @type {api.Log["scheduled"]} */
  scheduled(prefix, options) {
    return this.#calls.list("scheduled", prefix, options);
  }

  /** @type {api.Log["scheduledSync"]} */
  scheduledSync(prefix, options) {
    return this.#calls.listSync("scheduled", prefix, options);
  }
}

module.exports = { ScheduleCalls };
