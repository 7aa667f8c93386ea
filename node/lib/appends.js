/** @import { Answer, AppendTerms } from "./addon.js" */
/** @import { Connection } from "./connection.js" */
/** @import { Checked } from "./message.js" */
/**
 * @typedef {object} Call
 * @property {number} end Where its records end on the stage.
 * @property {number} count
 * @property {(first: number) => void} resolve
 * @property {(error: Error) => void} reject
 */

const { isFailure, toError, unwrap } = require("./errors.js");
const { ITEMS } = require("./fields.js");
const { Stage } = require("./stage.js");
const { countCalls, isTurnOver, onNextTurn } = require("./turn.js");

const MAX_GATHERED_BYTES = 128 << 10;
/** About this many gathered appends cost as much as one native call. */
const APPENDS_PER_CALL = 16;
/** Nothing was written, and the fault may be that of only some of the calls that went together. */
const REFUSALS = ["invalid_argument", "too_large", "ended", "conflict"];
const RESOLVED = Promise.resolve();

/** A log's appends in the order of their calls. Those of one tick go to the addon together. */
class Appends {
  #connection;
  #stage = new Stage();
  /** @type {Call[]} */
  #gathered = [];
  /** @type {AppendTerms | undefined} */
  #terms;
  /** @type {{ bytes: Buffer, append: (size: number) => Answer<number> } | undefined} The quickest way in. */
  #bound;
  #isSendScheduled = false;
  /** The addon's thread may still have work that a synchronous call must not overtake. */
  #mayBeQueued = false;
  /** @type {(() => void)[] | null} While appends are unanswered, what to settle after the latest of them. */
  #afterLatest = null;
  /** Topics have ended or have writers, or are about to, so any append may be refused. */
  expectsRefusals = false;

  /** @param {Connection} connection */
  constructor(connection) {
    this.#connection = connection;
  }

  /**
   * @param {Checked[]} messages
   * @param {AppendTerms | undefined} terms
   * @returns {Promise<number>} The first offset.
   */
  add(messages, terms) {
    const goesAlone = terms?.expectLast !== undefined || terms?.end === true || messages.some(hasCondition);
    if (goesAlone || terms?.timeoutMs !== this.#terms?.timeoutMs || terms?.writer !== this.#terms?.writer) this.send();
    this.#copy(messages);
    this.#terms = terms;
    const end = this.#stage.size;
    /** @type {Promise<number>} */
    const first = new Promise((resolve, reject) => {
      this.#gathered.push({ end, count: messages.length, resolve, reject });
    });
    if (goesAlone || end >= MAX_GATHERED_BYTES) this.send();
    else if (!this.#isSendScheduled) this.#scheduleSend();
    if (terms?.end !== true) return first;
    this.expectsRefusals = true;
    return first.then(firstOfEach);
  }

  /**
   * @param {Checked[]} messages
   * @param {AppendTerms | undefined} terms
   * @returns {number} The first offset.
   */
  addSync(messages, terms) {
    this.waitTurn(terms?.timeoutMs);
    this.#copy(messages);
    const first = this.#commit(terms);
    this.#stage.cutTo(0);
    return terms?.end === true ? firstOfEach(unwrap(first)) : unwrap(first);
  }

  /** @param {AppendTerms | undefined} terms */
  #commit(terms) {
    const { bytes, size, isKept } = this.#stage;
    const { handle } = this.#connection;
    if (terms !== undefined || !isKept) return handle.appendSync(bytes.subarray(0, size), terms, terms?.writer);
    if (this.#bound?.bytes !== bytes) this.#bound = { bytes, append: handle.bindAppendSync(bytes) };
    return this.#bound.append(size);
  }

  /** Call this before queueing an operation that has to follow all appends so far. */
  makeWay() {
    this.send();
    this.#mayBeQueued = true;
  }

  /**
   * Blocks until all earlier appends are done.
   *
   * @param {number | undefined} timeoutMs
   */
  waitTurn(timeoutMs) {
    this.send();
    if (this.#mayBeQueued) unwrap(this.#connection.handle.waitTurn(timeoutMs));
    this.#mayBeQueued = false;
  }

  send() {
    const calls = this.#gathered;
    if (calls.length === 0) return;
    this.#gathered = [];
    this.#submit(calls, this.#stage.bytes.subarray(0, this.#stage.size), this.#terms);
    this.#stage.cutTo(0);
    // They would keep a writer that has been dropped from being collected.
    this.#terms = undefined;
  }

  /** @param {Checked[]} messages */
  #copy(messages) {
    this.#connection.throwIfClosed();
    const stage = this.#stage;
    const before = stage.size;
    try {
      for (const { topics, data, id, headers, route, unique, change, schedule, order } of messages) {
        if (schedule !== undefined) stage.addSchedule(schedule);
        if (change !== undefined) stage.addChange(/** @type {string} */ (topics), data, change);
        else if (order !== undefined) stage.addOrder(/** @type {string} */ (topics), order);
        else stage.add(topics, data, id, headers, route, unique);
      }
    } catch (error) {
      stage.cutTo(before);
      throw error;
    }
  }

  #scheduleSend() {
    this.#isSendScheduled = true;
    if (isTurnOver()) onNextTurn(this.#sendAsScheduled);
    else RESOLVED.then(this.#sendAsScheduled);
  }

  #sendAsScheduled = () => {
    this.#isSendScheduled = false;
    this.send();
  };

  /** @type {(calls: Call[], staged: Uint8Array, terms: AppendTerms | undefined) => void} */
  #submit(calls, staged, terms) {
    const token = this.#connection.newToken();
    // One writer's appends are taken or refused alike.
    const isShared = calls.length > 1 && terms?.writer === undefined;
    const answer = isShared
      ? this.#appendShared(token, staged, terms)
      : this.#connection.handle.append(token, staged, terms, terms?.writer);
    if (answer === null) {
      // The log's first end may yet come before they are written.
      this.#expect(token, calls, isShared ? Buffer.from(staged) : undefined, terms);
    } else if (answer === false || (calls.length > 1 && isRefusal(answer))) {
      this.#submitEach(calls, staged, terms);
    } else if (!isFailure(answer)) {
      countCalls(1 + calls.length / APPENDS_PER_CALL);
      if (this.#afterLatest === null) settle(calls, answer);
      else this.#afterLatest.push(() => settle(calls, answer));
    } else {
      settle(calls, answer);
    }
  }

  /**
   * Gives `false` if the calls have to go one by one. The addon's thread still lets those share a write.
   *
   * @param {number} token
   * @param {Uint8Array} staged
   * @param {AppendTerms | undefined} terms
   */
  #appendShared(token, staged, terms) {
    const { handle, hasCalls } = this.#connection;
    const answer = !this.expectsRefusals && handle.appendShared(token, staged, terms);
    if (answer !== false) return answer;
    this.expectsRefusals = true;
    return !hasCalls && staged.length <= 2 * MAX_GATHERED_BYTES && handle.tryAppend(staged);
  }

  /** @type {(calls: Call[], staged: Uint8Array, terms: AppendTerms | undefined) => void} */
  #submitEach(calls, staged, terms) {
    let start = 0;
    for (const call of calls) {
      this.#submit([call], staged.subarray(start, call.end), terms);
      start = call.end;
    }
  }

  /** @type {(token: number, calls: Call[], copy: Uint8Array | undefined, terms: AppendTerms | undefined) => void} */
  #expect(token, calls, copy, terms) {
    /** @type {(() => void)[]} */
    const after = [];
    this.#afterLatest = after;
    this.#mayBeQueued = true;
    this.#connection.expect(token, (answer) => {
      if (this.#afterLatest === after) this.#afterLatest = null;
      if (copy !== undefined && isRefusal(answer)) this.#submitEach(calls, copy, terms);
      else settle(calls, answer);
      for (const settleLater of after) settleLater();
    });
  }
}

/** @param {unknown} answer */
function isRefusal(answer) {
  return isFailure(answer) && REFUSALS.includes(answer.failure);
}

/** @type {(answer: number | { offsets: number[] }) => number} */
function firstOfEach(answer) {
  return typeof answer === "number" ? answer : answer.offsets[0];
}

/**
 * @param {Call[]} calls
 * @param {unknown} answer
 */
function settle(calls, answer) {
  if (isFailure(answer)) {
    for (const call of calls) call.reject(toError(answer));
    return;
  }
  let offset = /** @type {number} */ (answer);
  // An answer that tells of each message is for a call that went alone.
  if (calls.length === 1) return calls[0].resolve(offset);
  for (const call of calls) {
    call.resolve(offset);
    offset += call.count;
  }
}

/** @param {Checked} message */
function hasCondition({ unique, change, order }) {
  return Boolean(unique) || change?.expect !== undefined || order?.item === ITEMS.END;
}

/**
 * Most appends have none, and save the addon a look at them.
 *
 * @param {number} [timeoutMs]
 * @param {number} [expectLast]
 * @param {boolean} [end]
 * @returns {AppendTerms | undefined}
 */
function termsOf(timeoutMs, expectLast, end) {
  // If the record is a duplicate, the first offset that is written is the end's.
  if (end) return { timeoutMs, expectLast, end, each: true };
  return timeoutMs === undefined && expectLast === undefined ? undefined : { timeoutMs, expectLast };
}

/**
 * @param {Checked[]} messages
 * @param {number | undefined} timeoutMs
 * @returns {AppendTerms | undefined}
 */
function batchTermsOf(messages, timeoutMs) {
  return messages.some(({ unique }) => unique) ? { timeoutMs, each: true } : termsOf(timeoutMs);
}

/**
 * @param {Checked[]} messages
 * @param {number | { offsets: number[], duplicates: number[] }} answer The first offset, unless the terms had `each`.
 * @returns {import("../index.js").Appended}
 */
function toAppended(messages, answer) {
  const { offsets, duplicates } =
    typeof answer === "number" ? { offsets: messages.map((_, index) => answer + index), duplicates: [] } : answer;
  // Not enumerable, so that it still equals a plain array.
  return /** @type {any} */ (Object.defineProperty(offsets, "duplicates", { value: duplicates }));
}

module.exports = { Appends, batchTermsOf, termsOf, toAppended };
