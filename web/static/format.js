// Numbers, amounts and times for people. Every time is in UTC.

const BYTES = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
const UNITS = [
  [86_400_000, "d"],
  [3_600_000, "h"],
  [60_000, "min"],
  [1000, "s"],
];

export const number = (value, digits = 2) => value.toLocaleString("en-US", { maximumFractionDigits: digits });
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
/** Only none is 0%, and only all is 100%. */
export const percent = (share) =>
  `${number(share > 0 && share < 1 ? Math.min(Math.max(share * 100, 1), 99) : share * 100, 0)}%`;
export const isBytes = (resource) => resource === "memory" || resource === "ephemeral-storage";
export const resourceName = (resource) => (resource === "vcore" ? "cores" : resource);
export const coresFirst = (a, b) => (b === "vcore") - (a === "vcore");

export function amount(resource, value) {
  if (typeof value === "string") return value;
  if (!isBytes(resource) || !value) return number(value, resource === "vcore" && Math.abs(value) < 10 ? 3 : 2);
  const power = Math.min(Math.max(Math.floor(Math.log2(Math.abs(value)) / 10), 0), BYTES.length - 1);
  return `${number(value / 1024 ** power, 1)} ${BYTES[power]}`;
}

export function amounts(resources) {
  const told = ([resource, value]) => {
    if (resource === "vcore") return `${amount(resource, value)} ${value === 1 ? "core" : "cores"}`;
    return resource === "memory" ? amount(resource, value) : `${amount(resource, value)} ${resource}`;
  };
  return Object.entries(resources)
    .sort(([a], [b]) => coresFirst(a, b))
    .map(told)
    .join(", ");
}

export function resourceTime(resource, seconds) {
  const unit = isBytes(resource) ? "GiB" : resource === "vcore" ? "core" : resource;
  const held = isBytes(resource) ? seconds / 2 ** 30 : seconds;
  return held < 3600 ? `${number(held, 1)} ${unit}-seconds` : `${number(held / 3600, 1)} ${unit}-hours`;
}

export function iso(ms) {
  const date = new Date(ms);
  return Number.isNaN(date.getTime()) ? `${ms} ms from 1970` : date.toISOString().replace(".000Z", "Z");
}

export const time = (ms) => iso(ms).replace("T", " ").replace(/Z$/, "");

/** Its two largest units. */
export function duration(ms) {
  if (ms < 60_000) return ms < 1000 && ms ? `${ms} ms` : `${number(ms / 1000, 1)} s`;
  const at = UNITS.findIndex(([length]) => ms >= length);
  const [[large, largeName], [small, smallName]] = UNITS.slice(at);
  const rest = Math.floor((ms % large) / small);
  return `${number(Math.floor(ms / large))} ${largeName}${rest ? ` ${rest} ${smallName}` : ""}`;
}
