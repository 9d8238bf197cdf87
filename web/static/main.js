// Finds the moment that the address names, and has the view show it. With no moment named, it follows the log.

import { plainText } from "./bidi.js";
import { failure, fill, h, link, name } from "./dom.js";
import { fitTopBar } from "./fitting.js";
import { settled } from "./panel.js";
import { withProgress } from "./progress.js";
import { asWhen, ask, hrefTo, hrefWith, pinned, route, visit } from "./route.js";
import * as timebar from "./timebar.js";
import { applicationView } from "./views/application.js";
import { applicationsView } from "./views/applications.js";
import { auditView } from "./views/audit.js";
import { eventsView } from "./views/events.js";
import { nodesView } from "./views/nodes.js";
import { placeholdersView } from "./views/placeholders.js";
import { queuesView } from "./views/queues.js";

// Each makes {element, show(place, moment, log)}, where `place` is the address's parts.
const VIEWS = {
  queues: queuesView,
  nodes: nodesView,
  applications: applicationsView,
  placeholders: placeholdersView,
  events: eventsView,
  audit: auditView,
};
const POLL_MS = 1000;
const REST_PER_WORK = 4;
const IDLE_REDRAW_MS = 10_000; // Waits go on growing while a live writer has nothing to write.
const LONGEST_REST_MS = 60_000;
const main = document.getElementById("view");
const progress = document.getElementById("progress");
const notice = document.getElementById("notice");
const titled = (view) => view[0].toUpperCase() + view.slice(1);
const tabs = Object.keys(VIEWS).map((view) => [view, h("a", titled(view))]);

let log = null;
let mounted = null;
let drawing = false;
let outdated = false;
let drawnSeq = null;
let ticksAtMs = Infinity;
let restsUntilMs = 0;
let lastPressMs = 0;

function tell(text) {
  notice.textContent = text ?? "";
  notice.hidden = !text;
}

function mount(place) {
  const view = place.view ?? "queues";
  for (const [each, tab] of tabs) {
    tab.setAttribute("href", hrefTo(each));
    tab.ariaCurrent = each === view ? "page" : null;
  }
  if (!Object.hasOwn(VIEWS, view)) throw new Error(`There is no view named ${view}. Choose one above.`);
  const make = view === "applications" && place.app ? applicationView : VIEWS[view];
  document.title = plainText(`${make === applicationView ? place.app : titled(view)} · schedlog`);
  document.getElementById("title").textContent = document.title;
  if (mounted?.make !== make) {
    mounted = { make, ...make() };
    fill(main, mounted.element);
    scrollTo(0, 0);
  }
}

async function drawOnce() {
  const place = route();
  try {
    mount(place);
    log ??= await describeLog();
    const moment = await withProgress(progress, "Reading the log", ask("moment", { at: asWhen(place.at) }));
    if (moment.seq > log.last_seq) await readSpan();
    timebar.showMoment(moment, !outdated && !timebar.hasMovedOn());
    drawnSeq = moment.seq;
    ticksAtMs = moment.time_ms > moment.event.time_ms ? performance.now() + IDLE_REDRAW_MS : Infinity;
    moment.at = asWhen(pinned(moment));
    await mounted.show(place, moment, log);
  } catch (error) {
    mounted = null;
    drawnSeq = log?.last_seq; // It is tried again when the log grows.
    timebar.showNoMoment();
    fill(main, failure(error), place.at && h("p.way-out", link(hrefWith({ at: null }), "Go to the latest moment")));
  }
}

async function draw() {
  outdated = true;
  if (drawing) return;
  drawing = true;
  main.setAttribute("aria-busy", "true");
  while (outdated) {
    outdated = false;
    await drawOnce();
  }
  main.removeAttribute("aria-busy");
  drawing = false;
}

async function describeLog() {
  const [about, span] = await Promise.all([ask("about"), ask("span")]);
  const label = document.getElementById("log-name");
  fill(
    label,
    name(about.location.split("/").at(-1)),
    about.origin && about.origin !== "decided" && h("span.badge.plain", about.origin),
  );
  label.title = plainText(about.location);
  timebar.showSpan(span);
  return { ...about, ...span, now_ms: span.last_ms };
}

async function readSpan() {
  const span = await ask("span");
  Object.assign(log, span, { now_ms: span.last_ms });
  timebar.showSpan(span);
}

async function catchUp() {
  const started = performance.now();
  await draw();
  await settled();
  // The server may share its cores with the writer, so it is left alone for most of the time.
  const now = performance.now();
  restsUntilMs = now + Math.min(REST_PER_WORK * (now - started), LONGEST_REST_MS);
}

async function follow(wasLost = false) {
  if (document.hidden || drawing) return setTimeout(follow, POLL_MS, wasLost);
  try {
    if (log) await readSpan();
    if (wasLost) tell(null);
    const isBehind = !route().at && (drawnSeq !== log?.last_seq || performance.now() >= ticksAtMs);
    if (!log || wasLost || (isBehind && performance.now() >= restsUntilMs)) await catchUp();
    setTimeout(follow, POLL_MS);
  } catch (error) {
    tell(`${error.message} What is shown may be out of date.`);
    setTimeout(follow, 3 * POLL_MS, true);
  }
}

const KEYS = {
  ...timebar.KEYS,
  ...Object.fromEntries(Object.keys(VIEWS).map((view, at) => [at + 1, () => visit(hrefTo(view))])),
  "/": () => main.querySelector("input")?.focus(),
};

addEventListener("keydown", (press) => {
  const isTyping = press.target.matches("input:not([type=range]), select");
  if (isTyping || press.ctrlKey || press.metaKey || press.altKey || !Object.hasOwn(KEYS, press.key)) return;
  press.preventDefault();
  if (press.repeat && press.timeStamp - lastPressMs < timebar.MOVES_APART_MS) return;
  lastPressMs = press.timeStamp;
  KEYS[press.key]();
});
addEventListener("routechange", () => {
  restsUntilMs = 0;
  draw();
});
fill(
  document.getElementById("tabs"),
  tabs.map(([, tab]) => tab),
);
fitTopBar(document.querySelector(".top"), document.getElementById("now"));
draw().then(follow);
