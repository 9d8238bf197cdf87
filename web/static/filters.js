// The fields above a list.

import { h } from "./dom.js";
import { resourceName } from "./format.js";
import { change, route } from "./route.js";

/** Fields whose values are the address's. They are built once, so that typing is never interrupted. */
export class Filters {
  element = h("form.filters", { onsubmit: (submit) => submit.preventDefault() });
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

  offerResources(resources, chosen) {
    return this.offer(
      "resource",
      [...new Set([...resources, chosen])].map((each) => [each, resourceName(each)]),
    );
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
