// Numbers, times and names as people read them.

/**
 * A URL keeps its spelling.
 * @param {string} text
 */
export const sentence = (text) =>
  /^https?:/.test(text) ? text : text.charAt(0).toUpperCase() + text.slice(1);

/** @param {number} value */
export const number = (value) =>
  value.toLocaleString(undefined, { maximumFractionDigits: value < 100 ? 1 : 0 });

/** @param {number} value */
export const shortNumber = (value) =>
  value < 100_000
    ? number(value)
    : value.toLocaleString(undefined, { notation: "compact", maximumSignificantDigits: 3 });

/**
 * @param {number} amount
 * @param {string} noun
 */
export const count = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;

/** @param {number} ns */
export function simulated(ns) {
  const [amount, unit] = ns < 1 ? [ns * 1000, "ps"] : ns < 1000 ? [ns, "ns"] : [ns / 1000, "µs"];
  return `${number(amount)} ${unit}`;
}

/** @param {Place} unit */
export const projectName = ({ project, title }) =>
  title ? `Project ${project}: ${title}` : `Project ${project}`;

/** @param {number} bytes */
export const gibibytes = (bytes) => `${number(bytes / 2 ** 30)} GiB`;

/** @param {number} seconds */
export function duration(seconds) {
  const minutes = Math.round(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (seconds < 60) return `${seconds} s`;
  if (hours === 0) return `${minutes} min`;
  const [large, small] =
    hours < 24 ? [`${hours} h`, `${minutes % 60} min`] : [`${Math.floor(hours / 24)} d`, `${hours % 24} h`];
  return small.startsWith("0") ? large : `${large} ${small}`;
}

/** @param {string} iso */
export const moment = (iso) =>
  new Date(iso).toLocaleString(undefined, {
    month: "short",
    day: "numeric",
    hour: "numeric",
    minute: "2-digit",
  });

/**
 * A description reads "cpu:4" or "gpu:1:0 NVIDIA GeForce RTX 4090".
 * @param {Slot} slot
 */
export function deviceName({ description }) {
  const threads = /^cpu:(\d+)$/.exec(description)?.[1];
  if (threads) return `Processor, ${count(Number(threads), "thread")}`;
  return description === "gpu:absent" ? "Missing GPU" : description.replace(/^gpu:\S+ /, "");
}

/**
 * In groups of eight, so that it can be compared by eye.
 * @param {string} digits
 */
export const fingerprint = (digits) => digits.replace(/.{8}(?!$)/g, "$& ");

/** @param {Place} unit */
export const place = (unit) => `run ${unit.run}, clone ${unit.clone}, gen ${unit.gen}`;

/** @param {(string | false | undefined | null | 0)[]} parts */
export const dotted = (...parts) => parts.filter(Boolean).join(" · ");

/** @param {number[]} values */
export const sum = (values) => values.reduce((total, value) => total + value, 0);
