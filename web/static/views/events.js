// The events up to the moment, latest first, and all the fields of one.

import {
  appLink, badge, button, empty, h, link, name, nodeLink, pager, prose, seqLink, showDetail, table,
} from "../dom.js";
import { Filters } from "../filters.js";
import { time } from "../format.js";
import { Panel } from "../panel.js";
import { ask, hrefTo, hrefWith, pinned } from "../route.js";
import { zone } from "../zone.js";

const TONES = {
  Rejected: "bad",
  Gap: "bad",
  Discrepancy: "bad",
  Ignored: "warn",
  PreemptionStarted: "warn",
  ReplacementReversed: "warn",
};

const senderLink = (sender) => link(hrefWith({ sender, offset: null }), name(sender));
const senders = (event) =>
  Object.entries(event.senders).map(([standing, sender]) =>
    h("span.sender", badge(standing, standing === "proven" ? "good" : "plain"), " ", senderLink(sender)),
  );

function columns(rows) {
  const type = (event) => (TONES[event.type] ? badge(event.type, TONES[event.type]) : h("span.type", event.type));
  return [
    ["Seq", (event) => h("a.seq", { href: hrefWith({ event: event.seq }) }, `#${event.seq}`), "number"],
    [`Time, ${zone()}`, (event) => time(event.time_ms), "time"],
    ["Type", type, "kind"],
    ["What happened", (event) => prose(event.text), "prose"],
    ...(rows.some((event) => Object.keys(event.senders).length) ? [["Sender", senders]] : []),
  ];
}

/** Leads to the very application or ask, at a moment when it is there. */
function subjectLink(text, subject, moment) {
  const seq = subject.ask_seq ?? subject.app_seq;
  const place = { ...subject, why: subject.ask_seq && text, ...(seq > moment.seq && { at: seq }) };
  return link(hrefTo("applications", place), name(text));
}

function value(field, content, seq) {
  // An application that was not accepted is known only by its name and this event.
  if (field === "app") return appLink(content, { at: seq, app_seq: seq });
  if (field.endsWith("node") && typeof content === "string") return nodeLink(content);
  if (field.endsWith("_seq")) return seqLink(content);
  if (/^(signer|actor) /.test(field)) return senderLink(content);
  const text = typeof content === "string" ? content : JSON.stringify(content, null, 1).replace(/\n\s*/g, " ");
  return text.includes("\n") ? h("pre", { tabindex: 0 }, text) : prose(text);
}

function detail({ seq, type, ...fields }, subjects, moment) {
  const close = button(hrefWith({ event: null }), "Close");
  const rejected = type === "Rejected" && fields.request_type === "AskSubmitted" && fields.app;
  const all = { ...(rejected && { key: { app: fields.app, ask_seq: seq } }), ...subjects };
  const shown = (field, content) =>
    all[field]
      ? subjectLink(content, { ...all[field], why: field === "app" ? null : content }, moment)
      : value(field, content, seq);
  return h(
    "section.card",
    h(".heading", h("h2", `#${seq} ${type}`), close),
    h(
      "dl.fields",
      Object.entries(fields).map(([field, content]) => [h("dt", field), h("dd", shown(field, content))]),
    ),
    seq !== moment.seq && h("p", link(hrefWith({ at: seq, offset: null }), "Go to this moment")),
  );
}

export function eventsView() {
  const filters = new Filters()
    .text("name", "Name", { names: ["application", "key", "node"], exact: true, placeholder: "app, key or node" })
    .text("queue", "Queue", { names: ["queue", "requested queue"], exact: true })
    .text("sender", "Sender", { names: ["sender"], exact: true, placeholder: "proven or claimed" })
    .select("type", "Type");
  const [heading, list, one] = [h("h2", "Events"), new Panel({ doing: "Searching the log" }), new Panel()];
  const layout = h(
    ".view.split",
    h("section.card", h(".heading", heading, filters.element), list.element),
    one.element,
  );

  async function show(place, moment, log) {
    const { queue, sender, type, offset, event } = place;
    filters.offer("type", [["", "all but bookkeeping"], ["all", "all"], ...log.types.map((each) => [each, each])]);
    showDetail(layout, event);
    const draw = (answer) => {
      // It changes with the rows, so that old ones are never headed as the latest.
      heading.textContent = answer.offset ? "Earlier events" : place.at ? "Events up to this moment" : "Latest events";
      const none = filters.noMatch("event", ["name", "queue", "sender", "type"], "up to this moment");
      if (!answer.rows.length)
        return [none ?? empty("There are no events here."), offset && link(hrefWith({ offset: null }), "First page")];
      // A page further back is pinned to its moment, or new events would push it along.
      const pages = pager(answer, "offset", { at: pinned(moment) });
      const marked = (row) => ({ "aria-current": String(row.seq) === event && "true" });
      return [table(columns(answer.rows), answer.rows, marked), pages];
    };
    const drawOne = async (answer) => detail(answer, await ask("event_subjects", { seq: event }), moment);
    await Promise.all([
      list.load("events", { at: moment.at, name: place.name, queue, sender, type, offset }, draw),
      event ? one.load("event", { seq: event }, drawOne) : one.clear(),
    ]);
  }

  return { element: layout, show };
}
