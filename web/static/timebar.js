// The slider, the steps and the line that says which event the moment is.

import { byId, fill, h, prose, seqLink } from "./dom.js";
import { iso, stamp, time } from "./format.js";
import { dropTyped, showInBox, typed } from "./moment-box.js";
import { say } from "./notices.js";
import { asWhen, ask, change, hrefWith, pinned, route } from "./route.js";
import { zone } from "./zone.js";

const MOST_NOTCHES = 1000;
// Browsers refuse more than about a hundred changes of address in ten seconds.
export const MOVES_APART_MS = 110;
const slider = byId("slider");

let span = null;
let moment = null;
let momentAt;
let dragging = false;
let run = null;
let stepping = Promise.resolve();
let nextMove = null;
let lastMoveMs = -Infinity;

// A checkpoint holds the state after the event before the log's first.
const firstSeq = () => Math.max(span.first_seq - 1, 1);
// A log of one instant has only its events to move through.
const isInstant = () => span.now_ms <= span.first_ms;
const range = () => (isInstant() ? [firstSeq(), span.last_seq] : [span.first_ms, span.now_ms]);
const notches = () => Number(slider.max);

function atNotch(notch) {
  const [first, last] = range();
  const place = first + ((last - first) * notch) / notches();
  if (notch === notches()) return span.now_ms > span.last_ms ? null : span.last_seq;
  if (isInstant()) return Math.round(place);
  const unit = last - first > 1000 * MOST_NOTCHES ? 1000 : 1;
  return iso(Math.max(first, Math.round(place / unit) * unit));
}

function goTo(at, partOf) {
  dropTyped();
  change({ at }, { run: partOf });
}

export const momentOf = (at) => ask("moment", { at: asWhen(at), tz: zone() });

/** The moment that the reader last chose, even if it is not drawn yet. Null if the log has no such moment. */
async function momentMeant() {
  await typed();
  const { at } = route();
  return moment && momentAt === at ? moment : momentOf(at).catch(() => null);
}

/** Each step waits for the one before, since the first may have to ask which event a time is. */
function step(by) {
  stepping = stepping.then(async () => {
    await typed();
    const { at } = route();
    const from = /^\d+$/.test(at ?? "") ? Number(at) : (await momentMeant())?.seq;
    if (!from || !span || at !== route().at) return;
    const to = Math.min(Math.max(from + by, firstSeq()), span.last_seq);
    change({ at: to }, { run: "steps" });
  }).catch(reportError);
}

function paint() {
  slider.style.setProperty("--share", `${(100 * slider.value) / notches()}%`);
}

export function showSpan(latest) {
  span = latest;
  slider.disabled = false;
  // With more notches than places to be, an arrow key would fall back to where it was.
  slider.max = Math.min(Math.max(range()[1] - range()[0], 1), MOST_NOTCHES);
  const [first, last] = range().map((end) => (isInstant() ? `#${end}` : time(end)));
  say(byId("span-start"), first);
  say(byId("span-end"), last);
  if (moment) placeSlider();
}

function placeSlider() {
  const [first, last] = range();
  const share = last > first && route().at ? ((isInstant() ? moment.seq : moment.time_ms) - first) / (last - first) : 1;
  if (!dragging && nextMove === null && momentAt === route().at) slider.value = share * notches();
  slider.setAttribute("aria-valuetext", `${stamp(moment.time_ms)}, event ${moment.seq}`);
  paint();
}

/** `at` is what the address said when it was asked for. The reader may have moved on since. */
export function showMoment(shown, at) {
  [moment, momentAt] = [shown, at];
  placeSlider();
  showInBox(moment.time_ms);
  const told = ({ seq, type, text }) => [seqLink(seq), h("span.type", type), prose(text, { title: text })];
  const { event, notable } = moment;
  const bookkeeping = [seqLink(event.seq), h("span", `${event.type}. Last change:`)];
  fill(byId("now"), "After", notable && bookkeeping, told(notable ?? event));
}

export function showNoMoment() {
  moment = null;
  showInBox(null);
  fill(byId("now"), "No moment is shown.");
}

async function copyLink(button) {
  await stepping;
  const meant = await momentMeant();
  const href = hrefWith(meant ? { at: pinned(meant), offset: route().offset } : {});
  const copied = await navigator.clipboard?.writeText(new URL(href, location).href).then(
    () => true,
    () => false,
  );
  // Without a clipboard, as on plain HTTP to another machine, the address bar holds the same link.
  if (!copied) history.replaceState(null, "", href);
  button.textContent = copied ? "Copied" : "In the URL";
  setTimeout(() => (button.textContent = "Copy link"), 2000);
}

slider.addEventListener("input", () => {
  paint();
  const move = () => {
    [nextMove, lastMoveMs] = [null, performance.now()];
    goTo(atNotch(Number(slider.value)), run);
  };
  nextMove ??= setTimeout(move, lastMoveMs + MOVES_APART_MS - performance.now());
});
slider.addEventListener("pointerdown", () => ([dragging, run] = [true, Symbol("drag")]));
slider.addEventListener("keydown", () => (run = "slider keys"));
for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => (dragging = false));
byId("first").addEventListener("click", () => span && goTo(firstSeq()));
byId("back").addEventListener("click", () => step(-1));
byId("forward").addEventListener("click", () => step(1));
byId("latest").addEventListener("click", () => goTo(null));
byId("copy").addEventListener("click", (click) => copyLink(click.currentTarget));

export const KEYS = { ",": () => step(-1), ".": () => step(1), t: () => byId("when").focus() };
