// The calls that take a path, not a log.

/** @import * as api from "../index.js" */

const { abortable, throwIfAborted } = require("./abort.js");
const check = require("./checks.js");
const { Connection } = require("./connection.js");
const { Log } = require("./log.js");
const { ABORTABLE, OPEN, REPAIR, RESTORE, WATCHED, parse } = require("./options.js");

/** @type {typeof api.open} */
async function open(path, givenOptions) {
  const text = check.path(path, "path");
  const { signal, ...options } = parse(givenOptions, { ...OPEN, ...ABORTABLE });
  throwIfAborted(signal);
  const connection = new Connection();
  const opening = connection.call("open", { text, options }).then(() => new Log(connection));
  try {
    return await abortable(opening, signal);
  } catch (error) {
    // An aborted open may yet succeed, and then nobody has the log.
    opening.then((log) => log.close()).catch(() => {});
    throw error;
  }
}

/** @type {typeof api.openSync} */
function openSync(path, options) {
  const args = { text: check.path(path, "path"), options: parse(options, OPEN) };
  const connection = new Connection();
  connection.callSync("open", args);
  return new Log(connection);
}

/** @type {typeof api.repair} */
async function repair(path, options) {
  const text = check.path(path, "path");
  const { dryRun, onProgress, signal } = parse(options, { ...REPAIR, ...WATCHED });
  throwIfAborted(signal);
  return await abortable(new Connection().call("repair", { text, flag: dryRun }, onProgress), signal);
}

/** @type {typeof api.repairSync} */
function repairSync(path, options) {
  return new Connection().callSync("repair", { text: check.path(path, "path"), flag: parse(options, REPAIR).dryRun });
}

/** @type {typeof api.restore} */
async function restore(archive, path, options) {
  const places = { archive: check.text(archive, "archive"), text: check.path(path, "path") };
  const { takeOver, onProgress, signal } = parse(options, { ...RESTORE, ...WATCHED });
  throwIfAborted(signal);
  const report = await abortable(new Connection().call("restore", { ...places, flag: takeOver }, onProgress), signal);
  return { ...report, time: new Date(report.time) };
}

/** @type {typeof api.restoreSync} */
function restoreSync(archive, path, options) {
  const places = { archive: check.text(archive, "archive"), text: check.path(path, "path") };
  const report = new Connection().callSync("restore", { ...places, flag: parse(options, RESTORE).takeOver });
  return { ...report, time: new Date(report.time) };
}

/** @type {typeof api.resetClock} */
async function resetClock(path, options) {
  const text = check.path(path, "path");
  const { signal } = parse(options, ABORTABLE);
  throwIfAborted(signal);
  return await abortable(new Connection().call("resetClock", { text }), signal);
}

/** @type {typeof api.resetClockSync} */
function resetClockSync(path) {
  return new Connection().callSync("resetClock", { text: check.path(path, "path") });
}

module.exports = { open, openSync, repair, repairSync, resetClock, resetClockSync, restore, restoreSync };
