import type { EndOptions, ExpiryOptions, TopicWriter, WriterOptions } from "./life.js";
import type { Abortable, AppendOptions, CallOptions, Cursor, Data, MessageOptions, Query, Timed } from "./options.js";
import type { LiveStream } from "./record-stream.js";
import type { LogRecord } from "./records.js";
import type { Reason } from "./state.js";

export interface PublishOptions extends AppendOptions {
  /** In each group, records with one key go to one member, one at a time and in order. */
  key?: string | null;
  /** The member that gets the record, in each group that has one of this name. */
  to?: string | null;
}

export type BroadcastOptions = Omit<PublishOptions, "to">;

/** The two add up. With neither, a group gets every topic. */
export type Filter = Pick<Query, "topics" | "prefix">;

/** Exactly one start. */
export type SeekOptions = Omit<Query, keyof Filter>;

export interface RedriveOptions extends Timed {
  /** Gives back only the oldest so many. */
  limit?: number | null;
}

/** The filter, the start, `ordered` and `deadLetter` belong to the group. Aborting `signal` closes the member. */
export interface JoinOptions extends Query, CallOptions {
  /** For the registry and for `to`. By default it is random. */
  name?: string | null;
  metadata?: MessageOptions["headers"];
  /** All of the group's records go to its oldest member, one at a time. */
  ordered?: boolean;
  /** How long a delivery may go unanswered: 30,000. */
  ackTimeoutMs?: number;
  /** After how many failed deliveries a record becomes a dead letter: 5, and for a handler 20; `null` for never. */
  maxDeliveries?: number | null;
  /** The topic of dead letters: `dead-letter/` and the group's name. */
  deadLetter?: string | null;
  /** How many deliveries can be unanswered: 256, and for a handler its concurrency. */
  maxInFlight?: number;
}

export interface NackOptions {
  delayMs?: number;
  /** Goes into the dead letter, if this was the last delivery. */
  reason?: string | null;
}

/** A record that a member has to answer for. No answer waits, and a late one throws a `ConflictError`. */
export class Delivery {
  private constructor();
  readonly record: LogRecord;
  /** Short for `record.data`. */
  readonly data: Buffer;
  /** Short for `record.topic`. */
  readonly topic: string;
  /** 1 for the record's first delivery in this group. */
  readonly attempt: number;
  /** Whether it has been acknowledged, nacked or released. */
  readonly settled: boolean;
  /** False once it is over, or its member may have been evicted. Ask before beginning one that you have kept waiting. */
  readonly current: boolean;
  /** Says that the record is dealt with. Saying so twice does nothing. */
  ack(): void;
  /** Has it delivered again, or after its last delivery made a dead letter. */
  nack(options?: NackOptions): void;
  /** Moves the time-out to this long from now, by default the member's `ackTimeoutMs`. */
  extend(byMs?: number | null): void;
  /** Gives it back, and does not count the attempt. */
  release(): void;
}

/** One member of a group. It stays in the group until it or its log is closed, which leaving a `for await` does. */
export class Member extends LiveStream<Delivery> {
  readonly cursor: never;
  readonly group: string;
  readonly name: string;
  /** Finishes when the answers so far are in the log. Otherwise that takes up to 50 ms. */
  flush(options?: Timed): Promise<void>;
  /** Ends its deliveries and hands its share to the others. Those in flight can still be answered. */
  drain(): void;
  /** Stores its answers and leaves the group. Deliveries without an answer go to the others. */
  close(options?: Timed): Promise<void>;
}

/** Can be used at once, or awaited until it has joined. */
export type Joining = Omit<Member, "group" | "name"> & Promise<Member>;

export interface HandlerOptions extends Omit<JoinOptions, "topics"> {
  /** By default it is named after the topics, so that all handlers of the same topics share their records. */
  group?: string | null;
  /** Aborts the joining. After that it closes the handler, as `close` does. */
  signal?: JoinOptions["signal"];
  /** How many calls can run at once: 1. */
  concurrency?: number;
  /** The wait after a first failure: 100. It doubles with each attempt. */
  retryDelayMs?: number;
  /** The longest wait: 30,000. */
  maxRetryDelayMs?: number;
  /** How long a call may run before its record is delivered again: an hour. `Infinity` is no limit. */
  maxRuntimeMs?: number;
  /** Hears of each failed call, and without a delivery of what stopped the handler. By default they are warnings. */
  onError?: (error: unknown, delivery: Delivery | null) => void;
}

/** A function that is a member of a group. Returning acknowledges a delivery, and throwing has it come again. */
export class Handler {
  private constructor();
  readonly member: Member;
  /** Finishes when it has stopped and left the group. It never rejects. */
  readonly done: Promise<void>;
  /** What stopped it, such as an ordered group's `TrimmedError`, or `null`. */
  readonly error: unknown;
  /**
   * Takes no more deliveries, lets the running calls finish, and leaves the group. Closing the log does too. A call
   * that outlasts the timeout loses its record to another member, so a call should not await this.
   */
  close(options?: Timed): Promise<void>;
  [Symbol.asyncDispose](): Promise<void>;
}

export interface MemberInfo {
  group: string;
  name: string;
  /** Tells it from other members of the same name. */
  id: string;
  /** `null` on a standalone log. */
  node: string | null;
  topics: string[];
  /** A group that gets every topic has the empty one. */
  prefixes: string[];
  metadata: Record<string, string>;
}

export interface MembersOptions {
  topic?: string | null;
  group?: string | null;
}

/** Fields that do not apply to the kind are `null`. */
export type MemberChange = { [Field in keyof MemberInfo]: MemberInfo[Field] | null } & {
  kind: "current" | "synced" | "reset" | "created" | "deleted";
  /** The member was closed (`"deleted"`), hung (`"expired"`), or lost its process or node. */
  reason: Reason | null;
  cursor: Cursor | null;
};

/** A group, as far as its members have stored their progress. */
export interface Group {
  name: string;
  /** Every record of the group before this is acknowledged or a dead letter. */
  cursor: Cursor;
  /** How many retained records are neither. */
  lag: number;
  /** How many of its records retention has removed before they were finished. */
  lost: number;
  /** It is ordered, and has stopped at records that retention removed. `seekGroup` has it go on. */
  trimmed: boolean;
  members: number;
  topics: string[];
  prefixes: string[];
  ordered: boolean;
  deadLetter: string;
}

type Picked = MemberInfo | string | null | undefined;

/** Picks the member that a record is addressed to, or leaves that to its key or the round robin. */
export type Router = (
  members: MemberInfo[],
  message: PublishOptions & { topics: string[]; data: Data },
) => Picked | Promise<Picked>;

export interface TopicHandleOptions {
  /** Called for each record that has no `to`, while there are members. */
  route?: Router;
}

/** One or more topics. Each record goes under all of them. */
export class TopicHandle {
  private constructor();
  readonly names: string[];
  publish(data: Data, options?: PublishOptions & Abortable): Promise<number>;
  broadcast(data: Data, options?: BroadcastOptions & Abortable): Promise<number>;
  /** The members that get any of the topics. */
  members(options?: CallOptions): Promise<MemberInfo[]>;
  join(group: string, options?: Omit<JoinOptions, "topics">): Joining;
  handle(handle: (delivery: Delivery) => unknown, options?: HandlerOptions): Promise<Handler>;
  /** These are the log's `writer`, `endTopic` and `expireTopic`, for a handle of one topic. */
  writer(options?: WriterOptions & Abortable): Promise<TopicWriter>;
  end(options?: EndOptions & Abortable): Promise<boolean>;
  expire(options?: ExpiryOptions & Abortable): Promise<void>;
}
