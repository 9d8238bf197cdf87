// The events up to the moment, latest first, and all the fields of one.

import { appLink, badge, empty, h, link, nodeLink, pager, prose, seqLink, showDetail, table } from "../dom.js";
import { Filters } from "../filters.js";
import { time, zone } from "../format.js";
import { Panel } from "../panel.js";
import { hrefWith, pinned } from "../route.js";

const TONES = {
  Rejected: "bad",
  Gap: "bad",
  Discrepancy: "bad",
  Ignored: "warn",
  PreemptionStarted: "warn",
  ReplacementReversed: "warn",
};

const COLUMNS = [
  ["Seq", (event) => h("a.seq", { href: hrefWith({ event: event.seq }) }, `#${event.seq}`), "number"],
  [`Time, ${zone()}`, (event) => time(event.time_ms), "time"],
  ["Type", (event) => (TONES[event.type] ? badge(event.type, TONES[event.type]) : h("span.type", event.type)), "kind"],
  ["What happened", (event) => prose(event.text), "prose"],
];

function value(field, content) {
  if (field === "app") return appLink(content);
  if (field.endsWith("node") && typeof content === "string") return nodeLink(content);
  if (field.endsWith("_seq")) return seqLink(content);
  const text = typeof content === "string" ? content : JSON.stringify(content, null, 1).replace(/\n\s*/g, " ");
  return text.includes("\n") ? h("pre", { tabindex: 0 }, text) : prose(text);
}

function detail({ seq, type, ...fields }, moment) {
  const close = h("a.button", { href: hrefWith({ event: null }) }, "Close");
  return h(
    "section.card",
    h(".heading", h("h2", `#${seq} ${type}`), close),
    h(
      "dl.fields",
      Object.entries(fields).map(([field, content]) => [h("dt", field), h("dd", value(field, content))]),
    ),
    seq !== moment.seq && h("p", link(hrefWith({ at: seq, offset: null }), "Go to this moment")),
  );
}

export function eventsView() {
  const filters = new Filters()
    .text("name", "Name", { names: ["application", "key", "node"], exact: true, placeholder: "app, key or node" })
    .text("queue", "Queue", { names: ["queue"], exact: true })
    .select("type", "Type");
  const [heading, list, one] = [h("h2", "Events"), new Panel({ doing: "Searching the log" }), new Panel()];
  const layout = h(
    ".view.split",
    h("section.card", h(".heading", heading, filters.element), list.element),
    one.element,
  );

  async function show(place, moment, log) {
    const { name, queue, type, offset, event } = place;
    filters.offer("type", [["", "all but bookkeeping"], ["all", "all"], ...log.types.map((each) => [each, each])]);
    heading.textContent = place.at ? "Events up to this moment" : "Latest events";
    showDetail(layout, event);
    const draw = (answer) => {
      if (!answer.rows.length)
        return [empty("No event up to this moment matches."), offset && link(hrefWith({ offset: null }), "First page")];
      // A page further back is pinned to its moment, or new events would push it along.
      const pages = pager(answer, "offset", { at: pinned(moment) });
      return [table(COLUMNS, answer.rows, (row) => ({ "aria-current": String(row.seq) === event && "true" })), pages];
    };
    await Promise.all([
      list.load("events", { at: moment.at, name, queue, type, offset }, draw),
      event ? one.load("event", { seq: event }, (answer) => detail(answer, moment)) : one.clear(),
    ]);
  }

  return { element: layout, show };
}
