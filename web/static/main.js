// Finds the moment that the address names, and has the view show it. With no moment named, it follows the log.

import { failure, fill, h, link, name } from "./dom.js";
import { percent } from "./format.js";
import { asWhen, ask, hrefTo, hrefWith, route, visit } from "./route.js";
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
const main = document.getElementById("view");
const notice = document.getElementById("notice");
const titled = (view) => view[0].toUpperCase() + view.slice(1);

let log = null;
let mounted = null;
let drawing = false;
let outdated = false;

function tell(text) {
  notice.textContent = text ?? "";
  notice.hidden = !text;
}

function mount(place) {
  const view = place.view ?? "queues";
  const current = (each) => (each === view ? "page" : null);
  const tabs = Object.keys(VIEWS).map((each) => h("a", { href: hrefTo(each), "aria-current": current(each) }, titled(each)));
  fill(document.getElementById("tabs"), tabs);
  if (!Object.hasOwn(VIEWS, view)) throw new Error(`There is no view named ${view}. Choose one above.`);
  const make = view === "applications" && place.app ? applicationView : VIEWS[view];
  document.title = `${make === applicationView ? place.app : titled(view)} · schedlog`;
  if (mounted?.make !== make) {
    mounted = { make, ...make() };
    fill(main, mounted.element);
    scrollTo(0, 0);
  }
}

async function findMoment(at) {
  const watch = setInterval(async () => {
    const [work] = await ask("busy").catch(() => []);
    if (drawing && watching) tell(`${work?.doing ?? "Reading the log"}… ${work?.share ? percent(work.share) : ""}`);
  }, 400);
  let watching = true;
  try {
    return await ask("moment", { at });
  } finally {
    watching = false;
    clearInterval(watch);
    tell(null);
  }
}

async function drawOnce() {
  const place = route();
  try {
    mount(place);
    log ??= await describeLog();
    const moment = await findMoment(asWhen(place.at));
    if (moment.seq > log.last_seq) await readSpan();
    timebar.showMoment(moment, !outdated && !timebar.hasMovedOn());
    // An offset or the end would move between one question and the next, if the log grew.
    moment.at = !place.at || /^[+-]/.test(place.at) ? `#${moment.seq}` : asWhen(place.at);
    await mounted.show(place, moment, log);
  } catch (error) {
    mounted = null;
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
  fill(label, name(about.location.split("/").at(-1)), about.origin !== "decided" && h("span.badge.plain", about.origin));
  label.title = about.location;
  timebar.showSpan(span);
  ask("queue_names").then(
    ({ rows }) => fill(document.getElementById("queue-names"), rows.map((value) => h("option", { value }))),
    () => {}, // They are only suggestions, and the view reports the same error.
  );
  return { ...about, ...span };
}

async function readSpan() {
  const span = await ask("span");
  const grew = span.last_seq !== log.last_seq;
  Object.assign(log, span);
  timebar.showSpan(span);
  return grew;
}

async function follow(wasLost) {
  let isLost = false;
  if (!document.hidden && !drawing) {
    try {
      const grew = log && (await readSpan());
      if (wasLost) tell(null);
      if (!log || wasLost || (grew && !route().at)) await draw();
    } catch (error) {
      isLost = true;
      tell(`${error.message} What is shown may be out of date.`);
    }
  }
  setTimeout(follow, isLost || !log ? 3 * POLL_MS : POLL_MS, isLost || (wasLost && (document.hidden || drawing)));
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
  KEYS[press.key]();
});
addEventListener("routechange", draw);
draw().then(follow);
