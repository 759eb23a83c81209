// Numbers and times, as people read them.

/** @param {number} value */
export const number = (value) => value.toLocaleString("en");

/** @param {number} value @param {string} noun */
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number} [bytes] */
export const size = (bytes) => (bytes ? `${(bytes / 2 ** 20).toFixed(1)} MiB` : "–");

/** @param {number} ms */
export function duration(ms) {
  const units = /** @type {const} */ ([[86_400_000, "d"], [3_600_000, "h"], [60_000, "min"], [1000, "s"]]);
  const [length, unit] = units.find(([length]) => ms >= length) ?? [1, "ms"];
  return `${Number((ms / length).toPrecision(ms / length < 100 ? 2 : 3))} ${unit}`;
}

/** With the date only if it is not today's. @param {string | number} time */
export function moment(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString(undefined, isToday ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" });
}

/** @param {{inputTokens: number, outputTokens: number}} usage */
export const tokens = (usage) => number(usage.inputTokens + usage.outputTokens);

/** @param {string} state */
export function tone(state) {
  if (["running", "ok", "finished", "live", "active", "read-only"].includes(state)) return "good";
  if (["starting", "processing", "pending", "unfinished"].includes(state)) return "accent";
  if (["waiting", "needs_login", "alert", "refused", "changed", "limited", "missed"].includes(state)) return "warn";
  return ["failed", "error", "tool_error", "denied", "timeout", "unknown", "offline"].includes(state) ? "bad" : "quiet";
}
