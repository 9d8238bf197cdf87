// The address holds the view, the moment and every filter. Nothing else remembers them.

import { iso } from "./format.js";

export const route = () => Object.fromEntries(new URLSearchParams(location.search));

function query(values) {
  const given = Object.entries(values).filter(([, value]) => value !== null && value !== undefined && value !== "");
  return new URLSearchParams(given).toString().replaceAll("%3A", ":");
}

// A page of such a list is counted back from its moment, so at another moment it means nothing.
const isPagedByTime = ({ view, app }) => ["events", "placeholders"].includes(view) || (view === "applications" && !app);

/** The address with these changes. A null drops a part. Another moment starts at the first page by default. */
export function hrefWith(changes) {
  const place = route();
  const moves = "at" in changes && String(changes.at ?? "") !== (place.at ?? "");
  return `?${query({ ...place, ...(moves && isPagedByTime(place) && { offset: null }), ...changes })}`;
}

/** Another view at the same moment. */
export const hrefTo = (view, values = {}) => `?${query({ view, at: route().at, tz: route().tz, ...values })}`;

let lastRun = null;

/** Visits in a row that name the same `run`, such as those of one drag, are one step for the Back button. */
export function visit(href, { replace = false, run = null } = {}) {
  if (href !== location.search) {
    history[replace || (run && run === lastRun) ? "replaceState" : "pushState"](null, "", href);
    lastRun = run;
  }
  dispatchEvent(new Event("routechange"));
}

export const change = (changes, options) => visit(hrefWith(changes), options);

/** In the address a bare number is a seq, since # would end the query. */
export const asWhen = (at) => (/^\d+$/.test(at ?? "") ? `#${at}` : at);

/** A time between events, or else a seq. Unlike an offset or the end, it stays put when the log grows. */
export const pinned = ({ seq, time_ms: ms, event }) => (ms > event.time_ms ? iso(ms) : String(seq));

export async function ask(question, values = {}) {
  let response;
  try {
    response = await fetch(`api/${question}?${query(values)}`);
  } catch {
    throw new Error("schedlog ui is not answering. Is it still running?");
  }
  const isJson = response.headers.get("content-type") === "application/json";
  if (response.ok) return response.json();
  throw new Error(isJson ? (await response.json()).error : await response.text());
}

addEventListener("popstate", () => {
  lastRun = null;
  dispatchEvent(new Event("routechange"));
});

addEventListener("click", (click) => {
  const href = click.target.closest("a")?.getAttribute("href");
  if (!href?.startsWith("?") || click.ctrlKey || click.metaKey || click.shiftKey || click.altKey) return;
  click.preventDefault();
  visit(href);
});
