// The list of names under a field, which the pointer or the arrow keys choose from.

import { fill, h, name } from "./dom.js";

let made = 0;

export class Suggestions {
  #note = h("p.hint", { role: "status" });
  #list = h("div", { role: "listbox", id: `suggestions-${++made}`, "aria-label": "Suggestions" });
  // A press would take the focus from the field, which would then be left with half a name.
  element = h(".suggestions", { hidden: "", onmousedown: (press) => press.preventDefault() }, this.#note, this.#list);
  #input;
  #onChoose;
  #names = [];
  #active = -1;

  constructor(input, onChoose) {
    [this.#input, this.#onChoose] = [input, onChoose];
    Object.assign(input, { role: "combobox", ariaAutoComplete: "list", ariaExpanded: false });
    input.setAttribute("aria-controls", this.#list.id);
    input.addEventListener("keydown", (press) => {
      const by = { ArrowDown: 1, ArrowUp: -1 }[press.key];
      if (!by || !this.#names.length) return;
      press.preventDefault();
      this.#activate(this.#active < 0 && by < 0 ? this.#names.length - 1 : (this.#active + by) % this.#names.length);
    });
  }

  /** The name that the arrow keys are on, if any. */
  get active() {
    return this.#names[this.#active];
  }

  show(names, note) {
    const option = (each, at) =>
      h("div", { role: "option", id: `${this.#list.id}-${at}`, onclick: () => this.#onChoose(each) }, name(each));
    const active = this.active;
    this.#names = names;
    fill(this.#note, note);
    fill(this.#list, names.map(option));
    this.element.hidden = !names.length && !note;
    this.#input.ariaExpanded = names.length > 0;
    this.#activate(names.indexOf(active));
    if (!this.element.hidden) this.#place();
  }

  close() {
    this.show([]);
  }

  #place() {
    const { offsetLeft, offsetTop, offsetHeight } = this.#input;
    const { style } = this.element;
    Object.assign(style, { left: `${offsetLeft}px`, top: `${offsetTop + offsetHeight}px` });
    const beyond = this.element.getBoundingClientRect().right - document.documentElement.clientWidth + 12;
    if (beyond > 0) style.left = `${offsetLeft - beyond}px`;
  }

  #activate(at) {
    const options = [...this.#list.children];
    this.#active = at;
    options.forEach((option, each) => (option.ariaSelected = each === at));
    this.#input.setAttribute("aria-activedescendant", options[at]?.id ?? "");
    options[at]?.scrollIntoView({ block: "nearest" });
  }
}
