// The native half, as ../src defines it.

import type { HttpAddon } from "../http/addon.js";

export interface Failure {
  failure: string;
  message: string;
  cursor: string | null;
  topics: string[] | null;
  path: string | null;
  errno: number | null;
}

export type Answer<T> = T | Failure;

export interface AppendTerms {
  each?: boolean;
  end?: boolean;
  expectLast?: number;
  timeoutMs?: number;
  /** The addon takes this as an argument of its own. */
  writer?: Writer;
}

export type Writer = object;

export interface Arguments {
  text?: string;
  number?: number;
  flag?: boolean;
  archive?: string;
  data?: Buffer;
  cursor?: string;
  metadata?: string[];
  query?: object;
  options?: object;
  member?: object;
  life?: object;
  topic?: string;
  group?: string;
  timeoutMs?: number;
}

export interface ItemBatch {
  start: string | null;
  items: ({ cursor?: string | null } & {
    [Field in "metadata" | "headers" | "createdAt" | "expiresAt" | "at"]?: unknown;
  })[];
  isLast: boolean;
}

export type Fetched = Buffer | ItemBatch;

export interface Prefetcher {
  fetchSync(): Answer<Fetched | null>;
  cursor(): Answer<string | null>;
  caughtUp(): Answer<boolean>;
  ended(): Answer<[string, string | null][] | null>;
  close(): Answer<null>;
}

export interface Member {
  isClosed(): Answer<boolean>;
  drain(): Answer<null>;
  takeAhead(): Answer<null>;
  closeSync(): Answer<null>;
}

export interface Joined {
  group: string;
  name: string;
  native: Member;
}

export interface Reply {
  isSettled(): boolean;
  isCurrent(): Answer<boolean>;
  ack(): Answer<null>;
  nack(delayMs: number, reason?: string): Answer<null>;
  extend(byMs?: number): Answer<null>;
  release(): Answer<null>;
}

export interface ProjectionPolicy {
  nextStep(): ["read", number] | ["check", string, string] | ["save", string] | ["done"];
  applied(records: number, cursor: string): Answer<null>;
  finished(cursor: string): Answer<null>;
  checked(hasRecords: boolean): void;
  saved(): void;
  postpone(code: string): boolean;
  catchUpTo(target: string): Answer<null>;
  stop(): void;
}

export interface HandlerPolicy {
  readonly group: string;
  readonly concurrency: number;
  readonly maxDeliveries: number;
  begin(reply: Reply): Answer<boolean>;
  answer(reply: Reply, failure?: string): Answer<null>;
  leaveTimeoutMs(leftMs: number): number;
}

export interface Handle {
  append(token: number, staged: Uint8Array, terms?: AppendTerms, writer?: Writer): Answer<number | null>;
  appendShared(token: number, staged: Uint8Array, terms?: AppendTerms): Answer<number | null | false>;
  tryAppend(staged: Uint8Array): Answer<number | false>;
  appendSync(staged: Uint8Array, terms?: AppendTerms, writer?: Writer): Answer<number>;
  bindAppendSync(stage: Buffer): (sizeBytes: number) => Answer<number>;
  waitTurn(timeoutMs?: number): Answer<boolean>;
  call(token: number, name: string, text?: string, number?: number, all?: Arguments): unknown;
  callSync(name: string, text?: string, number?: number, all?: Arguments): unknown;
  /** `null` at the end. While it has to be waited for, whether there is nothing to fetch. */
  poll(token: number, source: Prefetcher, items: number, isWoken: boolean): Answer<Fetched | null | boolean>;
  take(token: number, member: Member, max: number): Answer<[Buffer[], (number | Reply)[]] | null>;
  store(token: number, member: Member, closes: boolean, timeoutMs?: number): Answer<null>;
  endWriter(token: number, writer: Writer, reason?: string, timeoutMs?: number): Answer<null>;
  endWriterSync(writer: Writer, reason?: string, timeoutMs?: number): Answer<boolean>;
  pop(token: number, pop: object, timeoutMs?: number): Answer<null>;
  cancelPop(token: number, pop: object): Answer<null>;
  drain(): Answer<unknown[]>;
  keepAlive(keeps: boolean): void;
  release(): void;
}

export interface Addon extends HttpAddon {
  Handle: new (onEvents: () => void) => Handle;
  Pop: new (key: string) => object;
  ProjectionPolicy: { create(cursor: string, changesPin: boolean, saveIntervalMs?: number): Answer<ProjectionPolicy> };
  HandlerPolicy: { create(topics: string[], options: object): Answer<HandlerPolicy> };
  token(key: string, options: object): Answer<string>;
  setUp(onWarning: (isError: boolean, message: string) => void): { version: string; maxStagedBytes: number };
}
