// The placeholders or swaps that had one outcome at the moment.

import { appLink, badge, empty, h, link, name, nodeLink, pager, prose, seqLink, table } from "../dom.js";
import { duration, time } from "../format.js";
import { hrefTo } from "../route.js";
import { zone } from "../zone.js";
import { asOf } from "./spans.js";

/** For each outcome: its word on a count, the title of its list, and what to say if there is none. */
export const OUTCOMES = {
  confirmed: ["confirmed", "Confirmed swaps, latest first", "No swap had been confirmed by this moment."],
  reversed: ["reversed", "Reversed swaps, latest first", "No swap had been reversed by this moment."],
  swapping: ["open", "Open swaps, oldest first", "No swap is in flight at this moment."],
  replaced: ["replaced", "Replaced placeholders, latest first", "No placeholder had been replaced by this moment."],
  timed_out: ["timed out", "Timed-out placeholders, latest first", "No placeholder had timed out by this moment."],
  lost: ["lost", "Lost placeholders, latest first", "No placeholder had been lost by this moment."],
  open: ["open", "Open placeholders, oldest first", "No placeholder is pending or on a node at this moment."],
};

export function outcomeList(answer, moment) {
  const { rows, start_seq: logStart } = answer;
  if (!rows.length) return empty(OUTCOMES[answer.outcome][2]);
  const toEvent = (seq) => (seq > logStart ? seqLink(seq) : h("span", { title: "Before the log's start" }, `#${seq}`));
  const toAsk = (row, key, seq) =>
    link(hrefTo("applications", { app: row.app, app_seq: row.app_seq, why: key, ask_seq: seq }), name(key));
  const onNode = (node) => node && [" on ", nodeLink(node)];
  const placeholder = (row) => [
    toAsk(row, row.placeholder_key, row.placeholder_seq),
    onNode(row.placeholder_node) ?? (row.end_seq ? ", never placed" : ", pending"),
  ];
  const real = (row) => [toAsk(row, row.real_key, row.real_seq), onNode(row.real_node)];
  const ended = (row) => [time(row.ended_ms), " ", toEvent(row.end_seq), row.inferred && [" ", badge("inferred")]];
  const cause = (row) => row.cause && [prose(row.cause), row.cause_seq && [" ", toEvent(row.cause_seq)]];
  const columns = [
    rows[0].end_seq
      ? [`Ended, ${zone()}`, ended]
      : ["Age", (row) => [duration(answer.time_ms - row.started_ms), asOf(moment, true)], "number"],
    ["Application", (row) => appLink(row.app, { app_seq: row.app_seq })],
    ["Placeholder", placeholder, "wrapped"],
    rows[0].real_key !== null && ["Real ask", real, "wrapped"],
    rows.some((row) => row.cause) && ["Cause", cause, "wrapped"],
    ["Began", (row) => toEvent(row.start_seq)],
  ];
  return [table(columns.filter(Boolean), rows), pager(answer)];
}
