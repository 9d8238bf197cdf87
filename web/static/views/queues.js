// The queue tree at the moment, and one queue's use over time.

import { TimeChart, colour } from "../charts.js";
import {
  appLink, badge, button, card, empty, fill, filled, h, link, meter, name, pager, swatch, table,
} from "../dom.js";
import { Filters } from "../filters.js";
import { amount, counted, duration, inZone, isBytes, iso, number, resourceName, stamp } from "../format.js";
import { onDayShown } from "../moment-box.js";
import { Panel } from "../panel.js";
import { asWhen, change, hrefTo, hrefWith } from "../route.js";
import { zone } from "../zone.js";

const LINES = { max: ["bad", [6, 4]], guaranteed: ["text", [2, 3]], capacity: ["quiet", [6, 4]] };
// A line this many times as high as the use would flatten it, and so is left above the scale.
const FAR_ABOVE = 3;

function bar(queue, scale) {
  const tick = (kind) =>
    queue[kind] !== null && h(`i.tick.${kind}`, { style: { left: `${(100 * queue[kind]) / scale}%` } });
  const used = queue.allocated ?? 0;
  return meter(
    queue.held && filled("held", (used + queue.pending) / scale),
    filled("pending", (used + (queue.pending ?? 0) - (queue.held ?? 0)) / scale),
    filled(queue.max !== null && used > queue.max ? "used.over" : "used", used / scale),
    tick("guaranteed"),
    tick("max"),
  );
}

function planNote({ app, key, start_ms: start, seq, nodes }) {
  const when = start === null ? "no known start" : `start at ${stamp(start)}`;
  return h(
    "p.plan.hint",
    link(hrefWith({ at: seq }), "Planned"),
    ": ",
    appLink(app, { why: key, app_seq: seq }),
    `, ${when}`,
    nodes.length > 0 && [", holds ", link(hrefTo("nodes", { standing: "planned" }), counted(nodes.length, "node"))],
  );
}

/** What counts against maxapplications is not what runs: a gang counts while it still gathers its placeholders. */
function applications({ path, apps, running_apps: taken, max_apps: most }) {
  const { Running: running = 0, ...others } = apps;
  const states = Object.entries(others).sort();
  const counts = [["Running", running], ...states].map(([state, count]) => `${number(count)} ${state.toLowerCase()}`);
  return [
    link(hrefTo("applications", { queue: path, state: "live" }), counts.join(", ")),
    most && h(".hint", `${number(taken)} of ${number(most)} against maxapplications`),
  ];
}

function tree(answer, chosen, search, onChoose) {
  const isPartial = search || answer.offset; // A queue's parent may then be missing.
  const scale =
    Math.max(...answer.rows.map((queue) => Math.max(queue.allocated ?? 0, queue.guaranteed ?? 0, queue.max ?? 0))) || 1;
  const figure = (heading, part, none, note = () => null) => [
    heading,
    (queue) => [queue[part] === null ? h("span.quiet", none) : amount(answer.resource, queue[part]), note(queue)],
    "number",
  ];
  const held = (queue) => queue.held && h(".hint", `${amount(answer.resource, queue.held)} of it held`);
  const kinds = ["used", "pending", ...(answer.rows.some((queue) => queue.held) ? ["held"] : []), "guaranteed", "max"];
  const title = (queue) => {
    const parts = queue.path.split(".");
    const label = h(
      "a",
      { href: hrefWith({ queue: queue.path }), title: queue.path, onclick: onChoose },
      name(isPartial ? queue.path : parts.at(-1)),
    );
    return h(
      queue.leaf ? ".twig" : ".twig.parent",
      { style: { "--depth": search ? 0 : parts.length - 1 } },
      label,
      queue.draining && badge("draining", "warn"),
    );
  };
  const columns = [
    ["Queue", title],
    [
      h(".keys", ...kinds.map((kind) => swatch(kind, kind))),
      (queue) => [bar(queue, scale), queue.plan && planNote(queue.plan)],
      "wide",
    ],
    figure("Used", "allocated", "0"),
    figure("Pending", "pending", "0", held),
    figure("Guaranteed", "guaranteed", "none"),
    figure("Max", "max", "none"),
    ["Applications", applications, "number.roomy"],
  ];
  return [table(columns, answer.rows, (queue) => ({ "aria-current": queue.path === chosen && "true" })), pager(answer)];
}

/** Returns the top of the scale, which fits the use and the lines near it, and the levels of each line above that. */
function scaleOf({ layers, lines }) {
  const peak = Math.max(...layers[0].values.map((_, at) => layers.reduce((sum, layer) => sum + layer.values[at], 0)));
  const near = Object.values(lines)
    .flat()
    .filter((level) => !peak || level <= peak * FAR_ABOVE);
  const top = Math.max(peak, ...near) || 1;
  const beyond = Object.entries(lines).map(([label, levels]) => [label, levels.filter((level) => level > top)]);
  return { top, beyond: beyond.filter(([, levels]) => levels.length) };
}

function linesAbove(usage, resource) {
  const told = ([label, levels]) => {
    const ends = new Set([Math.min(...levels), Math.max(...levels)].map((level) => amount(resource, level)));
    return `${label} ${[...ends].join(" to ")}`;
  };
  const { beyond } = scaleOf(usage);
  return beyond.length ? `Above the scale: ${beyond.map(told).join(", ")}` : "";
}

function stack(usage, resource) {
  // The last value is repeated at the window's end, so that its step is drawn too.
  const points = (values) =>
    [...values, values.at(-1)].map((y, at) => ({ x: Math.min(usage.start_ms + at * usage.step_ms, usage.end_ms), y }));
  const layers = usage.layers.map(({ name: label, kind, values }, at) => ({
    label: label.replace(`${usage.queue}.`, ""),
    data: points(values),
    backgroundColor: colour(kind === "placeholders" ? "placeholder" : `series-${at + 1}`),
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
  const { top, beyond } = scaleOf(usage);
  return {
    type: "line",
    label: `Use of ${resourceName(resource)} in ${usage.queue} over time. The table below has this moment's figures.`,
    start: usage.start_ms,
    end: usage.end_ms,
    datasets: [...layers, ...lines],
    format: (value) => amount(resource, value),
    max: beyond.length ? top * 1.04 : undefined,
    stepSize: isBytes(resource) ? 2 ** Math.ceil(Math.log2(top / 5)) : undefined,
  };
}

export function queuesView() {
  const filters = new Filters()
    .select("resource", "Resource")
    .text("from", "From", { placeholder: "the start", complete: onDayShown })
    .text("to", "To", { placeholder: "the end", complete: onDayShown });
  const finder = new Filters().text("search", "Find", { live: true, names: ["queue"], placeholder: "part of a path" });
  const chart = new TimeChart({
    onPick: (ms) => change({ at: iso(ms) }),
    onBrush: (from, to) => change({ from: inZone(iso(from)), to: inZone(iso(to)) }),
  });
  const [heading, hint, reset] = [h("span", "Use over time"), h("p.hint"), h("span")];
  const offScale = h("p.hint.off-scale");
  const onFailure = () => {
    fill(heading, "Use over time");
    fill(offScale);
    fill(hint);
  };
  const [history, now] = [new Panel({ doing: "Summing the usage", onFailure }), new Panel()];
  let drawn = null;
  let chartedSeq = 0;
  let chartedMs = -Infinity;

  async function drawHistory(usage, resource) {
    fill(heading, `Use of ${resourceName(resource)} in `, name(usage.queue));
    hint.textContent = offScale.textContent = "";
    if (usage.step_ms && usage.end_ms <= usage.start_ms)
      return empty("No time passes in this stretch, so there is nothing to chart.");
    if (!usage.layers.length)
      return empty(`Nothing in this queue had used any ${resourceName(resource)} by the end of this stretch.`);
    hint.textContent = `Each step is the mean of ${duration(usage.step_ms)}. Drag to zoom, or click to go to a moment.`;
    fill(offScale, linesAbove(usage, resource));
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
    fill(reset, (place.from || place.to) && button(hrefWith({ from: null, to: null }), "Show all time"));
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
      if (!answer.rows.length)
        return finder.noMatch("queue", ["search"]) ?? empty("No queue has been configured yet at this moment.");
      return tree(answer, queue ?? "root", search, () => above.scrollIntoView());
    });
  }

  const above = card(null, h(".heading", h("h2", heading), filters.element, reset), offScale, history.element, hint);
  const below = card(null, h(".heading", h("h2", "Queues at this moment"), finder.element), now.element);
  return { element: h(".view", above, below), show };
}
