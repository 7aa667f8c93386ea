import type { Abortable, CallOptions, Cursor, Data, MessageOptions, Timed } from "./options.js";
import type { LiveStream } from "./record-stream.js";
import type { Opening, Reader, SyncReader } from "./records.js";

export interface DeleteOptions {
  /** A `ConflictError` unless the key was last put at this offset. `null` expects it to be absent. */
  expect?: number | null;
}

export interface PutOptions extends DeleteOptions {
  /** Deletes the key this long after the put, unless it has been put again. */
  ttlMs?: number | null;
  /** Deletes the key when this handle is closed or its process dies, unless it has been put again. */
  ephemeral?: boolean;
}

/** Sets a key as part of a batch. */
export class Put {
  constructor(key: string, value: Data, options?: PutOptions);
  key: string;
  value: Data;
  options: PutOptions;
}

/** Deletes a key as part of a batch. */
export class Delete {
  constructor(key: string, options?: DeleteOptions);
  key: string;
  options: DeleteOptions;
}

export interface Entry {
  key: string;
  value: Buffer;
  /** The offset of the put, to `expect`. */
  offset: number;
}

export interface ListOptions {
  prefix?: string | null;
}

/** `timeoutMs` is for a replica that has not reached `after` yet. */
export interface WatchOptions extends ListOptions, CallOptions {
  /** Gives only the changes since this cursor. */
  after?: Cursor | null;
  /** As for a subscription. It has no effect on a standalone log. */
  maxStaleMs?: number | null;
}

/** Why something was deleted: on request, by time or retention, or with its handle. */
export type Reason = "deleted" | "expired" | "disconnected";

/** Fields that do not apply to the kind are `null`. */
export interface StateChange {
  kind: "current" | "synced" | "reset" | "put" | "deleted";
  key: string | null;
  value: Buffer | null;
  offset: number | null;
  reason: Reason | null;
  /** Where to resume once this is dealt with. `null` until `"synced"`. */
  cursor: Cursor | null;
}

export interface TopicOptions extends Timed {
  metadata?: MessageOptions["headers"];
}

export interface Topic {
  name: string;
  metadata: Record<string, string>;
  createdAt: Date;
  /** Of its oldest and latest retained records. */
  firstOffset: number | null;
  lastOffset: number | null;
  ended: boolean;
  endReason: string | null;
  /** When it is deleted. For one that has to be idle, if it gets no more records. */
  expiresAt: Date | null;
}

/** Fields that do not apply to the kind are `null`. */
export interface TopicChange {
  kind: "current" | "synced" | "reset" | "created" | "updated" | "ended" | "deleted";
  name: string | null;
  metadata: Record<string, string> | null;
  reason: Reason | null;
  /** Whether the topic has ended, and why. */
  ended: boolean | null;
  endReason: string | null;
  expiresAt: Date | null;
  /** A subscription from here begins with the record that created the topic. */
  before: Cursor | null;
  /** Where to resume once this is dealt with. `null` until `"synced"`. */
  cursor: Cursor | null;
}

/** The current items, then `"synced"`, then each change. After `"reset"`, forget everything: the items come again. */
export class Watch<T> extends LiveStream<T> {
  /** Where to resume after what has been handed over. `null` until `"synced"`. */
  readonly cursor: Cursor | null;
}

/** Keys and values in the log's own order, which retention never drops. */
export class State {
  private constructor();
  /** Sets a key, and gives the put's offset. Puts share syncs with appends, and keep their order among them. */
  put(key: string, value: Data, options?: PutOptions & CallOptions): Promise<number>;
  putSync(key: string, value: Data, options?: PutOptions & Timed): number;
  get(key: string, options?: CallOptions): Promise<Entry | null>;
  getSync(key: string, options?: Timed): Entry | null;
  /** Deletes a key and gives what it was. Of callers that race for one put, exactly one gets it. */
  pop(key: string, options?: CallOptions): Promise<Entry | null>;
  popSync(key: string, options?: Timed): Entry | null;
  /** Gives the delete's offset, or `null` if the key was absent. */
  delete(key: string, options?: DeleteOptions & CallOptions): Promise<number | null>;
  deleteSync(key: string, options?: DeleteOptions & Timed): number | null;
  /** The keys under a prefix, sorted and streamed, all as of the reader's `cursor`. */
  items(prefix?: string | (ListOptions & Abortable) | null, options?: ListOptions & Abortable): Opening<Reader<Entry>>;
  itemsSync(prefix?: string | ListOptions | null, options?: ListOptions): SyncReader<Entry>;
  watch(prefix?: string | WatchOptions | null, options?: WatchOptions): Opening<Watch<StateChange>>;
}
