// What had become of the gangs' placeholders by the moment.

import { TimeChart, colour } from "../charts.js";
import { appLink, card, empty, fill, filled, h, meter, prose, table } from "../dom.js";
import { Filters } from "../filters.js";
import { coresFirst, duration, iso, number, resourceTime } from "../format.js";
import { Panel } from "../panel.js";
import { change, hrefWith } from "../route.js";
import { OUTCOMES, outcomeList } from "./outcomes.js";

const SWAP_COLOURS = { confirmed: "series-1", reversed: "bad", swapping: "wait" };
const OF_PLACEHOLDERS = ["replaced", "timed_out", "lost", "open"];

/** Each count links to the list of what it counts. */
function tiles(title, outcomes, { counts, outcome: chosen }, onclick) {
  const tile = (outcome) =>
    h(
      counts[outcome] ? "a.tile" : "a.tile.quiet",
      { href: hrefWith({ outcome, offset: null }), "aria-current": outcome === chosen && "true", onclick },
      h("b", number(counts[outcome])),
      OUTCOMES[outcome][0],
    );
  return h("div", h("h3", title), h(".tiles", outcomes.map(tile)));
}

function bars({ swaps, start_ms: start, step_ms: step }, nowMs) {
  const datasets = Object.entries(swaps).map(([outcome, counts]) => ({
    label: OUTCOMES[outcome][0],
    data: counts.map((y, at) => ({ x: start + (at + 0.5) * step, y, from: start + at * step })),
    backgroundColor: colour(SWAP_COLOURS[outcome]),
    categoryPercentage: 0.92,
  }));
  const end = Math.max(start + swaps.swapping.length * step, nowMs);
  const format = (count) => number(count);
  return { type: "bar", label: "Swaps over time, by outcome.", start, end, datasets, format };
}

function idleTime({ seconds, most }, resource) {
  if (!most.length) return empty("No placeholder had held anything for any time by this moment.");
  const bar = (holder) => meter(filled("placeholder", holder.seconds / most[0].seconds));
  const columns = [
    ["Held the most", ({ app, app_seq, reused }) => [appLink(app, { app_seq }), reused && ` (#${app_seq})`]],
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
  let nowMs = 0;
  const chart = new TimeChart({ onPick: (ms) => change({ at: iso(Math.min(ms, nowMs)) }) });
  const [notes, counts, hint, title, list, idle] = [h("div"), h(".tallies"), h("p.hint"), h("h2"), h("div"), h("div")];
  const body = h(
    ".view",
    card(null, counts, chart.element, hint, notes),
    card(null, title, list),
    card("Idle time", idle),
  );
  const showList = () => title.scrollIntoView({ block: "center" });

  async function draw(answer, place, moment) {
    const held = Object.keys(answer.idle).sort(coresFirst);
    const resource = place.resource ?? held[0] ?? "vcore";
    filters.offerResources(held, resource);
    const caveats = answer.notes.map((note) => h("p.hint", prose(note)));
    if (!Object.values(answer.counts).some(Boolean)) {
      const gang = `${place.app || place.queue ? "matching " : ""}gang`;
      const asked = caveats.length ? "is known to have asked" : "had asked";
      return card(null, empty(`No ${gang} ${asked} for a placeholder by this moment.`), caveats);
    }
    fill(notes, caveats);
    notes.hidden = !caveats.length;
    fill(
      counts,
      tiles("Swaps", Object.keys(SWAP_COLOURS), answer, showList),
      tiles("Placeholders", OF_PLACEHOLDERS, answer, showList),
    );
    const step = duration(answer.step_ms);
    hint.textContent = `Swaps begun in each ${step}, by their outcome so far. Click to go to a moment.`;
    title.textContent = OUTCOMES[answer.outcome][1];
    fill(list, outcomeList(answer, moment));
    fill(idle, idleTime(answer.idle[resource] ?? { most: [] }, resource));
    chart.mark(moment.time_ms);
    await chart.draw(() => bars(answer, nowMs));
    return body;
  }

  function show(place, moment, log) {
    const { app, queue, outcome, offset } = place;
    nowMs = log.now_ms;
    filters.sync();
    const question = { at: moment.at, app, queue, outcome, offset };
    return panel.load("placeholders", question, (answer) => draw(answer, place, moment));
  }

  return { element: h(".view", h(".heading.bare", h("h2", "Placeholders"), filters.element), panel.element), show };
}
