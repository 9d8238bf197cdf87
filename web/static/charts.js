// Charts over time, drawn by Chart.js: a line marks the moment, a click moves it and a drag chooses a stretch.

import { plainText } from "./bidi.js";
import { fill, h, name } from "./dom.js";
import { stamp, time } from "./format.js";
import { offsetMs } from "./zone.js";

const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];
const TICKS_MS = [
  ...[1, 10, 100, 500],
  ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((count) => count * unit)),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 7, 14, 28, 56, 91, 182, 364].map((count) => count * DAY),
];
const LEAST_DRAG = 6;

let library = null;
const loadLibrary = () =>
  (library ??= new Promise((loaded, failed) => {
    const onerror = () => {
      library = null;
      failed(new Error("The chart library did not load."));
    };
    document.head.append(h("script", { src: "chart.js", onload: loaded, onerror }));
  }));

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** Round times in the chosen zone, which the library's own time axis would show in the browser's zone. */
function timeAxis(start, end, width) {
  const most = Math.max(2, Math.floor(width / 130));
  const step = TICKS_MS.find((length) => (end - start) / length <= most) ?? Math.ceil((end - start) / most / DAY) * DAY;
  const ticks = [];
  for (let local = Math.ceil((start + offsetMs(start)) / step) * step; ; local += step) {
    // Short steps keep one offset, so that an hour which the clocks skip or repeat is ticked evenly.
    const value = local - offsetMs(step > HOUR ? local - offsetMs(local) : start);
    if (value > end) break;
    ticks.push({ value });
  }
  const [from, to] = step >= DAY ? [0, 10] : end - start > DAY ? [5, 16] : [11, step >= MINUTE ? 16 : undefined];
  return {
    type: "linear",
    min: start,
    max: end,
    offset: false,
    stacked: true,
    afterBuildTicks: (axis) => (axis.ticks = ticks),
    ticks: { callback: (value) => time(value).slice(from, to), maxRotation: 0, color: colour("quiet") },
    grid: { display: false },
    border: { color: colour("line") },
  };
}

/** The library's own legend cuts long names, and cannot be copied from. A click hides or shows a series. */
const legendKeys = (chart) =>
  chart.data.datasets.map(({ label, backgroundColor, borderColor, borderDash }, at) => {
    const onclick = ({ currentTarget: key }) => {
      chart.setDatasetVisibility(at, !chart.isDatasetVisible(at));
      key.ariaPressed = chart.isDatasetVisible(at);
      chart.update();
    };
    const line = { height: 0, "border-top": `2px dashed ${borderColor}` };
    const style = borderDash ? line : { background: backgroundColor };
    return h("button.key", { "aria-pressed": "true", onclick }, h("i", { style }), name(label));
  });

/** The library does not wrap a tooltip, and one that is wider than the chart is cut. */
function tooltipLines(text, width) {
  const most = Math.max(Math.floor(width / 12), 12);
  const line = new RegExp(`.{1,${most}}(?= |$)|.{1,${most}}`, "gsu");
  return text.match(line).map((each) => ` ${plainText(each.trim())}`);
}

export class TimeChart {
  #canvas = h("canvas", { role: "img" });
  #marker = h(".marker", { hidden: "" });
  #brush = h(".brush", { hidden: "" });
  #plot = h(".chart", this.#canvas, this.#marker, this.#brush);
  #legend = h(".keys.legend");
  element = h("div", this.#plot, this.#legend);
  #chart = null;
  #describe = null;
  #momentMs = null;

  constructor({ onPick, onBrush }) {
    let down = null;
    const pixel = (pointer) => {
      const { left, right } = this.#chart.chartArea;
      return Math.min(Math.max(pointer.offsetX, left), right);
    };
    const ms = (x) => Math.round(this.#chart.scales.x.getValueForPixel(x));
    this.#canvas.addEventListener("pointerdown", (pointer) => {
      if (pointer.button || !this.#chart?.isPointInArea({ x: pointer.offsetX, y: pointer.offsetY })) return;
      down = pixel(pointer);
      this.#canvas.setPointerCapture(pointer.pointerId);
    });
    this.#canvas.addEventListener("pointermove", (pointer) => {
      if (down !== null && onBrush)
        this.#place(this.#brush, Math.min(down, pixel(pointer)), Math.abs(pixel(pointer) - down));
    });
    this.#canvas.addEventListener("pointerup", (pointer) => {
      if (down === null) return;
      const [left, right] = [down, pixel(pointer)].sort((a, b) => a - b);
      if (onBrush && right - left >= LEAST_DRAG && ms(left) < ms(right)) onBrush(ms(left), ms(right));
      else onPick(ms(pixel(pointer)));
    });
    this.#canvas.addEventListener("lostpointercapture", () => {
      down = null;
      this.#brush.hidden = true;
    });
    const repaint = () => {
      if (this.element.isConnected) {
        addEventListener("themechange", repaint);
        return this.#paint();
      }
      // Either would keep a view that was left from being freed.
      removeEventListener("themechange", repaint);
      this.#chart?.destroy();
      this.#chart = null;
    };
    new ResizeObserver(repaint).observe(this.#plot);
  }

  /** `describe()` gives {type, label, start, end, datasets, format, max, stepSize}, again for each theme. */
  async draw(describe) {
    await loadLibrary();
    this.#describe = describe;
    if (this.element.isConnected) this.#paint();
  }

  mark(momentMs) {
    this.#momentMs = momentMs;
    const axis = this.#chart?.scales.x;
    if (axis && momentMs >= axis.min && momentMs <= axis.max)
      this.#place(this.#marker, axis.getPixelForValue(momentMs), 0);
    else this.#marker.hidden = true;
  }

  #place(overlay, left, width) {
    const { top, height } = this.#chart.chartArea;
    Object.assign(overlay.style, { left: `${left}px`, width: `${width}px`, top: `${top}px`, height: `${height}px` });
    overlay.hidden = false;
  }

  #paint() {
    if (!this.#describe) return;
    const { type, label, start, end, datasets, format, max, stepSize } = this.#describe();
    const [width, height] = [this.#plot.clientWidth, this.#plot.clientHeight];
    this.#canvas.setAttribute("aria-label", label);
    this.#chart?.destroy();
    Object.assign(this.#canvas, { width, height });
    Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
    const y = {
      stacked: true,
      beginAtZero: true,
      grace: "4%",
      max,
      ticks: {
        includeBounds: false,
        callback: format,
        color: colour("quiet"),
        maxTicksLimit: 7,
        stepSize,
        precision: type === "bar" ? 0 : undefined,
      },
      grid: { color: colour("line") },
      border: { display: false },
    };
    const callbacks = {
      title: ([item]) => item && `From ${stamp(item.raw.from ?? item.parsed.x)}`,
      label: (item) => tooltipLines(`${item.dataset.label}: ${format(item.parsed.y)}`, width),
    };
    const options = {
      responsive: false,
      animation: false,
      parsing: false,
      interaction: { mode: "index", intersect: false },
      elements: { point: { radius: 0, hoverRadius: 0 } },
      scales: { x: timeAxis(start, Math.max(end, start + 1), width), y },
      plugins: {
        legend: { display: false },
        tooltip: { callbacks, filter: (item) => item.parsed.y !== null },
      },
    };
    this.#chart = new Chart(this.#canvas, { type, data: { datasets }, options });
    fill(this.#legend, legendKeys(this.#chart));
    this.mark(this.#momentMs);
  }
}
