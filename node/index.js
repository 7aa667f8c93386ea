require("./lib/bundle-check.js");

const { Delete, EndTopic, ExpireTopic, Put, Schedule, Unschedule } = require("./lib/changes.js");
const { Delivery } = require("./lib/delivery.js");
const { closedError, isFailure, toError, unwrap, ...errors } = require("./lib/errors.js");
const { Handler } = require("./lib/handler.js");
const { Log } = require("./lib/log.js");
const { Member } = require("./lib/member.js");
const { Message } = require("./lib/message.js");
const { version } = require("./lib/native.js");
const {
  open,
  openSync,
  repair,
  repairSync,
  resetClock,
  resetClockSync,
  restore,
  restoreSync,
} = require("./lib/open.js");
const { Projection } = require("./lib/projection.js");
const { Reader, Subscription, Watch } = require("./lib/readers.js");
const { LogRecord } = require("./lib/record.js");
const { Retention } = require("./lib/retention.js");
const { Snapshots } = require("./lib/snapshots.js");
const { State } = require("./lib/state.js");
const { SyncReader } = require("./lib/sync-reader.js");
const { token } = require("./lib/token.js");
const { TopicHandle } = require("./lib/topic-handle.js");
const { TopicWriter } = require("./lib/topic-writer.js");

module.exports = {
  ...errors,
  Error: errors.HublogError,
  Delete,
  Delivery,
  EndTopic,
  ExpireTopic,
  Handler,
  Log,
  LogRecord,
  Member,
  Message,
  Projection,
  Put,
  Reader,
  Retention,
  Schedule,
  Snapshots,
  State,
  Subscription,
  SyncReader,
  TopicHandle,
  TopicWriter,
  Unschedule,
  Watch,
  open,
  openSync,
  repair,
  repairSync,
  resetClock,
  resetClockSync,
  restore,
  restoreSync,
  token,
  version,
};
