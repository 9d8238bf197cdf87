// The address holds the view, the moment and every filter. Nothing else remembers them.

import { iso } from "./format.js";

export const route = () => Object.fromEntries(new URLSearchParams(location.search));

function query(values) {
  const given = Object.entries(values).filter(([, value]) => value !== null && value !== undefined && value !== "");
  return new URLSearchParams(given).toString().replaceAll("%3A", ":");
}

/** The address with these changes. A null drops a part. */
export const hrefWith = (changes) => `?${query({ ...route(), ...changes })}`;

/** Another view at the same moment. */
export const hrefTo = (view, values = {}) => `?${query({ view, at: route().at, tz: route().tz, ...values })}`;

export function visit(href, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", href);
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

addEventListener("popstate", () => dispatchEvent(new Event("routechange")));

addEventListener("click", (click) => {
  const href = click.target.closest("a")?.getAttribute("href");
  if (!href?.startsWith("?") || click.ctrlKey || click.metaKey || click.shiftKey || click.altKey) return;
  click.preventDefault();
  visit(href);
});
