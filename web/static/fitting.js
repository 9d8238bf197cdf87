// Layout that depends on how long the log's names are, which a style sheet cannot know.

/** Puts each row on several lines whenever the table is too wide for its box, so that no name is cut at the edge. */
export function stackWhenTooWide(box) {
  // The box itself cannot be observed, since stacking changes its height.
  const ruler = box.appendChild(document.createElement("div"));
  new ResizeObserver(() => {
    box.style.minHeight = `${box.offsetHeight}px`; // If the page shrank while it is measured, it would scroll.
    box.classList.remove("stacked");
    box.classList.toggle("stacked", box.scrollWidth > box.clientWidth);
    box.style.minHeight = "";
  }).observe(ruler);
  return box;
}

/** Lets a line of the top bar wrap. It keeps its greatest height, so that the view stays still as the moment moves. */
export function fitTopBar(bar, line) {
  new ResizeObserver(() => {
    line.style.minHeight = `${line.getBoundingClientRect().height}px`;
    document.documentElement.style.setProperty("--top-bar", `${bar.offsetHeight}px`);
  }).observe(bar);
  addEventListener("resize", () => (line.style.minHeight = ""));
}
