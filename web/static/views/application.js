// One application: what each of its asks had been through by the moment, and why.

import { badge, empty, facts, fill, h, link, name, nodeLink, pager, prose, swatch, table } from "../dom.js";
import { amounts, counted, duration, iso, number, stamp, time } from "../format.js";
import { Panel } from "../panel.js";
import { hrefTo, hrefWith } from "../route.js";
import { stateBadge } from "./applications.js";

const WHY_AFTER_MS = 250; // It can take a second, so it waits for the slider to rest.
const TONES = { pending: "warn", swapping: "accent", placed: "good", rejected: "bad" };
// By the detail of a release, or else by its reason.
const ENDINGS = {
  "node-removed": ["node lost", "bad"],
  "drain-timeout": ["drain timed out", "bad"],
  STOPPED_BY_RM: ["ended"],
  PLACEHOLDER_REPLACED: ["replaced"],
  TIMEOUT: ["timed out", "bad"],
  TIME_LIMIT: ["reached its time limit", "bad"],
  PREEMPTED_BY_SCHEDULER: ["preempted", "bad"],
};

/** [kind, from, to, the seq that began it if that is known], in order. */
function stretches(ask, now) {
  const found = [];
  let [from, seq] = [ask.asked_ms, ask.ask_seq];
  for (const swap of ask.swaps) {
    found.push(["wait", from, swap.started_ms, seq], ["swap", swap.started_ms, swap.ended_ms ?? now, swap.start_seq]);
    [from, seq] = [swap.outcome === "reversed" ? swap.ended_ms : null, null];
  }
  if (from !== null) found.push(["wait", from, ask.decided_ms ?? now, seq]);
  if (ask.outcome === "placed")
    found.push([ask.placeholder ? "placeholder" : "run", ask.decided_ms, ask.ended_ms ?? now, ask.decided_seq]);
  return found.filter(([kind, start, end], at) => end > start || kind !== "wait" || at === found.length - 1);
}

function status(ask) {
  if (ask.outcome === "withdrawn") return badge("withdrawn");
  if (ask.outcome === "waiting" && ask.held) return h("span", { title: ask.held }, badge("held", "warn"));
  if (ask.outcome === "waiting")
    return ask.swaps.at(-1)?.outcome === "open" ? badge("swapping", "accent") : badge("pending", "warn");
  if (ask.ended_ms === null) return ask.placeholder ? badge("holding", "accent") : badge("running", "good");
  const cause = [ask.end_detail, ask.end_reason].find((each) => Object.hasOwn(ENDINGS, each));
  return badge(...(ENDINGS[cause] ?? [ask.end_reason ?? "ended"]));
}

function timeline(answer, moment, chosen) {
  if (!answer.rows.length) return empty("It had asked for nothing by this moment.");
  const lanes = new Map(answer.rows.map((ask) => [ask, stretches(ask, moment.time_ms)]));
  const start = Math.min(...answer.rows.map((ask) => ask.asked_ms));
  const end = Math.max(...[...lanes.values()].flat().map(([, , to]) => to));
  const share = (ms) => `${(100 * ms) / (end - start || 1)}%`;
  const bar = ([kind, from, to, seq], at, all) => {
    const text = `${kind}: ${duration(to - from)} from ${stamp(from)}`;
    // Each leaves room for those after it, so that short ones at the far end do not hide each other.
    const style = { "--from": share(from - start), "--length": share(to - from), "--to-come": all.length - at };
    return h(`a.stretch.${kind}`, {
      href: hrefWith({ at: seq ?? iso(from) }),
      title: text,
      "aria-label": text,
      tabindex: -1,
      style,
    });
  };
  const waited = (ask) => duration((ask.decided_ms ?? moment.time_ms) - ask.asked_ms);
  const constraints = ["Constraints", (ask) => prose(ask.constraints.join("; ")), "prose"];
  const columns = [
    [
      "Ask",
      (ask) =>
        h(
          "a",
          { href: hrefWith({ why: ask.key }), title: `It asked for ${amounts(ask.resources)}. Choose it to see why.` },
          name(ask.key),
        ),
    ],
    [
      h(".ends", h("span", time(start)), h("span", `+${duration(end - start)}`)),
      (ask) => h(".lane", lanes.get(ask).map(bar)),
      "wide",
    ],
    ["Waited", waited, "number"],
    ["State", status, "state"],
    ["Node", (ask) => ask.node && nodeLink(ask.node)],
    ...(answer.rows.some((ask) => ask.constraints.length) ? [constraints] : []),
  ];
  return [
    h(
      ".keys",
      ["wait", "placeholder", "swap", "run"].map((kind) => swatch(kind, kind)),
    ),
    table(columns, answer.rows, (ask) => ({ "aria-current": ask.key === chosen && "true" })),
    pager(answer),
  ];
}

/** Its sentences name events as #120, which become links. */
const withLinks = (text) =>
  text
    .split(/(?<![\w&/])(#\d+)\b/)
    .map((part, at) => (at % 2 ? h("a.seq", { href: hrefWith({ at: part.slice(1) }) }, part) : part));

function account({ status: state, summary, statements, asks }) {
  const statement = ({ topic, text, details }) =>
    h(
      topic === "remedy" ? "li.remedy" : "li",
      withLinks(text),
      details.length > 0 &&
        h(
          "ul",
          details.map((line) => h("li", withLinks(line))),
        ),
    );
  const [remedies, others] = [true, false].map((wanted) =>
    statements.filter(({ topic }) => (topic === "remedy") === wanted),
  );
  const list = (some) => some.length > 0 && h("ul.statements", some.map(statement));
  return h(
    ".account",
    h("p", badge(state, TONES[state]), " ", withLinks(summary)),
    list(remedies),
    list(others),
    asks.map(account),
  );
}

function plannedStart({ key, start_ms: start, seq }) {
  const when = link(hrefWith({ at: seq }), start === null ? "no known time" : stamp(start));
  return ["Planned start", h("span", when, " for ", key === null ? "its gang" : name(key))];
}

function summary(app, plan) {
  return facts([
    ["Queue", link(hrefTo("queues", { queue: app.queue }), name(app.queue))],
    ["User", name(app.user)],
    ["Accepted", link(hrefWith({ at: app.app_seq }), stamp(app.accepted_ms))],
    ["Waited", duration(app.waited_ms)],
    plan && plannedStart(plan),
    app.ran_ms !== null && ["Ran", duration(app.ran_ms)],
    app.ended_seq
      ? ["Ended", link(hrefWith({ at: app.ended_seq }), `#${app.ended_seq}`)]
      : ["Asks", `${number(app.placed)} placed, ${number(app.pending)} pending`],
  ]);
}

export function applicationView() {
  const [head, asksTitle, whyTitle] = [h("section.card"), h("h2", "Asks"), h(".heading")];
  const asks = new Panel({ doing: "Listing its asks", onFailure: () => introduce(head.dataset.app) });
  const why = new Panel({ doing: "Working out why", restMs: WHY_AFTER_MS });

  /** With only a name, nothing is left of what was shown before. */
  function introduce(wanted, { app, plan, total } = {}) {
    const title = h(
      "h2.large",
      link(hrefTo("applications"), "Applications"),
      " / ",
      name(wanted),
      app && stateBadge(app),
    );
    const events = h("a.button", { href: hrefTo("events", { name: wanted }) }, "Its events");
    head.dataset.app = wanted;
    fill(head, h(".heading", title, events), app && summary(app, plan));
    asksTitle.textContent = app ? counted(total, "ask") : "Asks";
    whyTitle.parentElement.hidden = !app;
    if (!app) why.clear();
  }

  function explain(place, moment) {
    const back = place.why && h("a.button", { href: hrefWith({ why: null }) }, "The whole application");
    fill(whyTitle, h("h2", "Why: ", name(place.why ?? place.app)), back);
    why.load("why", { name: place.why ?? place.app, at: moment.at }, (answer) => [
      ...answer.accounts.map(account),
      ...answer.notes.map((note) => h("p.hint", note)),
    ]);
  }

  function show(place, moment) {
    if (head.dataset.app !== place.app) introduce(place.app);
    return asks.load("application", { name: place.app, at: moment.at, offset: place.offset }, (answer) => {
      introduce(place.app, answer);
      if (!answer.app) {
        const later =
          answer.first_seq && link(hrefWith({ at: answer.first_seq }), `Go to #${answer.first_seq}, when it is.`);
        return empty(
          later ? "It has not been accepted yet at this moment. " : "It was never accepted; its events say why.",
          later,
        );
      }
      explain(place, moment);
      return timeline(answer, moment, place.why);
    });
  }

  const columns = h(
    ".split.open.in-order",
    h("section.card", asksTitle, asks.element),
    h("section.card", whyTitle, why.element),
  );
  return { element: h(".view", head, columns), show };
}
