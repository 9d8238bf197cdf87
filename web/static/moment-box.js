// The box that shows the moment and takes another. What is typed is checked before the view leaves where it is.

import { byId } from "./dom.js";
import { iso, stamp, time } from "./format.js";
import { say } from "./notices.js";
import { asWhen, ask, change, route } from "./route.js";
import { zone } from "./zone.js";

const box = byId("when");
const problem = byId("when-problem");

let shownMs = null;
let isEdited = false;
let latestEntry = null;
let checking = null;

/** Resolves once what was last typed is in the address or has been refused. */
export const typed = () => checking;

/** Forgets an entry that is still being checked, since the reader has gone elsewhere. */
export const dropTyped = () => (latestEntry = null);

function complain(message) {
  say(problem, message);
  box.ariaInvalid = message ? "true" : null;
}

function showInForce() {
  isEdited = false;
  box.value = shownMs === null ? (route().at ?? "") : stamp(shownMs);
}

/** A box in use is left alone while the log is followed. */
export function showInBox(ms) {
  shownMs = ms;
  if (box !== document.activeElement) showInForce();
}

/** Puts the date of the moment shown before a time that has none. Any other text stays as it is. */
export const onDayShown = (text) =>
  shownMs !== null && /^([01]?\d|2[0-3]):[0-5]\d/.test(text) ? `${time(shownMs).split(" ")[0]} ${text}` : text;

/** The address gets a full time, so that it means the same whatever day or zone is shown later. */
async function addressOf(text) {
  const at = text.replace(/^#\s*(?=\d+$)|^now$/i, "");
  if (!at) return null;
  const { seq, time_ms: ms } = await ask("locate", { at: asWhen(onDayShown(at)), tz: zone() });
  return seq ?? (/^[+-]/.test(at) ? at : iso(ms));
}

/** With `mayCorrect`, a refused text is put back in the box for the reader to correct. */
async function enter(mayCorrect) {
  const entry = (latestEntry = { text: box.value.trim() });
  isEdited = false;
  try {
    const at = await addressOf(entry.text);
    if (entry === latestEntry) change({ at });
  } catch (error) {
    if (entry !== latestEntry) return;
    complain(error.message);
    if (!mayCorrect) return showInForce();
    box.value = entry.text;
    box.focus();
  }
}

function revert() {
  dropTyped();
  complain(null);
  showInForce();
}

box.form.addEventListener("submit", (submit) => {
  submit.preventDefault();
  checking = enter(true);
  byId("slider").focus();
});
box.addEventListener("focus", () => box.select());
box.addEventListener("input", () => {
  isEdited = true;
  complain(null);
});
box.addEventListener("blur", () => {
  if (box === document.activeElement) return; // Only the window was left.
  if (isEdited) checking = enter(false);
  else if (box.ariaInvalid) revert();
  else showInForce();
});
box.addEventListener("keydown", (press) => {
  if (press.key !== "Escape") return;
  revert();
  box.blur();
});
addEventListener("routechange", () => complain(null));
addEventListener("popstate", () => {
  revert();
  box.blur();
});
