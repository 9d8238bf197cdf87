// Holds back a redraw: after heavy work, and under a selection or a pressed button, which it would take away.

export const pause = (ms) => new Promise((done) => setTimeout(done, ms));

// The server may share its cores with the writer, so it is left alone for most of the time.
export const restAfter = (startedMs) => 4 * (performance.now() - startedMs);

let isPressed = false;
let isReadersMove = true;

export const isHeld = () => isPressed || !getSelection().isCollapsed;

/** From now until the reader next moves, what is drawn was not asked for. */
export const beginFollowing = () => (isReadersMove = false);

/** Waits until an answer may be drawn. One that the reader asked for never waits. */
export async function released() {
  while (!isReadersMove && isHeld()) await pause(50);
}

for (const type of ["pointerdown", "pointermove", "pointerup", "pointercancel"])
  addEventListener(type, (pointer) => (isPressed = pointer.buttons === 1 && !pointer.target.closest?.("select")));
addEventListener("routechange", () => (isReadersMove = true));
