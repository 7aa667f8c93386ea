/** @import { Settings } from "./settings.js" */

import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { open } from "hublog";
import { isTransient } from "./http/errors.js";
import { Hub } from "./hub.js";

/** How long a request waits for the disk or the cluster before it gets a 503. It outlasts an election. */
const LOG_TIMEOUT_MS = 10_000;

/**
 * The nodes of a cluster start in any order, so this waits for the others for as long as it takes.
 *
 * @param {Settings} settings
 * @param {AbortSignal} signal
 */
async function openLog({ dir, cluster, maxAgeMs, maxBytes, archive, localBytes }, signal) {
  const options = { cluster, maxAgeMs, maxBytes, archive, localBytes, timeoutMs: LOG_TIMEOUT_MS };
  for (;;) {
    try {
      return await open(dir, { ...options, signal });
    } catch (error) {
      if (cluster === undefined || !isTransient(error)) throw error;
      console.error(`mercure: waiting for the cluster: ${/** @type {Error} */ (error).message}`);
      await sleep(1000, null, { signal });
    }
  }
}

/**
 * Serves until `signal` is aborted, and then stops cleanly.
 *
 * @param {Settings} settings
 * @param {AbortSignal} signal
 * @param {(address: string) => void} onListening
 */
export async function runWorker(settings, signal, onListening) {
  const log = await openLog(settings, signal);
  try {
    const hub = await Hub.start(log, settings);
    onListening(hub.address);
    if (!signal.aborted) await once(signal, "abort");
    await hub.close();
  } finally {
    await log.close();
  }
}
