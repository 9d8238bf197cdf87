// The fields above a list.

import { empty, h, link, name } from "./dom.js";
import { resourceName } from "./format.js";
import { change, hrefWith, route } from "./route.js";
import { TextField } from "./text-field.js";

/** Fields whose values are the address's. They are built once, so that typing is never interrupted. */
export class Filters {
  element = h("form.filters", {
    onsubmit: (submit) => submit.preventDefault(),
    onrevert: () => this.#texts.forEach((field) => field.revert()),
  });
  #texts = [];
  #selects = new Map();
  #labels = new Map();

  /**
   * A `live` field filters as one types; any other when it is left or Enter is pressed. `names` lists the kinds of name
   * to suggest. An `exact` field takes only a whole name: the one that fits what is typed, or one chosen from those.
   * `complete(text)` gives the value that a typed text stands for.
   */
  text(part, label, options = {}) {
    const field = new TextField(part, options, (value, replace) => this.#set(part, value, replace));
    this.#texts.push(field);
    this.element.append(this.#labelled(part, label, field.input), field.suggestions?.element ?? "");
    return this;
  }

  /** Choices are [value, label]; the first is the default. */
  select(part, label, choices = []) {
    const select = h("select", { onchange: () => this.#set(part, select.value) });
    this.#selects.set(part, select);
    this.element.append(this.#labelled(part, label, select));
    return this.offer(part, choices);
  }

  offer(part, choices) {
    const select = this.#selects.get(part);
    if (String(choices.map(([value]) => value)) !== String([...select.options].map((option) => option.value))) {
      select.replaceChildren(...choices.map(([value, label]) => h("option", { value }, label)));
    }
    return this.sync();
  }

  offerResources(resources, chosen) {
    return this.offer("resource", [...new Set([...resources, chosen])].map((each) => [each, resourceName(each)]));
  }

  sync() {
    for (const field of this.#texts) field.sync();
    for (const [part, select] of this.#selects) select.value = route()[part] ?? select.options[0]?.value ?? "";
    return this;
  }

  /** Says which of these filters have left a list empty, and offers to lift each. It is null if none is in force. */
  noMatch(noun, parts, when = "at this moment") {
    const inForce = parts.filter((part) => route()[part]);
    const told = (part, at) => {
      const value = this.#selects.get(part)?.selectedOptions[0]?.text ?? route()[part];
      return [at ? " and " : "", `${this.#labels.get(part)} “`, name(value), "”"];
    };
    const lift = (part) => [" ", link(hrefWith({ [part]: null, offset: null }), `Clear ${this.#labels.get(part)}.`)];
    return inForce.length ? empty(`No ${noun} ${when} matches `, inForce.map(told), ".", inForce.map(lift)) : null;
  }

  #labelled(part, label, field) {
    this.#labels.set(part, label);
    return h("label", h("span", label), field);
  }

  #set(part, value, replace = false) {
    change({ [part]: value, offset: null }, { replace });
  }
}

const revert = (form) => form.dispatchEvent(new Event("revert"));

addEventListener("popstate", () => document.querySelectorAll(".filters").forEach(revert));
// Names that were offered after their field was left stay until the reader turns to something else.
addEventListener("pointerdown", (press) => {
  for (const form of document.querySelectorAll(".filters:has(.suggestions:not([hidden])):not(:focus-within)"))
    if (!form.contains(press.target)) revert(form);
});
