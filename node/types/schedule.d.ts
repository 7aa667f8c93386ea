import type { PublishOptions } from "./groups.js";
import type { Data, Timed, Topics } from "./options.js";

/** Exactly one of the two. `at` is a time or milliseconds since 1970, and one that has passed is due at once. */
export type When = { delayMs: number; at?: null } | { at: Date | number; delayMs?: null };

export type BatchedScheduleOptions = When &
  Pick<PublishOptions, "id" | "headers" | "key" | "to"> & {
    /** Replaces the waiting message of this name. By default it is random. */
    name?: string | null;
    /** Every member of every group gets the record. */
    broadcast?: boolean;
  };

export type ScheduleOptions = BatchedScheduleOptions & Timed;

/** Schedules a message as part of a batch. */
export class Schedule {
  constructor(topics: Topics, data: Data, options: BatchedScheduleOptions);
  topics: Topics;
  data: Data;
  options: BatchedScheduleOptions;
}

/** Removes the scheduled message of this name if there is one, as part of a batch. */
export class Unschedule {
  constructor(name: string);
  name: string;
}

/** A message that waits for its time. */
export interface Scheduled {
  name: string;
  /** When it is due. */
  at: Date;
  topics: string[];
  data: Buffer;
  id: string | null;
  headers: Record<string, string>;
  key: string | null;
  to: string | null;
  broadcast: boolean;
}
