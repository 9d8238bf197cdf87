// A field whose text is one part of the address. Once the reader stops typing in it, it shows what is in force.

import { h } from "./dom.js";
import { counted, number } from "./format.js";
import { asWhen, ask, route } from "./route.js";
import { Suggestions } from "./suggestions.js";

const PAUSE_MS = 150;

export class TextField {
  input;
  suggestions = null;
  #part;
  #options;
  #set;
  #timer;
  #turn = 0; // Each edit begins a turn, and an answer that comes from an earlier one is dropped.
  #isEdited = false;
  #hasPushed = false;
  #isAsking = false;

  /** `set(value, replace)` puts a value in the address. `Filters.text` describes the options. */
  constructor(part, { live = false, names, exact = false, complete = (text) => text, ...attributes }, set) {
    [this.#part, this.#options, this.#set] = [part, { live, names, exact, complete }, set];
    this.input = h("input", { type: "search", spellcheck: "false", autocomplete: "off", ...attributes });
    if (names) this.suggestions = new Suggestions(this.input, (chosen) => this.#take(chosen));
    this.input.addEventListener("input", () => this.#edit());
    this.input.addEventListener("keydown", (press) => this.#press(press));
    this.input.addEventListener("blur", () => this.#leave());
  }

  /** Shows what is in force, unless the reader is typing. */
  sync() {
    if (!this.#isEdited && this.input.value !== this.#inForce) this.input.value = this.#inForce;
  }

  /** Drops whatever was typed and is not in force. */
  revert() {
    this.#interrupt();
    this.#isEdited = this.#hasPushed = false;
    this.suggestions?.close();
    this.sync();
  }

  get #inForce() {
    return route()[this.#part] ?? "";
  }

  #interrupt() {
    clearTimeout(this.#timer);
    return ++this.#turn;
  }

  #edit() {
    this.#interrupt();
    this.#isEdited = true;
    this.#timer = setTimeout(() => {
      const text = this.input.value.trim();
      if (this.#options.live || !text) this.#apply(text);
      if (this.suggestions) this.#suggest();
    }, PAUSE_MS);
  }

  #press(press) {
    if (press.isComposing) return;
    if (press.key === "Enter") {
      press.preventDefault();
      if (this.suggestions?.active) this.#take(this.suggestions.active);
      else this.#commit();
    } else if (press.key === "Escape" && (this.#isEdited || this.suggestions?.element.hidden === false)) {
      press.preventDefault(); // Otherwise the browser empties the field, which lifts the filter.
      this.revert();
    }
  }

  #leave() {
    if (!document.hasFocus()) return; // The reader is in another window, perhaps to copy the rest of a name.
    if (this.#isEdited) this.#commit();
    else this.revert();
  }

  /** A run of typing is one step for Back. */
  #apply(value) {
    if (value === this.#inForce || !this.input.isConnected) return;
    this.#set(value, this.#hasPushed);
    this.#hasPushed = this.#options.live;
  }

  #take(value) {
    this.#apply(value);
    this.revert();
  }

  async #commit() {
    const typed = this.input.value;
    if (!this.#options.exact || !typed.trim()) return this.#take(this.#options.complete(typed.trim()));
    const turn = this.#interrupt();
    this.input.form.setAttribute("aria-busy", "true");
    const found = await this.#ask("name", typed).catch((error) => ({ problem: error.message, offers: [] }));
    this.input.form.removeAttribute("aria-busy");
    if (turn !== this.#turn) return;
    if (found.name) return this.#take(found.name);
    if (this.input !== document.activeElement) this.revert();
    this.suggestions.show(found.offers, `${found.problem}${found.offers.length ? " Choose one:" : ""}`);
  }

  /** One question is under way at a time, so fast typing cannot queue up work on the server. */
  async #suggest() {
    const [turn, part] = [this.#turn, this.input.value.trim()];
    if (!part) return this.suggestions.close();
    if (this.#isAsking) return;
    this.#isAsking = true;
    // They are only suggestions, and the view reports the same error.
    const { rows, total } = await this.#ask("names", part).catch(() => ({ rows: [], total: 0 }));
    this.#isAsking = false;
    if (!this.#isEdited) return;
    if (part !== this.input.value.trim()) return this.#suggest();
    if (turn !== this.#turn) return;
    const note = total > rows.length && `The first ${number(rows.length)} of ${counted(total, "name")}`;
    this.suggestions.show(total === 1 && rows[0] === this.#inForce ? [] : rows, note);
  }

  #ask(question, part) {
    return ask(question, { kinds: this.#options.names.join(), part, at: asWhen(route().at) });
  }
}
