// The pages that are drawn from the server's overview.

import { json, repeat } from "./api.js";
import { badge, card, count, duration, facts, faint, h, name, size, table, time } from "./elements.js";

/** @import { Child, ClusterNode, Columns, Overview, Page, Rule, Sample } from "./types.js" */

const MIN_SECONDS = 30;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;

/**
 * @param {Sample[]} history
 * @param {keyof Sample} field
 * @param {string} title
 * @param {(rate: number) => string} format
 */
function chart(history, field, title, format) {
  /** @param {Sample} sample @param {number} at */
  const rate = (sample, at) => (sample[field] - history[at][field]) / (sample.time - history[at].time);
  const rates = history.slice(1).map((sample, at) => Math.max(0, rate(sample, at) || 0));
  const [peak, width] = [Math.max(0, ...rates), Math.max(MIN_SECONDS, rates.length - 1)];
  const first = width - rates.length + 1;
  const points = rates.map((rate, at) => `${first + at},${99 - (97 * rate) / (peak || 1)}`).join(" ");
  const label = `${title} a second over the last ${duration(width)}, at most ${format(peak)}`;
  return card(
    title,
    h("p", { class: "figure" }, format(rates.at(-1) ?? 0), h("small", {}, " a second")),
    h(
      "svg",
      { class: field, viewBox: `0 0 ${width} 100`, preserveAspectRatio: "none", role: "img", "aria-label": label },
      points && [
        h("path", { class: "area", d: `M${first},100 ${points} ${width},100Z` }),
        h("path", { class: "line", d: `M${points}` }),
      ],
    ),
    h("div", { class: "row spread" }, faint(`last ${duration(width)}`), faint(`peak ${format(peak)}`)),
  );
}

/** @type {<Value>(value: Value | null, format: (value: Value) => Child) => Child} */
const optional = (value, format) => (value == null ? null : format(value));

/** @param {Overview} overview */
function summary({ log, rules, rule_count, clients, history, problem, version }) {
  const limit = log.local_bytes ?? log.max_bytes;
  const disk = card(
    "Disk",
    h("p", { class: "figure" }, size(log.disk_bytes), limit != null && h("small", {}, ` of ${size(limit)}`)),
    limit != null && h("meter", { value: log.disk_bytes, max: limit, "aria-label": "Disk use" }),
    facts({
      Segments: count(log.segments),
      "Compressed after": optional(log.compress_after, duration) ?? "never",
      Durability: log.durability,
      ...(log.archive != null && {
        Archive: [name(log.archive), " ", log.archive_failing && badge("failing", "bad")],
        Archived: [optional(log.archive_bytes, size), ", up to offset ", count(log.archived_offset)],
      }),
    }),
  );
  const retention = card(
    "Retention",
    h("p", { class: "figure" }, count(log.records), h("small", {}, " records")),
    facts({
      Oldest: time(log.first_timestamp),
      "Age limit": optional(log.max_age, duration),
      "Record limit": count(log.max_records),
    }),
  );
  const server = card(
    "Server",
    h("p", { class: "figure" }, count(clients), h("small", {}, " live clients")),
    facts({
      Health: problem ? badge(problem, "bad") : badge("healthy", "good"),
      Node: log.node ? [name(log.node), `, ${log.role ?? "not running"}`] : "standalone",
      Version: version,
    }),
  );
  /** @type {Columns<Rule>} */
  const columns = {
    For: (rule) => [name(rule.topic ?? rule.prefix), rule.topic == null && faint("…")],
    "Last records": (rule) => count(rule.max_records) ?? "all",
    "Age limit": (rule) => optional(rule.max_age, duration) ?? "none",
  };
  const charts = [
    chart(history, "records", "Appends", compact),
    chart(history, "deliveries", "Deliveries", compact),
    chart(history, "bytes", "Bytes", (rate) => size(Math.round(rate))),
  ];
  return [
    h("div", { class: "grid" }, charts),
    h("div", { class: "grid" }, disk, retention, server),
    card(
      "Rules",
      table(rules, columns, "No topic has a rule of its own."),
      rule_count > rules.length && faint(`and ${count(rule_count - rules.length)} more`),
    ),
  ];
}

/** @param {Overview} overview */
function nodes({ cluster, log }) {
  if (!cluster) return [card(null, log.node ? "The node does not answer." : "This log is standalone.")];
  /** @type {Columns<ClusterNode>} */
  const columns = {
    Node: (node) => [name(node.name), node.name === cluster.name && faint(" this one")],
    Role: (node) =>
      badge(node.diverged ? "diverged" : node.role, node.diverged ? "bad" : node.role === "leader" ? "good" : "faint"),
    Address: (node) => optional(node.address, name),
    "Next offset": (node) => count(node.next_offset),
    Lag: (node) => count(node.lag),
    "Last contact": (node) => optional(node.last_contact, (seconds) => `${duration(seconds)} ago`),
    "Key expires": (node) =>
      optional(node.certificate_expires, (seconds) => time(new Date(seconds * 1000).toISOString())),
  };
  const title = `Term ${cluster.term}${cluster.leader ? "" : ", with no leader"}`;
  const note = cluster.leader !== cluster.name && faint("Only the leader knows how far each node is.");
  return [card(title, table(cluster.nodes, columns, "It knows of no node yet."), note)];
}

/** @type {(draw: (overview: Overview) => Node[]) => Page} */
const live = (draw) => (content, _, signal) =>
  repeat(signal, 1000, async () => {
    /** @type {Overview} */
    const overview = await json("admin/overview", {}, { signal });
    // Drawing would take away what is being copied.
    if (getSelection()?.isCollapsed !== false) content.replaceChildren(...draw(overview));
  });

export const overview = live(summary);
export const cluster = live(nodes);
