import type { Progress } from "./reports.js";

/** A position between two records, as text that is safe in URLs and sorts in log order. */
export type Cursor = string;
/** One name, or several. */
export type Topics = string | readonly string[] | ReadonlySet<string>;
/** A string is stored as UTF-8. Bytes are copied at the call. */
export type Data = string | ArrayBufferView | ArrayBufferLike;
/** `"sync"` survives a power cut, and `"buffered"` the death of the process. */
export type Durability = "sync" | "buffered";

export interface Abortable {
  /** Rejects the call with an `AbortError`. A write that has begun may still happen. */
  signal?: AbortSignal;
}

export interface Timed {
  /** How long to wait. The default is the log's for a call on it, and no limit for a subscription's next record. */
  timeoutMs?: number;
}

export interface CallOptions extends Timed, Abortable {}

export interface Watched extends Abortable {
  /** Called after each segment. */
  onProgress?: (progress: Progress) => void;
}

/** The first nine are stored with the log and hold for every process. One that is left out keeps its stored value. */
export interface OpenOptions {
  /** A new log has `"sync"`. */
  durability?: Durability;
  /** How long a buffered append may wait for its sync to begin. A new log has 200. */
  syncIntervalMs?: number;
  /** 4 KiB to 1 GiB. A new log has 64 MiB. */
  segmentBytes?: number;
  /** Drops records older than this. `null` clears the limit. */
  maxAgeMs?: number | null;
  /** Drops the oldest records while the directory is larger than this. `null` clears the limit. */
  maxBytes?: number | null;
  /** Drops the oldest records while there are more than this. `null` clears the limit. */
  maxRecords?: number | null;
  /** Compresses sealed segments once they are this old. `null` never does. A new log has an hour. */
  compressAfterMs?: number | null;
  /** Copies packed segments to object storage, at a URL such as `s3://bucket/prefix`. `null` brings them back. */
  archive?: string | null;
  /** With an archive, the oldest history leaves this disk while the directory is larger. `null` keeps it all. */
  localBytes?: number | null;
  readOnly?: boolean;
  /** Whether a missing log is created, which is the default. */
  create?: boolean;
  /** A node's file from `hublog cluster init`. On an empty directory, opening waits until the node has joined. */
  cluster?: string | URL | null;
  /** For a worker beside `hublog serve`: waits for that node, and never creates a log. */
  replica?: boolean;
  /** The default for calls that wait for another process, a sync or the cluster: 30,000. */
  timeoutMs?: number;
  /** How this handle writes to a standalone log. The default picks the fastest for each append. */
  writePath?: "auto" | "mapped" | "write" | "uring";
}

export interface RepairOptions {
  /** Only reports what a repair would do. */
  dryRun?: boolean;
}

export interface RestoreOptions {
  /** Leaves the history in the archive, which becomes the new log's. The log that wrote it can add nothing more. */
  takeOver?: boolean;
}

export interface MessageOptions {
  /** The producer's name for the record, by which it can be found and resumed after. */
  id?: string | null;
  headers?: Readonly<Record<string, string>> | ReadonlyMap<string, string> | null;
  /**
   * If a retained record has this `id` and these topics, writes nothing and gives that record's offset. The id under
   * other topics is a `ConflictError`. `"topic"` compares ids within the first topic alone.
   */
  unique?: boolean | "topic";
}

/** For a message in a batch, which can be routed as by `publish` or `broadcast`. */
export interface BatchedOptions extends MessageOptions {
  key?: string | null;
  to?: string | null;
  broadcast?: boolean;
}

export interface AppendOptions extends MessageOptions, Timed {
  /** A `ConflictError` unless the first topic's latest record has this offset. `null` expects that it has none. */
  expectLast?: number | null;
  /** Ends the first topic with this record, both or neither. The end takes the next offset. */
  end?: boolean;
}

/** Topics and prefixes add up. With neither, everything matches. Give at most one of the five starts. */
export interface Query {
  topics?: Topics | null;
  prefix?: Topics | null;
  /** Starts at a cursor. */
  after?: Cursor | null;
  /** Starts after the earliest retained record with this id. */
  afterId?: string | null;
  /** Starts at an offset, or at either end. */
  start?: number | "earliest" | "end" | null;
  /** Starts at the first record at or after this time. A number is milliseconds since 1970. */
  since?: Date | number | null;
  /** Starts at the first of the last so many records that match. */
  last?: number | null;
}

export interface Skipping {
  /** Goes on with what is retained, where there would otherwise be a `TrimmedError`. */
  skipTrimmed?: boolean;
}

/** `timeoutMs` is for a replica that has not reached the start yet. */
export interface ReadOptions extends Query, Skipping, Timed {
  limit?: number | null;
  /** Reads from newer records to older ones, by default from the end. */
  reverse?: boolean;
  /** Ends at a cursor. */
  until?: Cursor | null;
}

/** `timeoutMs` is for a replica that has not reached the start yet. */
export interface SubscribeOptions extends Query, Skipping, Timed {
  /** Fails on a node that has been out of touch with its cluster for this long. A standalone log never is. */
  maxStaleMs?: number | null;
  /** Closes the subscription, and rejects its waits with an `AbortError`. */
  signal?: AbortSignal;
}

export interface PageOptions extends Query, Skipping, Timed {
  /** The default is 100. */
  size?: number;
  /** Ends at a cursor. */
  until?: Cursor | null;
}

export interface BatchOptions extends CallOptions {
  /** The most records to return. The default is 1,000. */
  size?: number;
}
