// The time zone that the address names as `tz`, and how far it is from UTC at a given time.

const LATEST_DATE_MS = 8.64e15;
let named;
let formatter = null;

function current() {
  const name = new URLSearchParams(location.search).get("tz") || "UTC";
  if (name !== named) [named, formatter] = [name, name === "UTC" ? null : formatterFor(name)];
  return formatter;
}

/** Null if the browser knows no such zone. */
export function formatterFor(timeZone) {
  try {
    return new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" });
  } catch {
    return null;
  }
}

/** The name for a heading. An abbreviation would be wrong for half of a log that spans a change of the clocks. */
export const zone = () => (current() ? named : "UTC");

/** "UTC", or an offset such as "+05:30". */
export function offsetName(ms) {
  if (!current() || !(Math.abs(ms) <= LATEST_DATE_MS)) return "UTC";
  return formatter.format(ms).split("GMT")[1] || "+00:00";
}

export function offsetMs(ms) {
  const name = offsetName(ms);
  if (name === "UTC") return 0;
  const [hours, minutes, seconds = 0] = name.slice(1).split(":").map(Number);
  return (name[0] === "-" ? -1000 : 1000) * (hours * 3600 + minutes * 60 + seconds);
}
