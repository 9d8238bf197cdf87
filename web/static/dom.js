// Builds elements. Strings only ever become text, so no name in a log can be markup.

import { number } from "./format.js";
import { change, hrefTo, hrefWith, route } from "./route.js";

/** h("td.number", {title}, "text", child). Attributes are optional, and children that are null or false are left out. */
export function h(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(content[0]?.constructor === Object ? content.shift() : {})) {
    if (name === "style") for (const [property, setting] of Object.entries(value)) element.style.setProperty(property, setting);
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== null && value !== undefined && value !== false) element.setAttribute(name, value);
  }
  element.append(...kept(content));
  return element;
}

const kept = (children) => children.flat(Infinity).filter((child) => child !== null && child !== undefined && child !== false);

/** Replaces the content, and keeps the keyboard's place if the same link is still there. */
export function fill(element, ...children) {
  const focused = element.contains(document.activeElement) ? document.activeElement : null;
  element.replaceChildren(...kept(children));
  if (!focused || focused.isConnected) return;
  const twin = [...element.querySelectorAll(focused.localName)].find((each) => each.textContent === focused.textContent);
  (twin ?? document.getElementById("view")).focus({ preventScroll: true });
}

export const link = (href, ...content) => h("a", { href }, ...content);
export const name = (text) => h("bdi.name", text);
export const appLink = (app, values) => link(hrefTo("applications", { app, ...values }), name(app));
export const nodeLink = (node) => link(hrefTo("nodes", { node }), name(node));
export const seqLink = (seq) => h("a.seq", { href: hrefTo("events", { at: seq, event: seq, type: "all" }) }, `#${seq}`);
export const badge = (text, tone) => h(`span.badge.${tone ?? "plain"}`, text);
export const empty = (...content) => h("p.empty", ...content);
export const failure = (error) => h("p.failure", { role: "alert" }, error.message);
export const card = (title, ...content) => h("section.card", title && h("h2", title), ...content);
export const facts = (pairs) => h("dl.facts", kept(pairs.map((pair) => pair && h("div", h("dt", pair[0]), h("dd", pair[1])))));
export const swatch = (kind, ...label) => h("span.key", h(`i.${kind}`), ...label);

/** A column is [heading, cell of a row, class]. */
export function table(columns, rows, rowAttributes = () => ({})) {
  const styled = (tag, kind) => (kind ? `${tag}.${kind}` : tag);
  const heads = columns.map(([heading, , kind]) => h(styled("th", kind), { scope: "col" }, heading));
  const line = (row) => h("tr", rowAttributes(row), columns.map(([, cell, kind]) => h(styled("td", kind), [cell(row)])));
  return h(".scroll", h("table", h("thead", h("tr", heads)), h("tbody", rows.map(line))));
}

/** Links to the pages before and after one. `pinned` adds to their addresses. */
export function pager({ rows, offset, total, size, more }, part = "offset", pinned = {}) {
  const end = offset + rows.length;
  const hasNext = total === undefined ? more : end < total;
  if (!offset && !hasNext) return null;
  const to = (label, start) => h("a.button", { href: hrefWith({ [part]: start || null, ...pinned }) }, label);
  return h(
    "nav.pager",
    { "aria-label": "Pages" },
    h("span", `${number(offset + 1)} to ${number(end)}${total === undefined ? "" : ` of ${number(total)}`}`),
    offset > 0 && to("Previous", Math.max(0, offset - size)),
    hasNext && to("Next", end),
  );
}

/** Fields whose values are the address's. They are built once, so that typing is never interrupted. */
export class Filters {
  element = h("form.filters", { role: "search", onsubmit: (submit) => submit.preventDefault() });
  #fields = new Map();

  /** A `live` field filters as one types; any other when it is left or Enter is pressed. */
  text(part, label, { live = false, ...attributes } = {}) {
    let timer;
    const input = h("input", { type: "search", spellcheck: "false", autocomplete: "off", ...attributes });
    const commit = () => input.value !== (route()[part] ?? "") && this.#set(part, input.value, live);
    input.addEventListener("change", commit);
    input.addEventListener("input", () => {
      clearTimeout(timer);
      if (live || !input.value) timer = setTimeout(commit, 150);
    });
    return this.#add(part, label, input);
  }

  /** Choices are [value, label]; the first is the default. */
  select(part, label, choices = []) {
    const select = h("select", { onchange: () => this.#set(part, select.value) });
    this.#add(part, label, select);
    return this.offer(part, choices);
  }

  offer(part, choices) {
    const select = this.#fields.get(part);
    if (String(choices.map(([value]) => value)) !== String([...select.options].map((option) => option.value))) {
      select.replaceChildren(...choices.map(([value, label]) => h("option", { value }, label)));
    }
    return this.sync();
  }

  sync() {
    for (const [part, field] of this.#fields) {
      if (field === document.activeElement && field.localName === "input") continue;
      field.value = route()[part] ?? field.options?.[0]?.value ?? "";
    }
    return this;
  }

  #set(part, value, replace = false) {
    change({ [part]: value, offset: null }, { replace });
  }

  #add(part, label, field) {
    this.#fields.set(part, field);
    this.element.append(h("label", h("span", label), field));
    return this;
  }
}
