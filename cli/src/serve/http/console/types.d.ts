// What the server answers, as far as the console shows it, and what its pages are made of.

export type Child = Node | string | false | null | undefined | Child[];
export type Columns<Item> = Record<string, (item: Item) => Child>;
/** Fills the page, until the signal says that it has been left. */
export type Page = (content: HTMLElement, parameters: URLSearchParams, signal: AbortSignal) => Promise<void>;
export type Query = Record<string, string>;

interface Message {
  topics: string[];
  id: string | null;
  headers: Record<string, string>;
  data?: string;
  data_base64?: string;
}

export interface LogRecord extends Message {
  offset: number;
  timestamp: string;
}

export interface Scheduled extends Message {
  name: string;
  at: string;
  size: number;
}

export interface Topic {
  name: string;
  metadata: Record<string, string>;
  created_at: string;
  last_offset: number | null;
  ended: boolean;
  end_reason: string | null;
  expires_at: string | null;
}

export interface Entry {
  key: string;
  value?: string;
  value_base64?: string;
  size: number;
  offset: number;
}

export interface Group {
  name: string;
  lag: number;
  lost: number;
  trimmed: boolean;
  members: number;
  topics: string[];
  prefixes: string[];
  dead_letter: string;
}

export interface Member {
  group: string;
  name: string;
  node: string | null;
  metadata: Record<string, string>;
}

export interface Rule {
  topic: string | null;
  prefix: string | null;
  max_records: number | null;
  max_age: number | null;
}

export type Sample = Record<"time" | "records" | "bytes" | "deliveries", number>;

export interface ClusterNode {
  name: string;
  role: string;
  address: string | null;
  next_offset: number | null;
  lag: number | null;
  last_contact: number | null;
  certificate_expires: number | null;
  diverged: boolean;
}

export interface Overview {
  version: string;
  problem: string | null;
  log: {
    records: number;
    segments: number;
    disk_bytes: number;
    first_timestamp: string | null;
    node: string | null;
    role: string | null;
    durability: string;
    max_bytes: number | null;
    max_age: number | null;
    max_records: number | null;
    compress_after: number | null;
    archive: string | null;
    local_bytes: number | null;
    archived_offset: number | null;
    archive_bytes: number | null;
    archive_failing: boolean;
  };
  rules: Rule[];
  rule_count: number;
  clients: number;
  history: Sample[];
  cluster: { name: string; leader: string | null; term: number; nodes: ClusterNode[] } | null;
}

export interface Items {
  topics: Topic;
  state: Entry;
  scheduled: Scheduled;
}

export interface Listing<Item> {
  items: Item[];
  has_more: boolean;
}

declare global {
  interface DocumentEventMap {
    /** With what a request has failed of, or `null`. */
    outcome: CustomEvent<unknown>;
  }
}
