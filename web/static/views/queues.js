// The queue tree at the moment, and one queue's use over time.

import { TimeChart, colour } from "../charts.js";
import { badge, card, empty, fill, h, link, name, pager, swatch, table } from "../dom.js";
import { Filters } from "../filters.js";
import { amount, duration, inZone, isBytes, iso, number, resourceName, zone } from "../format.js";
import { Panel } from "../panel.js";
import { asWhen, change, hrefTo, hrefWith } from "../route.js";

const LINES = { max: ["bad", [6, 4]], guaranteed: ["text", [2, 3]], capacity: ["quiet", [6, 4]] };

function meter(queue, scale) {
  const share = (value) => `${Math.min(100, (100 * value) / scale)}%`;
  const tick = (kind) => queue[kind] !== null && h(`i.tick.${kind}`, { style: { left: share(queue[kind]) } });
  const used = queue.allocated ?? 0;
  return h(
    ".meter",
    { "aria-hidden": "true" },
    h("i.pending", { style: { width: share(used + (queue.pending ?? 0)) } }),
    h(queue.max !== null && used > queue.max ? "i.used.over" : "i.used", { style: { width: share(used) } }),
    tick("guaranteed"),
    tick("max"),
  );
}

function tree(answer, chosen, search) {
  if (!answer.rows.length)
    return empty(search ? "No queue matches at this moment." : "No queue has been configured yet at this moment.");
  const isPartial = search || answer.offset; // A queue's parent may then be missing.
  const scale =
    Math.max(...answer.rows.map((queue) => Math.max(queue.allocated ?? 0, queue.guaranteed ?? 0, queue.max ?? 0))) || 1;
  const figure = (part, none) => (queue) =>
    queue[part] === null ? h("span.quiet", none) : amount(answer.resource, queue[part]);
  const title = (queue) => {
    const parts = queue.path.split(".");
    const label = h(
      "a",
      { href: hrefWith({ queue: queue.path }), title: queue.path, onclick: () => scrollTo(0, 0) },
      name(isPartial ? queue.path : parts.at(-1)),
    );
    return h(
      queue.leaf ? ".twig" : ".twig.parent",
      { style: { "--depth": search ? 0 : parts.length - 1 } },
      label,
      queue.draining && badge("draining", "warn"),
    );
  };
  const apps = (queue) =>
    link(
      hrefTo("applications", { queue: queue.path, state: "live" }),
      `${number(queue.running_apps)}${queue.max_apps ? ` of ${number(queue.max_apps)}` : ""} running`,
    );
  const columns = [
    ["Queue", title],
    [
      h(".keys", ...["used", "pending", "guaranteed", "max"].map((kind) => swatch(kind, kind))),
      (queue) => meter(queue, scale),
      "wide",
    ],
    ["Used", figure("allocated", "0"), "number"],
    ["Pending", figure("pending", "0"), "number"],
    ["Guaranteed", figure("guaranteed", "none"), "number"],
    ["Max", figure("max", "none"), "number"],
    ["Applications", apps, "number.roomy"],
  ];
  return [table(columns, answer.rows, (queue) => ({ "aria-current": queue.path === chosen && "true" })), pager(answer)];
}

function stack(usage, resource) {
  // The last value is repeated at the window's end, so that its step is drawn too.
  const points = (values) =>
    [...values, values.at(-1)].map((y, at) => ({ x: Math.min(usage.start_ms + at * usage.step_ms, usage.end_ms), y }));
  const layers = usage.layers.map(({ name: label, values }, at) => ({
    label: label.replace(`${usage.queue}.`, ""),
    data: points(values),
    backgroundColor: colour(label === "placeholders" ? "placeholder" : `series-${at + 1}`),
    borderWidth: 0,
    fill: at ? "-1" : "origin",
    stepped: true,
    stack: "used",
    order: 1,
  }));
  const lines = Object.entries(usage.lines).map(([label, values]) => ({
    label,
    data: points(values),
    borderColor: colour(LINES[label][0]),
    backgroundColor: "transparent",
    borderDash: LINES[label][1],
    borderWidth: 1.5,
    stepped: true,
    stack: label,
  }));
  const sums = usage.layers[0].values.map((_, at) => usage.layers.reduce((sum, layer) => sum + layer.values[at], 0));
  const top = Math.max(1, ...sums, ...Object.values(usage.lines).flat());
  return {
    type: "line",
    label: `Use of ${resourceName(resource)} in ${usage.queue} over time. The table below has this moment's figures.`,
    start: usage.start_ms,
    end: usage.end_ms,
    datasets: [...layers, ...lines],
    format: (value) => amount(resource, value),
    stepSize: isBytes(resource) ? 2 ** Math.ceil(Math.log2(top / 5)) : undefined,
  };
}

export function queuesView() {
  const filters = new Filters()
    .select("resource", "Resource")
    .text("from", "From", { placeholder: "the start" })
    .text("to", "To", { placeholder: "the end" });
  const finder = new Filters().text("search", "Find", { live: true, names: ["queue"], placeholder: "part of a path" });
  const chart = new TimeChart({
    onPick: (ms) => change({ at: iso(ms) }),
    onBrush: (from, to) => change({ from: inZone(iso(from)), to: inZone(iso(to)) }),
  });
  const [heading, hint, reset] = [h("span", "Use over time"), h("p.hint"), h("span")];
  const onFailure = () => {
    fill(heading, "Use over time");
    fill(hint);
  };
  const [history, now] = [new Panel({ doing: "Summing the usage", onFailure }), new Panel()];
  let drawn = null;
  let chartedSeq = 0;
  let chartedMs = -Infinity;

  async function drawHistory(usage, resource) {
    fill(heading, `Use of ${resourceName(resource)} in `, name(usage.queue));
    hint.textContent = "";
    if (usage.step_ms && usage.end_ms <= usage.start_ms)
      return empty("No time passes in this stretch, so there is nothing to chart.");
    if (!usage.layers.length)
      return empty(`Nothing in this queue had used any ${resourceName(resource)} by the end of this stretch.`);
    hint.textContent = `Each step is the mean of ${duration(usage.step_ms)}. Drag to zoom, or click to go to a moment.`;
    if (drawn !== usage) await chart.draw(() => stack(usage, resource));
    drawn = usage;
    return chart.element;
  }

  async function show(place, moment, log) {
    const { queue, search, offset } = place;
    // On a live log the chart grows only when the moment leaves it, so that moving through the past sums nothing again.
    if (moment.seq > chartedSeq || chartedSeq > log.last_seq) chartedSeq = place.at ? log.last_seq : moment.seq;
    if (moment.time_ms > chartedMs) chartedMs = log.now_ms;
    filters.sync();
    finder.sync();
    chart.mark(moment.time_ms);
    fill(
      reset,
      (place.from || place.to) && h("a.button", { href: hrefWith({ from: null, to: null }) }, "Show all time"),
    );
    await now.load("queues", { at: moment.at, resource: place.resource, search, offset }, (answer) => {
      const { resource, resources } = answer;
      filters.offerResources(resources, resource);
      const values = {
        queue,
        resource,
        start: asWhen(place.from),
        end: asWhen(place.to),
        at_least: place.to ? null : chartedSeq,
        tz: zone(),
        as_of: place.to ? null : chartedMs, // It only makes the question a new one, when time passes on a quiet log.
      };
      history.load("usage", values, (usage) => drawHistory(usage, resource));
      return tree(answer, queue ?? "root", search);
    });
  }

  const above = card(null, h(".heading", h("h2", heading), filters.element, reset), history.element, hint);
  const below = card(null, h(".heading", h("h2", "Queues at this moment"), finder.element), now.element);
  return { element: h(".view", above, below), show };
}
