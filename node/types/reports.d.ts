import type { Cursor, Durability } from "./options.js";

/** A log's extent, size and stored settings. */
export interface Info {
  path: string;
  /** The log's identity, with which each of its cursors begins. */
  id: string;
  /** The version of the disk format. */
  format: number;
  backend: "linux" | "portable";
  readOnly: boolean;
  durability: Durability;
  syncIntervalMs: number;
  segmentBytes: number;
  /** This and the next two are `null` for no limit. */
  maxAgeMs: number | null;
  maxBytes: number | null;
  maxRecords: number | null;
  /** `null` for never. */
  compressAfterMs: number | null;
  firstOffset: number;
  nextOffset: number;
  /** The offset just past everything that is on the disk. */
  syncedOffset: number;
  /** The present end. */
  cursor: Cursor;
  /** Retained records. */
  records: number;
  segments: number;
  /** With indexes and reserved space. */
  diskBytes: number;
  /** The name of the node whose replica this is. `null` for a standalone log. */
  node: string | null;
  archive: string | null;
  localBytes: number | null;
  /** The offset at which a restore would end. This and the next are `null` without an archive. */
  archivedOffset: number | null;
  archiveBytes: number | null;
  /** This host's last attempt to work with the archive has failed. A warning has said why. */
  archiveFailing: boolean;
}

/** What one handle has done since it was opened. */
export interface Metrics {
  /** Writes. Appends that went out together count once. */
  appends: number;
  appendedRecords: number;
  appendedBytes: number;
  mappedWrites: number;
  uringWrites: number;
  syncs: number;
  /** Segments begun. */
  rolls: number;
  indexesStored: number;
  /** Times that the write lock was taken over from a writer that died. */
  takeovers: number;
  /** Packed segments written, and their size. */
  packedSegments: number;
  packedBytes: number;
  /** Requests made to the archive, and the bytes asked of it and sent to it. */
  archiveRequests: number;
  downloadedBytes: number;
  uploadedBytes: number;
  /** Open now. */
  subscriptions: number;
  /** Mapped now. */
  mappedSegments: number;
}

export interface Progress {
  doneBytes: number;
  totalBytes: number;
}

export interface Damage {
  path: string;
  /** Where in the file the damage is first noticed. */
  byte: number;
  /** The records that cannot be read, from `start` to just before `end`. */
  offsets: { start: number; end: number };
  reason: string;
}

export interface VerifyReport {
  segments: number;
  records: number;
  bytes: number;
  /** Empty if the log is sound. */
  damage: Damage[];
  /** These are rebuilt without being asked. */
  damagedIndexes: string[];
}

export interface RepairReport {
  /** What was mended, or would be. */
  damage: Damage[];
  lostRecords: number;
}

export interface BackupReport {
  segments: number;
  records: number;
  bytes: number;
  /** The end of the copy. */
  cursor: Cursor;
}

/** How far a restored log goes. */
export interface RestoreReport {
  records: number;
  /** The size of its segments in the archive. */
  bytes: number;
  /** Its end. Cursors up to here are valid in it, and later ones have diverged. */
  cursor: Cursor;
  /** The time of its last record, or change of a key. */
  time: Date;
}

/** What `erase` or `compact` did on this node. */
export interface PackReport {
  /** Segments that were written anew. */
  segments: number;
  /** The size of their files. */
  bytesBefore: number;
  bytesAfter: number;
}

export interface ClockReport {
  /** Records that were stamped in the future, the engine's own included, and now have the present time. */
  restamped: number;
}
