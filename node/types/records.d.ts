import type { Ends, EndTopic, ExpireTopic } from "./life.js";
import type { BatchedOptions, Cursor, Data, MessageOptions, Topics } from "./options.js";
import type { LiveStream, RecordStream } from "./record-stream.js";
import type { Schedule, Unschedule } from "./schedule.js";
import type { Delete, Put } from "./state.js";

/** A record to append as part of a batch. A plain object with the same fields does as well. */
export class Message {
  constructor(topics: Topics, data: Data, options?: BatchedOptions);
  topics: Topics;
  data: Data;
  id?: MessageOptions["id"];
  headers?: MessageOptions["headers"];
  unique?: MessageOptions["unique"];
  key?: string | null;
  to?: string | null;
  broadcast?: boolean;
}

/** An offset for each message of a batch. A duplicate has that of the record that it repeats. */
export type Appended = number[] & {
  /** The places in the batch, from 0, of the `unique` messages that were left out. */
  readonly duplicates: number[];
};

export type MessageLike =
  | Put
  | Delete
  | Schedule
  | Unschedule
  | EndTopic
  | ExpireTopic
  | readonly [topics: Topics, data: Data]
  | (({ topics: Topics } | { topic: string }) & { data: Data } & BatchedOptions);

/** A record that was read. Its fields are decoded as they are used, so copy it with `toJSON()`, not with `...`. */
export class LogRecord {
  private constructor();
  readonly offset: number;
  /** The position just after this record. */
  readonly cursor: Cursor;
  /** When it was appended. Timestamps never decrease along the log. */
  readonly timestamp: Date;
  /** The same, in microseconds since 1970. */
  readonly timestampMicros: number;
  /** The first topic. */
  readonly topic: string;
  readonly topics: string[];
  readonly id: string | null;
  readonly headers: Record<string, string>;
  /** How groups route it. */
  readonly key: string | null;
  readonly to: string | null;
  readonly broadcast: boolean;
  /** A copy of the stored bytes, which stays valid after the log is closed. */
  readonly data: Buffer;
  toJSON(): Pick<LogRecord, "offset" | "cursor" | "timestamp" | "topics" | "id" | "headers" | "data"> &
    Partial<Pick<LogRecord, "key" | "to" | "broadcast">>;
}

export interface Page {
  /** Oldest first. */
  records: LogRecord[];
  /** Where the next page begins. */
  next: Cursor;
  /** It is full and on disk, so the same cursor will never give other records. */
  complete: boolean;
  /** Changes when the records or `complete` do. It comes without HTTP's quotes. */
  etag: string;
}

/** Can be used at once, or awaited to learn of a bad start first. Until it has opened, its cursor is `null`. */
export type Opening<T> = Omit<T, "cursor"> & { readonly cursor: Cursor | null } & Promise<T>;

/** The records that matched when `read` was called, or the items of a listing. */
export class Reader<T = LogRecord> extends RecordStream<T> {
  readonly cursor: Cursor;
  /** All that remain. */
  toArray(): Promise<T[]>;
}

/** Replays what matches, and then waits for more. It is a position in the log, not a queue. */
export class Subscription extends LiveStream<LogRecord> {
  readonly cursor: Cursor;
  /** Whether every matching record that is in the log now has been handed over. */
  readonly caughtUp: boolean;
  /**
   * `null` until it has finished. One with only named topics does that after its last record, once they have all ended.
   * A `for await` then ends, and `next` and `nextBatch` reject with an `EndedError`.
   */
  readonly ended: Ends | null;
}

/** The records that matched when `readSync` was called, or the items of a listing. */
export class SyncReader<T = LogRecord> implements Iterable<T> {
  private constructor();
  /** Where to resume: past what has been handed over, and past records that the filter skipped. */
  readonly cursor: Cursor;
  /** The next record, or `null` at the end. */
  next(): T | null;
  /** All that remain. */
  toArray(): T[];
  [Symbol.iterator](): IterableIterator<T>;
}
