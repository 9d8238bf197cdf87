// The lines under the time bar, and the Latest button's light: what the reader must know to trust the view.

import { byId, fill, h, prose } from "./dom.js";
import { route } from "./route.js";
import { zone } from "./zone.js";

const said = new Map();
const troubles = { server: null, writer: null };
let isPaused = false;

/** The command line's sentences put a command between backticks. */
const withCommands = (text) => text.split(/`(schedlog [^`]*)`/).map((part, at) => (at % 2 ? h("code", part) : part));

/** The same words are not written again, which would clear a selection and have a screen reader repeat them. */
export function say(element, text) {
  if (said.get(element) === text) return;
  said.set(element, text);
  fill(element, text && prose(withCommands(text)));
  element.hidden = !text;
}

function showNotices() {
  const { at, tz } = route();
  const trouble = troubles.server ?? troubles.writer;
  const badZone = tz && tz !== zone() && `There is no time zone ${tz}, so times are in UTC.`;
  say(byId("notice"), [trouble, badZone].filter(Boolean).join(" "));
  byId("latest").setAttribute("aria-pressed", !at && !trouble && !isPaused);
  const label = !at && !trouble && isPaused ? "Paused" : "Latest";
  if (byId("latest").textContent !== label) byId("latest").textContent = label;
}

export function serverIsLost(cause) {
  troubles.server = `${cause} What is shown may be out of date.`;
  showNotices();
}

/** `paused` says that the view is behind the log because the reader has selected text. */
export function serverSays({ no_writer: gone, writer_problem: stuck, beginning }, paused = false) {
  Object.assign(troubles, { server: null, writer: gone ?? stuck });
  isPaused = paused;
  say(byId("beginning"), beginning);
  showNotices();
}

addEventListener("routechange", () => {
  isPaused = false;
  showNotices();
});
