// A part of the page that loads by itself, and says when it is out of date, slow or has failed.

import { failure, fill, h } from "./dom.js";
import { percent } from "./format.js";
import { ask } from "./route.js";

const SLOW_MS = 400;

export class Panel {
  element = h(".panel");
  #content = h(".content");
  #wait = h("p.progress", { role: "status", hidden: "" });
  #doing;
  #wanted = null;
  #shown = null;
  #running = null;

  constructor(doing = "Loading") {
    this.#doing = doing;
    this.element.append(this.#wait, this.#content);
  }

  /**
   * Asks the question unless its answer is already shown, and fills the panel with what `draw` makes of it.
   * One question is under way at a time. Of those that come meanwhile, only the last is asked.
   */
  load(question, values, draw) {
    this.#wanted = { key: JSON.stringify([question, values]), question, values, draw };
    return (this.#running ??= this.#run().finally(() => (this.#running = null)));
  }

  /** Marks what is shown as no longer true, before its successor is asked for. */
  outdate() {
    this.element.setAttribute("aria-busy", "true");
  }

  clear() {
    this.#wanted = this.#shown = null;
    this.element.removeAttribute("aria-busy");
    fill(this.#content);
  }

  async #run() {
    this.outdate();
    const watch = setInterval(() => this.#tellProgress(), SLOW_MS);
    for (let asked; this.#wanted && asked !== this.#wanted; ) {
      asked = this.#wanted;
      try {
        const answer = asked.key === this.#shown?.key ? this.#shown.answer : await ask(asked.question, asked.values);
        if (!this.#wanted || !this.element.isConnected) break;
        this.#shown = { key: asked.key, answer };
        const drawn = await asked.draw(answer);
        if (drawn !== this.#content.firstChild) fill(this.#content, drawn);
      } catch (error) {
        this.#shown = null;
        if (this.#wanted) fill(this.#content, failure(error));
      }
    }
    clearInterval(watch);
    this.#wait.hidden = true;
    this.element.removeAttribute("aria-busy");
  }

  async #tellProgress() {
    const [work] = await ask("busy").catch(() => []);
    if (!this.#running) return;
    this.#wait.textContent = work ? `${work.doing}… ${work.share === null ? "" : percent(work.share)}` : `${this.#doing}…`;
    this.#wait.hidden = false;
  }
}
