const check = require("./checks.js");
const { InvalidArgumentError, TooLargeError } = require("./errors.js");
const { BROADCAST, DATA, HEADER, ID, ITEMS, KEY, TO, TOPIC, UNIQUE, WORD_BYTES } = require("./fields.js");
const { maxStagedBytes } = require("./native.js");

const FIRST_BYTES = 4 << 10;
const MAX_KEPT_BYTES = 1 << 20;
/** Shorter ASCII is copied faster by a loop than by a call into Node. */
const MAX_LOOPED_LENGTH = 48;

/** Copies of records that are about to be appended, laid out for ../src/staged.rs. */
class Stage {
  bytes = Buffer.allocUnsafeSlow(FIRST_BYTES);
  size = 0;

  /**
   * After an error the stage ends in part of a record, which the caller cuts off.
   *
   * @param {string | string[]} topics
   * @param {unknown} data
   * @param {string | undefined} id
   * @param {string[] | undefined} headers
   * @param {import("./message.js").Route | undefined} route
   * @param {boolean | "topic" | undefined} unique
   */
  add(topics, data, id, headers, route, unique) {
    if (typeof topics === "string") this.#addText(TOPIC, topics, "a topic");
    else if (topics.length === 0) throw new InvalidArgumentError("a record needs at least one topic");
    else for (const topic of topics) this.#addText(TOPIC, topic, "a topic");
    if (id !== undefined) this.#addText(ID, id, "id");
    if (headers !== undefined) for (const text of headers) this.#addText(HEADER, text, "a header");
    if (route !== undefined) this.#addRoute(route);
    if (unique) this.#addText(UNIQUE, unique === true ? "" : unique, "unique");

    this.#addData(data);
  }

  /**
   * @param {string} key
   * @param {unknown} value
   * @param {import("./message.js").Change} change
   */
  addChange(key, value, { isDelete, ephemeral, ttlMs, expect }) {
    this.#addText(ITEMS.CHANGE, key, "key");
    this.#addNumbers([isDelete, ephemeral, ttlMs, expect]);
    this.#addData(value);
  }

  /**
   * Has the record that is added next appended later.
   *
   * @param {import("./message.js").Schedule} schedule
   */
  addSchedule({ name, delayMs, at }) {
    this.#addText(ITEMS.SCHEDULE, name, "name");
    this.#addNumbers([delayMs, at]);
  }

  /**
   * @param {string} name Of a topic, or of a scheduled message.
   * @param {import("./message.js").Order} order
   */
  addOrder(name, { item, reason, afterMs, at, idleMs }) {
    this.#addText(item, name, "name");
    if (item === ITEMS.EXPIRY) this.#addNumbers([afterMs, at, idleMs]);
    if (item === ITEMS.END) this.#addText(reason === undefined ? ID : DATA, reason ?? "", "reason");
  }

  /** @param {(number | boolean | undefined)[]} numbers */
  #addNumbers(numbers) {
    this.#reserve(8 * numbers.length);
    let at = this.size + WORD_BYTES;
    for (const number of numbers) at = this.bytes.writeDoubleLE(Number(number), at);
    this.#endField(HEADER, 8 * numbers.length);
  }

  /** @param {import("./message.js").Route} route */
  #addRoute({ key, to, broadcast }) {
    if (key !== undefined) this.#addText(KEY, key, "key");
    if (to !== undefined) this.#addText(TO, to, "to");
    if (broadcast) this.#addText(BROADCAST, "", "broadcast");
  }

  /** @param {unknown} data */
  #addData(data) {
    if (typeof data === "string") return this.#addText(DATA, data, "data");
    const bytes = data instanceof Uint8Array && data.length > 0 ? data : check.bytes(data, "data");
    this.#reserve(bytes.length);
    this.bytes.set(bytes, this.size + WORD_BYTES);
    this.#endField(DATA, bytes.length);
  }

  /** Whether its buffer is small enough to be used again. */
  get isKept() {
    return this.bytes.length <= MAX_KEPT_BYTES;
  }

  /** @param {number} size */
  cutTo(size) {
    this.size = size;
    if (size === 0 && !this.isKept) this.bytes = Buffer.allocUnsafeSlow(FIRST_BYTES);
  }

  /**
   * @param {number} tag
   * @param {string} text
   * @param {string} name
   */
  #addText(tag, text, name) {
    const length = text.length;
    this.#reserve(length < FIRST_BYTES ? 3 * length : Buffer.byteLength(text));
    const bytes = this.bytes;
    const at = this.size + WORD_BYTES;
    if (length <= MAX_LOOPED_LENGTH) {
      let allBits = 0;
      for (let index = 0; index < length; index++) {
        const code = text.charCodeAt(index);
        allBits |= code;
        bytes[at + index] = code;
      }
      if (allBits < 0x80) return this.#endField(tag, length);
    }
    this.#endField(tag, bytes.write(check.text(text, name), at));
  }

  /** @param {number} fieldBytes */
  #reserve(fieldBytes) {
    const needed = this.size + WORD_BYTES + fieldBytes;
    if (needed <= this.bytes.length) return;
    // The engine has the exact limits. This one only saves copying what is far over them.
    if (needed > maxStagedBytes + MAX_KEPT_BYTES) {
      throw new TooLargeError(`an append of ${needed} bytes or more is over the limit of 64 MiB; use less`);
    }
    const larger = Buffer.allocUnsafeSlow(Math.max(needed, Math.min(2 * this.bytes.length, maxStagedBytes)));
    this.bytes.copy(larger, 0, 0, this.size);
    this.bytes = larger;
  }

  /**
   * @param {number} tag
   * @param {number} fieldBytes
   */
  #endField(tag, fieldBytes) {
    const { bytes, size } = this;
    const word = (fieldBytes << 3) | tag;
    bytes[size] = word;
    bytes[size + 1] = word >>> 8;
    bytes[size + 2] = word >>> 16;
    bytes[size + 3] = word >>> 24;
    this.size = size + WORD_BYTES + fieldBytes;
  }
}

module.exports = { Stage };
