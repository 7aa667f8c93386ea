import type { Abortable, AppendOptions, CallOptions, Data, Timed, Topics } from "./options.js";

/** Exactly one of the two. */
export type RuleScope = { topic: string; prefix?: null } | { prefix: string; topic?: null };

/** With neither limit, a rule exempts its topics from a wider one. */
export type RuleOptions = RuleScope & {
  /** Drops a topic's oldest records while it has more than this. */
  maxRecords?: number | null;
  /** Drops its records that are older than this. */
  maxAgeMs?: number | null;
};

export interface Rule {
  /** One of these two is `null`. */
  topic: string | null;
  prefix: string | null;
  maxRecords: number | null;
  maxAgeMs: number | null;
}

/** Rules that count each topic by itself. The most specific holds for a topic, within the log's own limits. */
export class Retention {
  private constructor();
  /** Sets a rule, which holds at once, for earlier records too. */
  set(rule: RuleOptions & CallOptions): Promise<void>;
  setSync(rule: RuleOptions & Timed): void;
  /** All of them, by topic or prefix. */
  list(options?: CallOptions): Promise<Rule[]>;
  listSync(options?: Timed): Rule[];
  /** Gives whether there was one. What it has dropped stays dropped. */
  delete(scope: RuleScope & CallOptions): Promise<boolean>;
  deleteSync(scope: RuleScope & Timed): boolean;
}

export interface EndOptions extends Timed {
  reason?: string | null;
}

/** How a topic has ended. */
export interface End {
  /** `"aborted"` if its writer failed or died. */
  reason: string | null;
  /** The offset that the end took. All of the topic's records are before it. */
  offset: number;
}

/** The reason for each topic's end. */
export type Ends = Record<string, string | null>;

/** At most one of the three. With none, the topic does not expire. */
export interface ExpiryOptions extends Timed {
  /** So long from now. */
  afterMs?: number | null;
  /** At this time, or at once if it has passed. A number is milliseconds since 1970. */
  at?: Date | number | null;
  /** Once it has had no record for so long, counted from now at the earliest. */
  idleMs?: number | null;
}

/** Ends a topic as part of a batch. If it has ended, that fails with an `EndedError`, unless all else is one duplicate. */
export class EndTopic {
  constructor(name: string, options?: EndTopic["options"]);
  name: string;
  options: Omit<EndOptions, keyof Timed>;
}

/** Has a topic deleted later, as part of a batch. It needs one of the options. */
export class ExpireTopic {
  constructor(name: string, options: ExpireTopic["options"]);
  name: string;
  options: Omit<ExpiryOptions, keyof Timed>;
}

export interface WriterOptions extends Timed {
  /** Deletes the topic this long after the writer has gone, however that happens. */
  expireAfterMs?: number | null;
}

export type WriterAppendOptions = Omit<AppendOptions, "end">;

/**
 * A topic's only writer. Unless `end` comes first, the topic ends as `"aborted"` when the writer is disposed of or
 * collected as garbage, when its log is closed, or when its process dies.
 */
export class TopicWriter {
  private constructor();
  readonly topic: string;
  /** Gives the record's offset, or an `EndedError` once anybody has ended or deleted the topic. */
  append(data: Data, options?: WriterAppendOptions & Abortable): Promise<number>;
  appendSync(data: Data, options?: WriterAppendOptions): number;
  /** Ends the topic after the appends so far, and sets its expiry. Gives `false` if it had ended already. */
  end(reason?: string | null, options?: CallOptions): Promise<boolean>;
  endSync(reason?: string | null, options?: Timed): boolean;
  /** `end("aborted")`, except that on a closed log it gives `false`. */
  abort(options?: CallOptions): Promise<boolean>;
  abortSync(options?: Timed): boolean;
  /** These abort, so call `end` as the block's last step. */
  [Symbol.asyncDispose](): Promise<void>;
  [Symbol.dispose](): void;
}

/** These add up. At least one name is needed, and no prefix may be empty. */
export interface EraseOptions extends Timed {
  topics?: Topics | null;
  /** Of topics. */
  prefix?: Topics | null;
  /** Of keys of the state. */
  keyPrefix?: Topics | null;
}
