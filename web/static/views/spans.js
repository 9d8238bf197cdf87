// How long an application or an ask waited and ran, with how much of that the log knows, and when it is to start.

import { h, link } from "../dom.js";
import { duration, stamp } from "../format.js";
import { hrefWith } from "../route.js";

const quiet = (text, title) => h("span.quiet", { title }, text);
const unknown = () => quiet("unknown", "It began before the log knew of it.");
const inferred = () => [" ", quiet("inferred", "The log does not have all the events that this rests on.")];

export const waited = (work) =>
  work.waited_ms === null ? unknown() : [duration(work.waited_ms), work.wait_inferred && inferred()];

export function ran(work) {
  if (work.ran_longer && !work.ran_ms) return unknown();
  if (work.ran_ms === null) return quiet(work.ended_seq ? "never" : "not started");
  return [work.ran_longer && "at least ", duration(work.ran_ms), work.run_inferred && inferred()];
}

export const plannedStart = ({ start_ms: start, seq }) =>
  link(hrefWith({ at: seq }), start === null ? "no known time" : stamp(start));
