// How long an application or an ask waited and ran, with how much of that the log knows, and when it is to start.

import { h, link } from "../dom.js";
import { duration, stamp, time } from "../format.js";
import { hrefWith } from "../route.js";

const quiet = (text, title) => h("span.quiet", { title }, text);
const unknown = () => quiet("unknown", "It began before the log knew of it.");
const inferred = () => [" ", quiet("inferred", "The log does not have all the events that this rests on.")];

/** Without a writer the log's time stands still, so what has not ended would otherwise read as if it reached now. */
export function asOf({ standsStill, time_ms: ms }, goesOn) {
  const title = `The log has no writer, so this counts only up to ${stamp(ms)}.`;
  return standsStill && goesOn && h(".hint", { title }, `as of ${time(ms).slice(11, 19)}`);
}

export function waited(work, moment) {
  if (work.waited_ms === null) return unknown();
  const goesOn = work.is_waiting ?? work.outcome === "waiting";
  return [duration(work.waited_ms), work.wait_inferred && inferred(), asOf(moment, goesOn)];
}

export function ran(work, moment) {
  if (work.ran_longer && !work.ran_ms) return unknown();
  if (work.ran_ms === null) return quiet(work.ended_seq ? "never" : "not started");
  const goesOn = work.state === "Running" || work.ended_ms === null;
  return [work.ran_longer && "at least ", duration(work.ran_ms), work.run_inferred && inferred(), asOf(moment, goesOn)];
}

export const plannedStart = ({ start_ms: start, seq }) =>
  link(hrefWith({ at: seq }), start === null ? "no known time" : stamp(start));
