// Writes numbers, amounts and times for people, in the same forms as the command line.

import { offsetMs, offsetName, zone } from "./zone.js";

const BINARY_SUFFIXES = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const UNITS = [
  [86_400_000, "d"],
  [3_600_000, "h"],
  [60_000, "min"],
  [1000, "s"],
];

// Making a format is slow, and the heat map writes thousands of numbers at each move.
const formats = {};

export function number(value, digits = 2, roundingMode = "halfExpand") {
  const options = { maximumFractionDigits: digits, roundingMode };
  return (formats[`${digits} ${roundingMode}`] ??= new Intl.NumberFormat("en-US", options)).format(value);
}
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
/** Only none is 0%, and only all is 100%. */
export const percent = (share) =>
  `${number(share > 0 && share < 1 ? Math.min(Math.max(share * 100, 1), 99) : share * 100, 0)}%`;
export const isBytes = (resource) => resource === "memory" || resource === "ephemeral-storage";
export const resourceName = (resource) => (resource === "vcore" ? "cores" : resource);
export const coresFirst = (a, b) => (b === "vcore") - (a === "vcore");

export function amount(resource, value) {
  if (typeof value === "string") return value;
  if (!isBytes(resource) || Math.abs(value) < 10_240) return number(value, resource === "vcore" ? 3 : 2);
  const power = BINARY_SUFFIXES.findLastIndex((_, each) => Math.abs(value) >= 1024 ** each);
  return number(value / 1024 ** power, 2, "halfEven") + BINARY_SUFFIXES[power];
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

export const time = (ms) => iso(ms + offsetMs(ms)).replace("T", " ").replace(/Z$/, "");

/** A time with its offset, which tells the two passes of an hour apart when the clocks go back. */
export const stamp = (ms) => `${time(ms)} ${offsetName(ms)}`;

const UTC_TIME = /(?<![\w/-])\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{3})?Z(?![\w/-])/g;

/** Moves the times in a sentence from the back end, which writes UTC, into the reader's zone. */
export const inZone = (text) =>
  zone() === "UTC" ? text : text.replace(UTC_TIME, (utc) => (Date.parse(utc) >= 0 ? stamp(Date.parse(utc)) : utc));

/** Writes a duration in its two largest units. Below a minute it is exact. */
export function duration(milliseconds) {
  const ms = Math.round(milliseconds);
  if (ms < 60_000) return ms < 1000 && ms > 0 ? `${ms} ms` : `${number(ms / 1000, 3)} s`;
  const at = UNITS.findIndex(([length]) => ms >= length);
  const [[large, largeName], [small, smallName]] = UNITS.slice(at);
  const rest = Math.floor((ms % large) / small);
  return `${number(Math.floor(ms / large))} ${largeName}${rest ? ` ${rest} ${smallName}` : ""}`;
}
