// Writes figures and names as text.

/** This stands for a figure that was not measured. */
const DASH = "–";

/** @type {[number, string][]} */
export const TIME_UNITS = [[1e9, "s"], [1e6, "ms"], [1e3, "us"], [1, "ns"]];

const GROUPED = new Intl.NumberFormat("en");

/** Writes a number with three significant digits. @param {number} value */
function digits(value) {
  return value.toFixed(value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2);
}

/** @param {number | null | undefined} nanoseconds */
export function time(nanoseconds) {
  if (nanoseconds == null) return DASH;
  const [scale, unit] = TIME_UNITS.find(([scale]) => nanoseconds >= scale) ?? [1, "ns"];
  return `${scale === 1 && Number.isInteger(nanoseconds) ? nanoseconds : digits(nanoseconds / scale)} ${unit}`;
}

/** Writes ticks as a time, if the clock's rate is known. @param {number} ticks @param {number | null} nsPerTick */
export function clockTime(ticks, nsPerTick) {
  return nsPerTick ? time(ticks * nsPerTick) : counted(Number(ticks.toPrecision(3)), "tick");
}

/** @param {number | null | undefined} share @param {boolean} [isEstimate] */
export function percent(share, isEstimate) {
  if (share == null) return DASH;
  return share > 0 && share < 0.0005 ? "<0.1%" : `${isEstimate ? "~" : ""}${(share * 100).toFixed(1)}%`;
}

/** @param {number | null} ratio */
export function times(ratio) {
  return ratio == null ? DASH : `${digits(ratio)}×`;
}

/** @param {number} count */
export function whole(count) {
  return GROUPED.format(count);
}

/** @param {number} count @param {string} one */
export function counted(count, one, many = /(ch|s)$/.test(one) ? `${one}es` : `${one}s`) {
  return `${whole(count)} ${count === 1 ? one : many}`;
}

/** @param {number[] | null} groups */
export function extent(groups) {
  return groups ? groups.join(" × ") : "indirect";
}

/** @param {string} path */
export function fileName(path) {
  return path.slice(Math.max(path.lastIndexOf("/"), path.lastIndexOf("\\")) + 1);
}

/** Escapes the characters that would be invisible, or reorder the text around them. @param {string} text */
export function printable(text) {
  const escaped = (/** @type {string} */ found) => `\\u{${found.charCodeAt(0).toString(16)}}`;
  return text.replace(/(?!\t)[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, escaped);
}

/** Quotes a text, if a shell needs that to take it as one word. @param {string} word */
export function shellQuoted(word) {
  return /^[\w./+=:@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** @param {number} value @param {number} least @param {number} most */
export function clamp(value, least, most) {
  return Math.max(least, Math.min(most, value));
}
