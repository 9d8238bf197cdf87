// The asks of one application, each with a lane that shows what it had been through by the moment.

import { badge, empty, h, link, name, nodeLink, pager, prose, swatch, table } from "../dom.js";
import { amounts, duration, iso, stamp, time } from "../format.js";
import { hrefWith } from "../route.js";
import { plannedStart, ran, waited } from "./spans.js";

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

// By the reason of a reversal.
const REVERSALS = {
  "node-removed": "node lost",
  "drain-timeout": "drain timed out",
  "placeholder-timeout": "timed out",
  "placeholder-released": "placeholder released",
  "ask-withdrawn": "ask withdrawn",
  "app-removed": "application removed",
};
const LABELS = { reversed: "reversed swap", planned: "planned start" };

const label = (kind) => LABELS[kind] ?? kind;
const reversal = ({ end_reason: reason }) => (Object.hasOwn(REVERSALS, reason) ? REVERSALS[reason] : reason);
const isReversed = (swap) => swap.outcome === "reversed";

/** [kind, from, to, the seq to go to if that is known, a remark], in order. */
function stretches(ask, now) {
  const found = [];
  // An ask that an import found late had waited before the log knew of it. One that was found running has no wait.
  let [from, seq] = [ask.waited_ms === null ? null : (ask.decided_ms ?? now) - ask.waited_ms, ask.ask_seq];
  for (const swap of ask.swaps) {
    if (from !== null) found.push(["wait", from, swap.started_ms, seq]);
    const [kind, remark] = isReversed(swap) ? ["reversed", reversal(swap)] : ["swap"];
    found.push([kind, swap.started_ms, swap.ended_ms ?? now, swap.start_seq, remark]);
    [from, seq] = [isReversed(swap) ? swap.ended_ms : null, swap.end_seq];
  }
  if (from !== null) found.push(["wait", from, ask.decided_ms ?? now, seq]);
  if (ask.outcome === "placed") {
    const remark = ask.ran_longer ? "it began earlier" : null;
    found.push([ask.placeholder ? "placeholder" : "run", ask.decided_ms, ask.ended_ms ?? now, ask.decided_seq, remark]);
  }
  return found.filter(([kind, start, end], at) => end > start || kind !== "wait" || at === found.length - 1);
}

function status(ask) {
  if (ask.outcome === "withdrawn") return badge("withdrawn");
  if (ask.outcome === "waiting" && ask.held) return badge("held", "warn");
  if (ask.outcome === "waiting")
    return ask.swaps.at(-1)?.outcome === "open" ? badge("swapping", "accent") : badge("pending", "warn");
  if (ask.ended_ms === null) return ask.placeholder ? badge("holding", "accent") : badge("running", "good");
  const cause = [ask.end_detail, ask.end_reason].find((each) => Object.hasOwn(ENDINGS, each));
  return badge(...(ENDINGS[cause] ?? [ask.end_reason ?? "ended"]));
}

/** A plan with no key is for the whole gang. */
const planOf = (ask, plan) => (plan && ask.outcome === "waiting" && [null, ask.key].includes(plan.key) ? plan : null);

/** What a lane cannot show by its colours. */
function notes(ask, plan) {
  return [
    ask.outcome === "waiting" && ask.held && ["Held: ", prose(ask.held)],
    planOf(ask, plan) && ["Planned start: ", plannedStart(plan)],
    ...ask.swaps
      .filter(isReversed)
      .map((swap) => [link(hrefWith({ at: swap.end_seq }), "Swap reversed"), `: ${reversal(swap)}`]),
  ].map((note) => note && h("p.hint.note", note));
}

export const askLink = (key, seq, attributes) =>
  h("a", { href: hrefWith({ why: key, ask_seq: seq }), ...attributes }, name(key));

export function timeline(answer, moment) {
  const { rows, app, ask: chosen } = answer;
  const cut = answer.before_start && h("p.hint", "It began before the log does. Asks that had ended may be left out.");
  if (!rows.length) return cut || empty("It had asked for nothing by this moment.");
  const lane = (ask) => {
    const { start_ms: at = null, seq } = planOf(ask, app.plan) ?? {};
    return [...stretches(ask, moment.time_ms), ...(at === null ? [] : [["planned", at, at, seq]])];
  };
  const lanes = new Map(rows.map((ask) => [ask, lane(ask)]));
  const drawn = [...lanes.values()].flat();
  const [start, end] = [Math.min(...drawn.map(([, from]) => from)), Math.max(...drawn.map(([, , to]) => to))];
  const share = (ms) => `${(100 * ms) / (end - start || 1)}%`;
  const bar = ([kind, from, to, seq, remark], at, all) => {
    const length = kind === "planned" ? "" : `${duration(to - from)} from `;
    const text = `${label(kind)}: ${length}${stamp(from)}${remark ? ` (${remark})` : ""}`;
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
  const constraints = ["Constraints", (ask) => prose(ask.constraints.join("; ")), "wrapped"];
  const columns = [
    [
      "Ask",
      (ask) =>
        askLink(ask.key, ask.ask_seq, { title: `It asked for ${amounts(ask.resources)}. Choose it to see why.` }),
    ],
    [
      h(".ends", h("span", time(start)), h("span", `+${duration(end - start)}`)),
      (ask) => [h(".lane", lanes.get(ask).map(bar)), notes(ask, app.plan)],
      "wide",
    ],
    ["Waited", (ask) => waited(ask, moment), "number"],
    ["Ran", (ask) => ask.ran_ms !== null && ran(ask, moment), "number"],
    ["State", status, "state"],
    ["Node", (ask) => ask.node && nodeLink(ask.node)],
    ...(rows.some((ask) => ask.constraints.length) ? [constraints] : []),
  ];
  const rare = Object.keys(LABELS).filter((kind) => drawn.some(([each]) => each === kind));
  return [
    h(
      ".keys",
      ["wait", "placeholder", "swap", "run", ...rare].map((kind) => swatch(kind, label(kind))),
    ),
    table(columns, rows, (ask) => ({ "aria-current": ask.ask_seq === chosen?.seq && "true" })),
    pager(answer),
    cut,
  ];
}
