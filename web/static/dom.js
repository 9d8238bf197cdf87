// Builds elements. Strings only ever become text, so no name in a log can be markup or turn a sentence round.

import { boxControls, canReorder, isolatedWords, plainText } from "./bidi.js";
import { stackWhenTooWide } from "./fitting.js";
import { inZone, number } from "./format.js";
import { hrefTo, hrefWith } from "./route.js";

const LONGEST_UNWRAPPED = 26;

export const byId = (id) => document.getElementById(id);

/** h("td.number", {title}, "text", child). Attributes are optional. Null or false children are left out. */
export function h(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(content[0]?.constructor === Object ? content.shift() : {})) {
    if (name === "style")
      for (const [property, setting] of Object.entries(value)) element.style.setProperty(property, setting);
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "title" && value) element.title = plainText(inZone(String(value)));
    else if (value !== null && value !== undefined && value !== false) element.setAttribute(name, value);
  }
  element.append(...kept(content));
  return element;
}

const kept = (children) =>
  children
    .flat(Infinity)
    .filter((child) => child !== null && child !== undefined && child !== false)
    .map((child) => (typeof child === "string" ? inZone(child) : child))
    .map((child) => (typeof child === "string" && canReorder(child) ? isolatedWords(child) : child));

/** Replaces the content. What was stacked, scrolled or unfolded stays so, and the focus stays on its link. */
export function fill(element, ...children) {
  const focused = element.contains(document.activeElement) ? document.activeElement : null;
  const twins = () =>
    [...element.querySelectorAll(focused.localName)].filter((each) => each.textContent === focused.textContent);
  const place = focused && twins().indexOf(focused);
  const all = (selector) => [...element.querySelectorAll(selector)];
  const stacked = all(".scroll").map((each) => each.matches(".stacked"));
  const scrolled = all(".scroll, pre").map((each) => [each.scrollLeft, each.scrollTop]);
  const unfolded = all("details").map((each) => each.open);
  element.replaceChildren(...kept(children));
  all(".scroll").forEach((each, at) => stacked[at] && each.classList.add("stacked"));
  all("details").forEach((each, at) => (each.open = unfolded[at] ?? each.open));
  all(".scroll, pre").forEach((each, at) => scrolled[at]?.some(Boolean) && each.scrollTo(...scrolled[at]));
  if (!focused || focused.isConnected) return;
  (twins()[place] ?? twins()[0] ?? byId("view")).focus({ preventScroll: true });
}

export const link = (href, ...content) => h("a", { href }, ...content);
export const button = (href, label) => h("a.button", { href }, label);

/** A name is never cut, since real ones differ anywhere. A long one wraps if it must. */
export function name(text) {
  const isLong = text?.length > LONGEST_UNWRAPPED;
  const element = isLong ? h("bdi.name.long", { style: { "--letters": text.length } }) : h("bdi.name");
  element.append(...boxControls(text ?? ""));
  return element;
}

/** A sentence from the log. It reads left to right, whatever names it holds. */
export const prose = (text, attributes = {}) => h("bdi", { dir: "ltr", ...attributes }, text);
/** Names are used again, so `values` should say which one is meant, by `app_seq` or `ask_seq`. */
export const appLink = (app, values) => link(hrefTo("applications", { app, ...values }), name(app));
export const nodeLink = (node) => link(hrefTo("nodes", { node }), name(node));
export const seqLink = (seq) => h("a.seq", { href: hrefTo("events", { at: seq, event: seq, type: "all" }) }, `#${seq}`);
export const badge = (text, tone) => h(`span.badge.${tone ?? "plain"}`, text);
export const empty = (...content) => h("p.empty", ...content);
export const failure = (error) => h("p.failure", { role: "alert" }, error.message);
export const card = (title, ...content) => h("section.card", title && h("h2", title), ...content);
export const facts = (pairs) =>
  h("dl.facts", kept(pairs.map((pair) => pair && h("div", h("dt", pair[0]), h("dd", pair[1])))));
export const swatch = (kind, ...label) => h("span.key", h(`i.${kind}`), ...label);
/** A bar that repeats a figure beside it. `filled("used", 0.5)` is a part of one. */
export const meter = (...parts) => h(".meter", { "aria-hidden": "true" }, parts);
export const filled = (kind, share) => h(`i.${kind}`, { style: { width: `${Math.min(100, 100 * share)}%` } });

/** Shows or hides the detail beside a list, and keeps it in sight. Closing it leads back to the place in the list. */
export function showDetail(layout, chosen = "") {
  const [detail, before] = [layout.lastChild, layout.dataset.chosen ?? ""];
  if (chosen === before) return;
  const isBeside = () => getComputedStyle(detail).position === "sticky";
  const wasBeside = isBeside();
  if (!before) layout.dataset.scrolled = scrollY;
  layout.dataset.chosen = chosen;
  layout.classList.toggle("open", Boolean(chosen));
  detail.scrollTop = 0;
  if (wasBeside || isBeside()) return;
  if (!chosen) return scrollTo(0, Number(layout.dataset.scrolled));
  const { top } = detail.getBoundingClientRect();
  const covered = parseFloat(getComputedStyle(document.documentElement).scrollPaddingTop) || 0;
  if (top < covered || top > innerHeight / 2) detail.scrollIntoView();
}

/** A column is [heading, cell of a row, class]. */
export function table(columns, rows, rowAttributes = () => ({})) {
  const styled = (tag, kind) => (kind ? `${tag}.${kind}` : tag);
  const heads = columns.map(([heading, , kind]) => h(styled("th", kind), { scope: "col" }, heading));
  const line = (row) =>
    h(
      "tr",
      rowAttributes(row),
      columns.map(([heading, cell, kind]) =>
        h(styled("td", kind), { "data-heading": typeof heading === "string" && heading }, [cell(row)]),
      ),
    );
  return stackWhenTooWide(h(".scroll", h("table", h("thead", h("tr", heads)), h("tbody", rows.map(line)))));
}

/** Links to the pages before and after one. `pinned` adds to their addresses. */
export function pager({ rows, offset, total, size, more }, part = "offset", pinned = {}) {
  const end = offset + rows.length;
  const hasNext = total === undefined ? more : end < total;
  if (!offset && !hasNext) return null;
  const toTop = (click) => click.target.closest(".card").scrollIntoView();
  const to = (label, start) =>
    h("a.button", { href: hrefWith({ [part]: start || null, ...pinned }), onclick: toTop }, label);
  return h(
    "nav.pager",
    { "aria-label": "Pages" },
    h("span", `${number(offset + 1)} to ${number(end)}${total === undefined ? "" : ` of ${number(total)}`}`),
    offset > 0 && to("Previous", Math.max(0, offset - size)),
    hasNext && to("Next", end),
  );
}
