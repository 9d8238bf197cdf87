// The slider, the steps and the line that says which event the moment is.

import { fill, h, prose, seqLink } from "./dom.js";
import { iso, stamp, time } from "./format.js";
import { change, hrefWith, pinned, route } from "./route.js";

const MOST_NOTCHES = 1000;
// Browsers refuse more than about a hundred changes of address in ten seconds.
export const MOVES_APART_MS = 110;
const byId = (id) => document.getElementById(id);
const slider = byId("slider");
const when = byId("when");

let span = null;
let moment = null;
let dragging = false;
let nextMove = null;
let lastMoveMs = -Infinity;

// A checkpoint holds the state after the event before the log's first.
const firstSeq = () => Math.max(span.first_seq - 1, 1);
// A log of one instant has only its events to move through.
const isInstant = () => span.last_ms <= span.first_ms;
const range = () => (isInstant() ? [firstSeq(), span.last_seq] : [span.first_ms, span.last_ms]);
const notches = () => Number(slider.max);

function atNotch(notch) {
  const [first, last] = range();
  const place = first + ((last - first) * notch) / notches();
  if (notch === notches()) return span.last_seq;
  if (isInstant()) return Math.round(place);
  const unit = last - first > 1000 * MOST_NOTCHES ? 1000 : 1;
  return iso(Math.max(first, Math.round(place / unit) * unit));
}

function step(by) {
  const { at } = route();
  const from = /^\d+$/.test(at ?? "") ? Number(at) : moment?.seq;
  if (from && span) change({ at: Math.min(Math.max(from + by, firstSeq()), span.last_seq) }, { replace: true });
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
  byId("span-start").textContent = span.first_seq > 1 ? `${first} · begins at a checkpoint after #${firstSeq()}` : first;
  byId("span-end").textContent = last;
  if (moment) placeSlider();
}

function placeSlider() {
  const [first, last] = range();
  const share = last > first ? ((isInstant() ? moment.seq : moment.time_ms) - first) / (last - first) : 1;
  if (!dragging && !hasMovedOn()) slider.value = share * notches();
  slider.setAttribute("aria-valuetext", `${stamp(moment.time_ms)}, event ${moment.seq}`);
  paint();
}

/** `isCurrent` is false if the reader has moved on since it was asked for. */
export function showMoment(shown, isCurrent) {
  moment = shown;
  if (isCurrent) placeSlider();
  if (when !== document.activeElement) when.value = stamp(moment.time_ms);
  byId("latest").setAttribute("aria-pressed", !route().at);
  const told = ({ seq, type, text }) => [seqLink(seq), h("span.type", type), prose(text, { title: text })];
  const { event, notable } = moment;
  const bookkeeping = [seqLink(event.seq), h("span", `${event.type}. Last change:`)];
  fill(byId("now"), "After", notable && bookkeeping, told(notable ?? event));
}

export function showNoMoment() {
  moment = null;
  when.value = route().at ?? "";
  fill(byId("now"), "No moment is shown.");
}

async function copyLink(button) {
  const href = hrefWith(moment ? { at: pinned(moment) } : {});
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
    change({ at: atNotch(Number(slider.value)) }, { replace: true });
  };
  nextMove ??= setTimeout(move, lastMoveMs + MOVES_APART_MS - performance.now());
});
slider.addEventListener("pointerdown", () => (dragging = true));
for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => (dragging = false));
byId("first").addEventListener("click", () => span && change({ at: firstSeq() }));
byId("back").addEventListener("click", () => step(-1));
byId("forward").addEventListener("click", () => step(1));
byId("latest").addEventListener("click", () => change({ at: null }));
byId("copy").addEventListener("click", (click) => copyLink(click.currentTarget));
byId("go").addEventListener("submit", (submit) => {
  submit.preventDefault();
  slider.focus();
  change({ at: when.value.trim().replace(/^#\s*|^now$/i, "") });
});
when.addEventListener("focus", () => when.select());

export const KEYS = { ",": () => step(-1), ".": () => step(1), t: () => when.focus() };
export const hasMovedOn = () => nextMove !== null;
