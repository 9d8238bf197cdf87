// The applications that had been accepted by the moment.

import { appLink, badge, empty, h, name, pager, prose, table } from "../dom.js";
import { Filters } from "../filters.js";
import { counted, number, time } from "../format.js";
import { Panel } from "../panel.js";
import { zone } from "../zone.js";
import { plannedStart, ran, waited } from "./spans.js";

const TONES = { Running: "good", New: "warn", Accepted: "warn", Resuming: "warn", Failing: "bad", Failed: "bad" };
const STATES = ["New", "Accepted", "Running", "Completing", "Completed", "Resuming", "Failing", "Failed", "Removed"];

export const stateBadge = (app) => badge(app.state, TONES[app.state]);
const count = (value) => (value ? number(value) : h("span.quiet", "0"));

const notes = ({ plan, held, held_for: reasons }) => [
  plan && h("p.hint.note", "Planned start: ", plannedStart(plan)),
  held > 0 && h("p.hint.note", `${counted(held, "ask")} held: `, prose(reasons.join("; "))),
];

const columns = (moment) => [
  [
    "Application",
    (app) => [appLink(app.app, { app_seq: app.app_seq }), app.is_gang && [" ", badge("gang")], notes(app)],
  ],
  ["State", stateBadge, "state"],
  ["Queue", (app) => name(app.queue), "named"],
  ["User", (app) => name(app.user), "named"],
  [`Accepted, ${zone()}`, (app) => time(app.accepted_ms), "time"],
  ["Waited", (app) => waited(app, moment), "number"],
  ["Ran", (app) => ran(app, moment), "number"],
  ["Pending asks", (app) => count(app.pending), "number"],
  ["Asks on nodes", (app) => count(app.placed), "number"],
];

export function applicationsView() {
  const filters = new Filters()
    .text("search", "Name or user", { live: true, names: ["application", "user", "key"], placeholder: "or pod or key" })
    .text("queue", "Queue", { names: ["queue"], exact: true })
    .select("state", "State", [
      ["", "any"],
      ["live", "not ended"],
      ["waiting", "has pending asks"],
      ["held", "has held asks"],
      ["planned", "has a planned start"],
      ...STATES.map((each) => [each, each]),
    ])
    .select("sort", "Order", [
      ["", "newest first"],
      ["wait", "longest wait first"],
    ]);
  const heading = h("h2", "Applications");
  const list = new Panel({
    doing: "Listing the applications",
    onFailure: () => (heading.textContent = "Applications"),
  });

  function show({ search, queue, state, sort, offset }, moment) {
    filters.sync();
    return list.load(
      "applications",
      { at: moment.at, search, queue, state, by_wait: sort === "wait", offset },
      (answer) => {
        heading.textContent = counted(answer.total, "application");
        if (answer.total) return [table(columns(moment), answer.rows), pager(answer)];
        const none = filters.noMatch("application", ["search", "queue", "state"]);
        return none ?? empty("No application had been accepted by this moment.");
      },
    );
  }

  return { element: h(".view", h("section.card", h(".heading", heading, filters.element), list.element)), show };
}
