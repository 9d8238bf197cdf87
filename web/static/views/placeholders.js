// What had become of the gangs' placeholders by the moment.

import { TimeChart, colour } from "../charts.js";
import { appLink, card, empty, fill, h, name, nodeLink, pager, seqLink, table } from "../dom.js";
import { Filters } from "../filters.js";
import { coresFirst, duration, iso, number, resourceTime } from "../format.js";
import { Panel } from "../panel.js";
import { change } from "../route.js";

const SWAP_COLOURS = { confirmed: "series-1", reversed: "bad", open: "wait" };
const sum = (counts) => counts.reduce((total, count) => total + count, 0);

const tiles = (title, counts) =>
  h(
    "div",
    h("h3", title),
    h(
      ".tiles",
      counts.map(([label, count]) => h(count ? ".tile" : ".tile.quiet", h("b", number(count)), label)),
    ),
  );

function bars({ swaps, start_ms: start, step_ms: step }) {
  const datasets = Object.entries(swaps).map(([label, counts]) => ({
    label,
    data: counts.map((y, at) => ({ x: start + (at + 0.5) * step, y, from: start + at * step })),
    backgroundColor: colour(SWAP_COLOURS[label]),
    categoryPercentage: 0.92,
  }));
  const end = start + swaps.open.length * step;
  return {
    type: "bar",
    label: "Replacements over time, by outcome.",
    start,
    end,
    datasets,
    format: (count) => number(count),
  };
}

function openSwaps(answer) {
  const columns = [
    ["Age", (swap) => duration(swap.age_ms), "number"],
    ["Application", (swap) => appLink(swap.app, { why: swap.real_key })],
    ["Placeholder", (swap) => [name(swap.placeholder_key), " on ", nodeLink(swap.placeholder_node)], "wrapped"],
    ["Real ask", (swap) => name(swap.real_key)],
    ["Began", (swap) => seqLink(swap.start_seq)],
  ];
  return answer.total ? [table(columns, answer.rows), pager(answer)] : empty("No swap is in flight at this moment.");
}

function idleTime({ seconds, most }, resource) {
  if (!most.length) return empty("No placeholder had held anything for any time by this moment.");
  const bar = (holder) =>
    h(
      ".meter",
      { "aria-hidden": "true" },
      h("i.placeholder", { style: { width: `${(100 * holder.seconds) / most[0].seconds}%` } }),
    );
  const columns = [
    ["Held the most", (holder) => appLink(holder.app)],
    [h("span.unseen", "Compared"), bar, "wide"],
    ["Idle", (holder) => resourceTime(resource, holder.seconds), "number"],
  ];
  return [h("p.figure", h("b", resourceTime(resource, seconds)), " in all"), table(columns, most)];
}

export function placeholdersView() {
  const filters = new Filters()
    .text("app", "Application", { names: ["application"], exact: true })
    .text("queue", "Queue", { names: ["queue"], exact: true })
    .select("resource", "Idle time in");
  const panel = new Panel({ doing: "Following the placeholders" });
  let lastMs = 0;
  const chart = new TimeChart({ onPick: (ms) => change({ at: iso(Math.min(ms, lastMs)) }) });
  const [counts, hint, open, idle] = [h(".tallies"), h("p.hint"), h("div"), h("div")];
  const body = h(
    ".view",
    card(null, counts, chart.element, hint),
    h(".halves", card("Open swaps, oldest first", open), card("Idle time", idle)),
  );

  async function draw(answer, place, moment) {
    const held = Object.keys(answer.idle).sort(coresFirst);
    const resource = place.resource ?? held[0] ?? "vcore";
    filters.offerResources(held, resource);
    if (!sum(Object.values(answer.placeholders))) {
      return card(
        null,
        empty(`No ${place.app || place.queue ? "matching " : ""}gang had asked for a placeholder by this moment.`),
      );
    }
    fill(
      counts,
      tiles(
        "Replacements",
        Object.entries(answer.swaps).map(([outcome, each]) => [outcome, sum(each)]),
      ),
      tiles(
        "Placeholders",
        Object.entries(answer.placeholders).map(([outcome, count]) => [outcome.replace("_", " "), count]),
      ),
    );
    const step = duration(answer.step_ms);
    hint.textContent = `Replacements begun in each ${step}, by their outcome so far. Click to go to a moment.`;
    fill(open, openSwaps(answer));
    fill(idle, idleTime(answer.idle[resource] ?? { most: [] }, resource));
    chart.mark(moment.time_ms);
    await chart.draw(() => bars(answer));
    return body;
  }

  function show(place, moment, log) {
    const { app, queue, offset } = place;
    lastMs = log.last_ms;
    filters.sync();
    return panel.load("placeholders", { at: moment.at, app, queue, offset }, (answer) => draw(answer, place, moment));
  }

  return { element: h(".view", h(".heading.bare", h("h2", "Placeholders"), filters.element), panel.element), show };
}
