// Finds the moment that the address names, and has the view show it. With no moment named, it follows the log.

import { plainText } from "./bidi.js";
import { badge, byId, failure, fill, h, link, name } from "./dom.js";
import { fitTopBar } from "./fitting.js";
import { beginFollowing, isHeld, released, restAfter } from "./hold.js";
import { serverIsLost, serverSays } from "./notices.js";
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
import "./zone-box.js";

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
const PATIENCE_MS = 4000;
const IDLE_REDRAW_MS = 10_000; // Waits go on growing while a live writer has nothing to write.
const LONGEST_REST_MS = 60_000;
const main = byId("view");
const progress = byId("progress");
const titled = (view) => view[0].toUpperCase() + view.slice(1);
const tabs = Object.keys(VIEWS).map((view) => [view, h("a", titled(view))]);

let log = null;
let mounted = null;
let drawing = false;
let outdated = false;
let drawnSeq = null;
let drawnMs = null;
let mustRedraw = false;
let ticksAtMs = Infinity;
let restsUntilMs = 0;
let lastPressMs = 0;

function mount(place) {
  const view = place.view ?? "queues";
  for (const [each, tab] of tabs) {
    tab.setAttribute("href", hrefTo(each));
    tab.ariaCurrent = each === view ? "page" : null;
  }
  if (!Object.hasOwn(VIEWS, view)) throw new Error(`There is no view named ${view}. Choose one above.`);
  const make = view === "applications" && place.app ? applicationView : VIEWS[view];
  document.title = plainText(`${make === applicationView ? place.app : titled(view)} · schedlog`);
  byId("title").textContent = document.title;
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
    const moment = await withProgress(progress, "Reading the log", timebar.momentOf(place.at));
    if (moment.seq > log.last_seq) await readSpan();
    log.now_ms = Math.max(log.now_ms, moment.time_ms);
    await released();
    timebar.showSpan(log);
    timebar.showMoment(moment, place.at);
    [drawnSeq, drawnMs, ticksAtMs] = [moment.seq, moment.time_ms, performance.now() + IDLE_REDRAW_MS];
    moment.at = asWhen(pinned(moment));
    moment.standsStill = Boolean(log.no_writer) && moment.time_ms >= log.now_ms;
    await mounted.show(place, moment, log);
  } catch (error) {
    mounted = null;
    drawnSeq = log?.last_seq; // It is tried again when the log grows.
    drawnMs = Infinity;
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
  const label = byId("log-name");
  fill(
    label,
    name(about.location.split("/").at(-1)),
    about.imported && badge("imported"),
    about.origin === "derived" && badge(about.redacted ? "redacted" : "what-if"),
  );
  label.title = plainText(about.location);
  timebar.showSpan(span);
  serverSays(span);
  return { ...about, ...span };
}

/** Nothing that one server said is shown beside another's answers. Of another log, no moment or name is kept either. */
function startAfresh(isSameLog) {
  const { view } = route();
  if (!isSameLog) history.replaceState(null, "", hrefTo(view, { at: null }));
  location.reload();
  return new Promise(() => {});
}

async function readSpan() {
  const span = await ask("span");
  if (!log) return;
  if (span.log_id !== log.log_id || span.server_id !== log.server_id) await startAfresh(span.log_id === log.log_id);
  mustRedraw ||= Boolean(span.no_writer) !== Boolean(log.no_writer);
  Object.assign(log, span);
}

async function catchUp() {
  const started = performance.now();
  [mustRedraw, restsUntilMs] = [false, started + LONGEST_REST_MS];
  beginFollowing();
  await draw();
  await settled();
  restsUntilMs = performance.now() + Math.min(restAfter(started), LONGEST_REST_MS);
}

function follow() {
  const now = performance.now();
  const isBehind = !route().at && (drawnSeq !== log?.last_seq || (log.now_ms > drawnMs && now >= ticksAtMs));
  if (log) serverSays(log, isBehind && !getSelection().isCollapsed);
  if (isHeld()) return;
  if (log) timebar.showSpan(log);
  if (!drawing && (!log || mustRedraw || (isBehind && now >= restsUntilMs))) catchUp();
}

/** It never waits for a view, so that a slow one cannot hide that the writer or the server has gone. */
async function poll() {
  if (document.hidden) return setTimeout(poll, POLL_MS);
  // A suspended server still takes connections, so its requests hang and never fail.
  const overdue = setTimeout(serverIsLost, PATIENCE_MS, "schedlog ui is not answering. Is it suspended, or very busy?");
  try {
    await readSpan();
    follow();
    setTimeout(poll, POLL_MS);
  } catch (error) {
    serverIsLost(error.message);
    mustRedraw = true;
    setTimeout(poll, 3 * POLL_MS);
  } finally {
    clearTimeout(overdue);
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
fill(byId("tabs"), tabs.map(([, tab]) => tab));
fitTopBar(document.querySelector(".top"), byId("now"));
draw();
setTimeout(poll, POLL_MS);
