// A part of the page that loads by itself, and says when it is out of date, slow or has failed.

import { failure, fill, h } from "./dom.js";
import { pause, released } from "./hold.js";
import { withProgress } from "./progress.js";
import { ask } from "./route.js";

export class Panel {
  element = h(".panel");
  #content = h(".content");
  #wait = h("p.progress", { role: "status", hidden: "" });
  #options;
  #wanted = null;
  #shown = null;
  #running = null;

  /** It asks only once the question has stayed the same for `restMs`. `onFailure` clears what it drew elsewhere. */
  constructor({ doing = "Loading", restMs = 0, onFailure } = {}) {
    this.#options = { doing, restMs, onFailure };
    this.element.append(this.#wait, this.#content);
  }

  /**
   * Asks the question unless its answer is already shown, and fills the panel with what `draw` makes of it.
   * One question is under way at a time. Of those that come meanwhile, only the last is asked.
   */
  load(question, values, draw) {
    this.#wanted = { key: JSON.stringify([question, values]), question, values, draw };
    return (this.#running ??= withProgress(this.#wait, this.#options.doing, this.#run()));
  }

  clear() {
    this.#wanted = this.#shown = null;
    fill(this.#content);
  }

  async #run() {
    this.element.setAttribute("aria-busy", "true");
    let asked;
    do {
      asked = this.#wanted;
      await (this.#options.restMs && pause(this.#options.restMs));
      if (asked === this.#wanted) await this.#show(asked);
    } while (this.#wanted && asked !== this.#wanted && this.element.isConnected);
    this.element.removeAttribute("aria-busy");
    this.#running = null;
  }

  async #show({ key, question, values, draw }) {
    try {
      const answer = key === this.#shown?.key ? this.#shown.answer : await ask(question, values);
      await released();
      if (!this.#wanted || !this.element.isConnected) return;
      this.#shown = { key, answer };
      const drawn = await draw(answer);
      if (drawn !== this.#content.firstChild) fill(this.#content, drawn);
    } catch (error) {
      this.#shown = null;
      if (this.#wanted) fill(this.#content, failure(error));
      this.#options.onFailure?.();
    }
  }
}

/** Waits until nothing on the page is loading. */
export async function settled() {
  while (document.querySelector("[aria-busy]")) await pause(50);
}
