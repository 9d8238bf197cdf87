// Says what the server is doing while an answer is slow.

import { percent } from "./format.js";
import { ask } from "./route.js";

const SLOW_MS = 400;

/** Waits for `work`. Meanwhile it keeps `element` told, with `doing` if the server reports nothing more exact. */
export async function withProgress(element, doing, work) {
  let timer;
  const tell = async () => {
    const [busy] = await ask("busy").catch(() => []);
    if (timer === null) return;
    element.textContent = `${busy?.doing ?? doing}… ${busy?.share ? percent(busy.share) : ""}`;
    element.hidden = false;
    timer = setTimeout(tell, SLOW_MS);
  };
  timer = setTimeout(tell, SLOW_MS);
  try {
    return await work;
  } finally {
    clearTimeout(timer);
    timer = null;
    element.hidden = true;
  }
}
