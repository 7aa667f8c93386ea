// The Node worker that workers.py describes.

import { createInterface } from "node:readline";
import { open, openSync } from "hublog";

const [directory, role, manner, argument] = process.argv.slice(2);
const topic = `from/${argument}`;

/** @param {string[]} lines */
function say(...lines) {
  process.stdout.write(lines.map((line) => `${line}\n`).join(""));
}

/** @param {import("hublog").LogRecord} record */
function sighting({ offset, cursor, topic, id, data }) {
  return `saw ${offset} ${cursor} ${topic} ${id} ${data}`;
}

async function follow() {
  const start = argument === "earliest" ? { start: argument } : { after: argument };
  if (manner === "single") {
    for await (const record of log.subscribe({ skipTrimmed: true, ...start })) say(sighting(record));
  } else {
    const subscription = await log.subscribe({ prefix: "from/", ...start });
    for (;;) say(...(await subscription.nextBatch()).map(sighting));
  }
}

/**
 * @param {number} number
 * @param {number} records
 * @param {string} data
 */
async function append(number, records, data) {
  const batch = Array.from({ length: records }, (_, index) => ({ topic, data, id: `${number}.${index}` }));
  const options = { id: batch[0].id };
  let offset;
  if (manner === "single") offset = records > 1 ? log.appendBatchSync(batch)[0] : log.appendSync(topic, data, options);
  else offset = records > 1 ? (await log.appendBatch(batch))[0] : await log.append(topic, data, options);
  say(`ack ${number} ${offset}`);
}

async function write() {
  for await (const order of createInterface({ input: process.stdin })) {
    const [first, appends, records, padding] = order.split(" ").map(Number);
    const data = `é${"x".repeat(padding)}`;
    await Promise.all(Array.from({ length: appends }, (_, index) => append(first + index, records, data)));
    say(`done ${log.metrics().takeovers}`);
  }
}

say("opening");
const log = manner === "single" ? openSync(directory) : await open(directory);
say("open");
await (role === "follow" ? follow() : write());
await log.close();
