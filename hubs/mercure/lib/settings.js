// The command line and the environment.

import { parseArgs } from "node:util";
import { parseKey } from "./auth/keys.js";
import { flagsFrom } from "./directives.js";
import { HUB_PATH, parseUrl } from "./names.js";

export const USAGE = `usage: MERCURE_JWT_KEY=KEY node server.js --dir DIR --port PORT [options]

  --dir DIR                 the log, which is created if it is missing
  --port PORT               0 takes a free one
  --host HOST               the address to listen on (127.0.0.1)
  --cluster FILE            this node's file from \`hublog cluster init\`
  --workers N               processes that share the port (1)
  --allow-anonymous         let clients without a token subscribe to public updates
  --public-url URL          the hub's address for clients, such as https://hub.example.com
  --cors-origin ORIGIN      a site whose pages may use the hub, or * for any without cookies; can be repeated
  --publish-origin ORIGIN   a site whose pages may publish with a cookie, or self; can be repeated (as --cors-origin)
  --cookie-name NAME        the cookie with the token, in place of the two usual ones
  --issuer URL              take only tokens with this iss; tokens of protocol 1.0 need it; can be repeated
  --allow-no-issuer         with --issuer, still take tokens of protocol 0.x that have no iss
  --no-legacy-tokens        take no tokens of protocol 0.x; --allow-no-issuer undoes it
  --no-subscriptions        no subscription events and no subscription API
  --max-age SECONDS         drop updates older than this; stored with the log
  --max-bytes N             drop the oldest updates while the log is larger; stored with the log
  --archive URL             copy old updates to object storage, such as s3://BUCKET/PREFIX; stored with the log
  --local-bytes N           with an archive, how much stays on this disk; stored with the log
  --max-body-bytes N        the largest publication (1048576)
  --max-streams N           the most subscribers for each worker (50000)
  --heartbeat SECONDS       the longest silence on a stream (15)
  --write-timeout SECONDS   disconnect a subscriber that takes nothing for this long (60)
  --max-lifetime SECONDS    end every stream after this long, even if its token lasts
  --max-stale SECONDS       end the streams of a node that is cut off from its cluster for this long (10)

KEY is a secret, or a public key in PEM. MERCURE_PUBLISHER_JWT_KEY and MERCURE_SUBSCRIBER_JWT_KEY replace it for one role.
MERCURE_PUBLISHER_JWT_ALG, MERCURE_SUBSCRIBER_JWT_ALG, MERCURE_TRUSTED_ISSUERS and MERCURE_EXTRA_DIRECTIVES are read too.`;

const OPTIONS = /** @type {const} */ ({
  dir: { type: "string" },
  port: { type: "string" },
  host: { type: "string", default: "127.0.0.1" },
  cluster: { type: "string" },
  workers: { type: "string", default: "1" },
  "allow-anonymous": { type: "boolean", default: false },
  "public-url": { type: "string" },
  "cors-origin": { type: "string", multiple: true },
  "cookie-name": { type: "string" },
  "publish-origin": { type: "string", multiple: true },
  issuer: { type: "string", multiple: true },
  "allow-no-issuer": { type: "boolean", default: false },
  "no-legacy-tokens": { type: "boolean", default: false },
  "no-subscriptions": { type: "boolean", default: false },
  "max-age": { type: "string" },
  "max-bytes": { type: "string" },
  archive: { type: "string" },
  "local-bytes": { type: "string" },
  "max-body-bytes": { type: "string", default: "1048576" },
  "max-streams": { type: "string", default: "50000" },
  heartbeat: { type: "string", default: "15" },
  "write-timeout": { type: "string", default: "60" },
  "max-lifetime": { type: "string" },
  "max-stale": { type: "string", default: "10" },
});
const DAY_SECONDS = 86_400;

/** @typedef {ReturnType<typeof parseSettings>} Settings */

/**
 * @param {string} flag
 * @param {string} text
 * @param {number} least
 * @param {number} most
 */
function wholeNumber(flag, text, least, most = Number.MAX_SAFE_INTEGER) {
  if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
  throw new Error(`--${flag} has to be a whole number from ${least} to ${most}`);
}

/**
 * @param {string} flag
 * @param {string} seconds
 */
function milliseconds(flag, seconds, mostSeconds = DAY_SECONDS) {
  if (Number(seconds) >= 0.001 && Number(seconds) <= mostSeconds) return Math.round(1000 * Number(seconds));
  throw new Error(`--${flag} has to be a number of seconds from 0.001 to ${mostSeconds}`);
}

/**
 * @param {string} flag
 * @param {string} text
 */
function origin(flag, text) {
  const url = parseUrl(text);
  const isOrigin = url !== null && /^https?:\/\/[^*]+$/.test(url.origin) && ["/", HUB_PATH].includes(url.pathname);
  if (isOrigin) return url.origin;
  throw new Error(
    `--${flag} has to be a scheme and a host, such as https://example.com, and not ${JSON.stringify(text)}`,
  );
}

/**
 * @param {NodeJS.ProcessEnv} environment
 * @param {string} role
 */
function keyFrom(environment, role) {
  const [ownName, algorithmName] = [`MERCURE_${role}_JWT_KEY`, `MERCURE_${role}_JWT_ALG`];
  const algorithm = environment[algorithmName] || undefined;
  const name = environment[ownName] ? ownName : "MERCURE_JWT_KEY";
  const text = environment[name];
  if (!text) throw new Error(`set ${name} to the key of your tokens; \`openssl rand -hex 32\` makes one`);
  try {
    return parseKey(text, algorithm);
  } catch (cause) {
    const pairing = algorithm === undefined ? "" : ` with ${algorithmName}`;
    throw new Error(`${name} cannot be used${pairing}: ${/** @type {Error} */ (cause).message}`, { cause });
  }
}

/**
 * @param {string[]} args
 * @param {NodeJS.ProcessEnv} environment
 */
export function parseSettings(args, environment) {
  const { values } = parseArgs({ args: [...flagsFrom(environment), ...args], options: OPTIONS });
  const { dir, port, host, "max-age": maxAge, "max-bytes": maxBytes, "public-url": publicUrl } = values;
  const { "local-bytes": localBytes } = values;
  if (!dir || port === undefined) throw new Error("--dir and --port are needed");
  // Node would take an empty host for every address.
  if (host === "") throw new Error("--host cannot be empty");
  const { "cookie-name": cookieName, "cors-origin": corsTexts = [], "max-lifetime": maxLifetime } = values;
  const corsOrigins = corsTexts.map((text) => (text === "*" ? text : origin("cors-origin", text)));
  const publishTexts = values["publish-origin"]?.filter((text) => text !== "self");
  return {
    dir,
    host,
    port: wholeNumber("port", port, 0, 65_535),
    cluster: values.cluster,
    workers: wholeNumber("workers", values.workers, 1, 256),
    allowAnonymous: values["allow-anonymous"],
    publicOrigin: publicUrl === undefined ? undefined : origin("public-url", publicUrl),
    corsOrigins,
    publishOrigins: publishTexts?.map((text) => origin("publish-origin", text)) ?? corsOrigins,
    cookieNames: cookieName ? [cookieName] : ["__Secure-mercure_access_token", "mercureAuthorization"],
    issuers: values.issuer ?? [],
    allowsNoIssuer: values["allow-no-issuer"],
    takesLegacyTokens: values["allow-no-issuer"] || !values["no-legacy-tokens"],
    tracksSubscriptions: !values["no-subscriptions"],
    maxAgeMs: maxAge === undefined ? undefined : milliseconds("max-age", maxAge, 36_500 * DAY_SECONDS),
    maxBytes: maxBytes === undefined ? undefined : wholeNumber("max-bytes", maxBytes, 1),
    archive: values.archive,
    localBytes: localBytes === undefined ? undefined : wholeNumber("local-bytes", localBytes, 64 << 10),
    maxBodyBytes: wholeNumber("max-body-bytes", values["max-body-bytes"], 1, 32 << 20),
    maxStreams: wholeNumber("max-streams", values["max-streams"], 1),
    heartbeatMs: milliseconds("heartbeat", values.heartbeat),
    writeTimeoutMs: milliseconds("write-timeout", values["write-timeout"]),
    maxLifetimeMs: maxLifetime === undefined ? Infinity : milliseconds("max-lifetime", maxLifetime),
    maxStaleMs: milliseconds("max-stale", values["max-stale"]),
    keys: {
      publish: keyFrom(environment, "PUBLISHER"),
      subscribe: keyFrom(environment, "SUBSCRIBER"),
    },
  };
}
