import type { ClusterStatus } from "./cluster.js";
import type {
  BroadcastOptions,
  Delivery,
  Filter,
  Group,
  Handler,
  HandlerOptions,
  Joining,
  JoinOptions,
  MemberChange,
  MemberInfo,
  MembersOptions,
  PublishOptions,
  RedriveOptions,
  SeekOptions,
  TopicHandle,
  TopicHandleOptions,
} from "./groups.js";
import type { End, EndOptions, EraseOptions, ExpiryOptions, Retention, TopicWriter, WriterOptions } from "./life.js";
import type {
  Abortable,
  AppendOptions,
  CallOptions,
  Cursor,
  Data,
  OpenOptions,
  PageOptions,
  ReadOptions,
  RepairOptions,
  RestoreOptions,
  SubscribeOptions,
  Timed,
  Topics,
  Watched,
} from "./options.js";
import type { Appended, LogRecord, MessageLike, Opening, Page, Reader, Subscription, SyncReader } from "./records.js";
import type {
  BackupReport,
  ClockReport,
  Info,
  Metrics,
  PackReport,
  RepairReport,
  RestoreReport,
  VerifyReport,
} from "./reports.js";
import type { Scheduled, ScheduleOptions } from "./schedule.js";
import type { Snapshots } from "./snapshots.js";
import type { ListOptions, State, Topic, TopicChange, TopicOptions, Watch, WatchOptions } from "./state.js";

/** The version of hublog. */
export const version: string;

/** Opens the log in a directory, and creates it if it is missing. Any number of processes and threads may. */
export function open(path: string | URL, options?: OpenOptions & Abortable): Promise<Log>;
export function openSync(path: string | URL, options?: OpenOptions): Log;

/** Makes a damaged log usable again, keeping every record that still verifies. Nobody may have it open. */
export function repair(path: string | URL, options?: RepairOptions & Watched): Promise<RepairReport>;
export function repairSync(path: string | URL, options?: RepairOptions): RepairReport;

/** Makes a log in a new or empty directory from an archive alone. If it is cut short, the same call goes on. */
export function restore(
  archive: string,
  path: string | URL,
  options?: RestoreOptions & Watched,
): Promise<RestoreReport>;
export function restoreSync(archive: string, path: string | URL, options?: RestoreOptions): RestoreReport;

/**
 * Has a log believe this process's clock at once, and deletes what has expired by it. Records that are stamped in its
 * future get the present time; for that alone, nobody may have the log open.
 */
export function resetClock(path: string | URL, options?: Abortable): Promise<ClockReport>;
export function resetClockSync(path: string | URL): ClockReport;

/** An open log. Each method that ends in `Sync` does the same as its twin, and blocks the thread meanwhile. */
export class Log {
  private constructor();

  /** The directory, as an absolute path. */
  readonly path: string;
  /** The offset of the oldest retained record; `nextOffset` if there is none. */
  readonly firstOffset: number;
  /** The offset just past everything that readers can see. */
  readonly nextOffset: number;
  /** How long its calls wait by default. */
  readonly timeoutMs: number;
  readonly closed: boolean;
  readonly state: State;
  readonly snapshots: Snapshots;
  readonly retention: Retention;

  /** Appends a record, and gives its offset. Appends in flight share a sync and keep the order of their calls. */
  append(topics: Topics, data: Data, options?: AppendOptions & Abortable): Promise<number>;
  appendSync(topics: Topics, data: Data, options?: AppendOptions): number;
  /** Appends all of the records or none, and gives their offsets. */
  appendBatch(messages: Iterable<MessageLike>, options?: CallOptions): Promise<Appended>;
  appendBatchSync(messages: Iterable<MessageLike>, options?: Timed): Appended;
  /** Finishes when everything appended so far is on the disk. */
  flush(options?: CallOptions): Promise<void>;
  flushSync(options?: Timed): void;

  /** Reads what matches, by default from the oldest record, up to the present end. */
  read(options?: ReadOptions & Abortable): Opening<Reader>;
  readSync(options?: ReadOptions): SyncReader;
  /** Replays what matches and then waits for more. Without a start it begins at the present end. */
  subscribe(options?: SubscribeOptions): Opening<Subscription>;
  /** The next `size` records that match, for a feed that can be cached. */
  page(options?: PageOptions & Abortable): Promise<Page>;
  pageSync(options?: PageOptions): Page;

  /** The retained record with this offset. */
  get(offset: number, options?: CallOptions): Promise<LogRecord | null>;
  getSync(offset: number, options?: Timed): LogRecord | null;
  /** The earliest retained record with this id. */
  find(id: string, options?: CallOptions): Promise<LogRecord | null>;
  findSync(id: string, options?: Timed): LogRecord | null;
  /** The latest retained record under this topic. */
  latest(topic: string, options?: CallOptions): Promise<LogRecord | null>;
  latestSync(topic: string, options?: Timed): LogRecord | null;

  /** Appends a record that one member of each group gets: the one named, or the one with its key, or each in turn. */
  publish(topics: Topics, data: Data, options?: PublishOptions & Abortable): Promise<number>;
  publishSync(topics: Topics, data: Data, options?: PublishOptions): number;
  /** Appends a record that every member of every group gets, if it has joined by then. */
  broadcast(topics: Topics, data: Data, options?: BroadcastOptions & Abortable): Promise<number>;
  broadcastSync(topics: Topics, data: Data, options?: BroadcastOptions): number;
  /** Joins a group, and creates it if it is missing: at a start, or else at the present end. */
  join(group: string, options?: JoinOptions): Joining;
  /** Makes a function a member of a group, and finishes when it has joined. `topics` can be `null` with a `prefix`. */
  handle(topics: Topics | null, handle: (delivery: Delivery) => unknown, options?: HandlerOptions): Promise<Handler>;
  /** One or more topics to publish to, broadcast on or handle. */
  topic(...args: string[] | [...topics: string[], options: TopicHandleOptions]): TopicHandle;
  /** The members that get a topic, or are in a group, or both; with neither, all. */
  members(options?: MembersOptions & CallOptions): Promise<MemberInfo[]>;
  membersSync(options?: MembersOptions & Timed): MemberInfo[];
  /** The members of all groups, and then each one that joins or goes. */
  watchMembers(options?: Omit<WatchOptions, "prefix">): Opening<Watch<MemberChange>>;
  /** The groups, sorted by name, with their lag. */
  groups(options?: CallOptions): Promise<Group[]>;
  groupsSync(options?: Timed): Group[];
  group(name: string, options?: CallOptions): Promise<Group | null>;
  groupSync(name: string, options?: Timed): Group | null;
  /** Moves a group. Its members stay, and their deliveries in flight are over. */
  seekGroup(name: string, options: SeekOptions & CallOptions): Promise<void>;
  seekGroupSync(name: string, options: SeekOptions & Timed): void;
  /** Replaces a group's filter. It keeps its position and its members. */
  updateGroup(name: string, options: Filter & CallOptions): Promise<void>;
  updateGroupSync(name: string, options: Filter & Timed): void;
  /** Gives a group's dead letters back to that group alone, each at most once, and says how many. */
  redrive(group: string, options?: RedriveOptions & Abortable): Promise<number>;
  redriveSync(group: string, options?: RedriveOptions): number;
  /** Deletes a group with its position, closes its members, and says whether it existed. */
  deleteGroup(name: string, options?: CallOptions): Promise<boolean>;
  deleteGroupSync(name: string, options?: Timed): boolean;

  /** Has a record appended later, exactly once, and gives its name. Calls in flight share a sync, as appends do. */
  schedule(topics: Topics, data: Data, options: ScheduleOptions & Abortable): Promise<string>;
  scheduleSync(topics: Topics, data: Data, options: ScheduleOptions): string;
  /** Cancels a scheduled message. Gives `false` if the name is unknown, or its message has been appended. */
  unschedule(name: string, options?: CallOptions): Promise<boolean>;
  unscheduleSync(name: string, options?: Timed): boolean;
  /** The waiting messages whose names have a prefix, sorted by name and streamed, all as of the reader's `cursor`. */
  scheduled(
    prefix?: string | (ListOptions & Abortable) | null,
    options?: ListOptions & Abortable,
  ): Opening<Reader<Scheduled>>;
  scheduledSync(prefix?: string | ListOptions | null, options?: ListOptions): SyncReader<Scheduled>;

  /** The cursor just after the record with this offset; by default the present end. It awaits no replica. */
  cursor(offset?: number | null): Cursor;
  /** Finishes when this node can read up to the cursor. A standalone log either can or has diverged from it. */
  waitFor(cursor: Cursor, options?: CallOptions): Promise<void>;
  waitForSync(cursor: Cursor, options?: Timed): void;
  /** Finishes when this node has all that was acknowledged before the call, which a standalone log always has. */
  catchUp(options?: CallOptions): Promise<void>;
  catchUpSync(options?: Timed): void;

  /** The topics under a prefix, sorted and streamed, all as of the reader's `cursor`. */
  topics(prefix?: string | (ListOptions & Abortable) | null, options?: ListOptions & Abortable): Opening<Reader<Topic>>;
  topicsSync(prefix?: string | ListOptions | null, options?: ListOptions): SyncReader<Topic>;
  /** The topics under a prefix, and then each one that is created, updated, ended or deleted. */
  watchTopics(prefix?: string | WatchOptions | null, options?: WatchOptions): Opening<Watch<TopicChange>>;
  /** Declares a topic, so that it exists without records, or replaces its metadata. Gives whether it is new. */
  createTopic(name: string, options?: TopicOptions & Abortable): Promise<boolean>;
  createTopicSync(name: string, options?: TopicOptions): boolean;
  /** Deletes a topic with its end, its expiry and the records that have no other topic. Gives whether it existed. */
  deleteTopic(name: string, options?: CallOptions): Promise<boolean>;
  deleteTopicSync(name: string, options?: Timed): boolean;
  /** Ends a topic, also one that has a writer. Gives `false` if it had ended already, and then that reason stays. */
  endTopic(name: string, options?: EndOptions & Abortable): Promise<boolean>;
  endTopicSync(name: string, options?: EndOptions): boolean;
  /** How a topic has ended, if it has. */
  topicEnd(name: string, options?: CallOptions): Promise<End | null>;
  topicEndSync(name: string, options?: Timed): End | null;
  /** Has a topic deleted later, whether or not it exists yet. Without a time, this cancels that. */
  expireTopic(name: string, options?: (ExpiryOptions & Abortable) | null): Promise<void>;
  expireTopicSync(name: string, options?: ExpiryOptions | null): void;
  /** Becomes a topic's only writer. A `ConflictError` if there is one, and an `EndedError` if the topic has ended. */
  writer(topic: string, options?: WriterOptions & Abortable): Promise<TopicWriter>;
  writerSync(topic: string, options?: WriterOptions): TopicWriter;
  /** Gives what `write` does. The topic then ends with no reason, or as `"aborted"` if `write` throws. */
  withWriter<T>(
    topic: string,
    write: (writer: TopicWriter) => T | PromiseLike<T>,
    options?: WriterOptions & Abortable,
  ): Promise<T>;
  withWriterSync<T>(topic: string, write: (writer: TopicWriter) => T, options?: WriterOptions): T;

  /** Drops every record before this offset. */
  trim(offset: number, options?: CallOptions): Promise<void>;
  trimSync(offset: number, options?: Timed): void;
  /** Applies the log's limits now, not at the next tenth of a second. */
  applyRetention(options?: CallOptions): Promise<void>;
  applyRetentionSync(options?: Timed): void;
  /** Removes records, whole, and keys with their history. It finishes when their bytes have left this node's files. */
  erase(options: EraseOptions & Abortable): Promise<PackReport>;
  eraseSync(options: EraseOptions): PackReport;
  /** Seals the newest segment, and packs them all now. */
  compact(options?: CallOptions): Promise<PackReport>;
  compactSync(options?: Timed): PackReport;
  /** Finishes when every sealed segment has its index file. Reads are right without this; it is for bulk loads. */
  waitIndexed(options?: CallOptions): Promise<void>;
  waitIndexedSync(options?: Timed): void;

  /** The log's extent, size and settings. */
  info(options?: CallOptions): Promise<Info>;
  infoSync(options?: Timed): Info;
  /** How this node and its cluster are, or `null` on a standalone log. */
  clusterStatus(options?: CallOptions): Promise<ClusterStatus | null>;
  clusterStatusSync(options?: Timed): ClusterStatus | null;
  /** This handle's counters. */
  metrics(): Metrics;
  /** Checks every checksum. Others can go on appending. */
  verify(options?: Timed & Watched): Promise<VerifyReport>;
  verifySync(options?: Timed): VerifyReport;
  /** Copies the log into a new or empty directory. Others can go on appending. */
  backup(destination: string | URL, options?: Timed & Watched): Promise<BackupReport>;
  backupSync(destination: string | URL, options?: Timed): BackupReport;

  /** Undoes `unref`. */
  ref(): this;
  /** Lets the process exit while any of this log's subscriptions wait. Calls in flight still finish first. */
  unref(): this;
  hasRef(): boolean;

  /** Finishes the appends in flight, syncs, and ends every reader and subscription. Closing twice does nothing. */
  close(options?: Timed): Promise<void>;
  closeSync(options?: Timed): void;
  [Symbol.asyncDispose](): Promise<void>;
  [Symbol.dispose](): void;
}
