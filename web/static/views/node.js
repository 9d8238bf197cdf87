// One node at the moment: its size and what runs there, or else when and why it is not in the cluster.

import {
  appLink, badge, button, empty, facts, filled, h, link, meter, name, pager, prose, seqLink, table,
} from "../dom.js";
import { amount, amounts, coresFirst, counted, resourceName, stamp } from "../format.js";
import { hrefTo, hrefWith } from "../route.js";

export const STANDINGS = {
  open: "good",
  planned: "accent",
  reserved: "accent",
  draining: "warn",
  stopping: "bad",
  cordoned: "plain",
};
const REASONS = { removed: "it was removed", drained: "its drain had emptied it", "timed-out": "its drain timed out" };

function role(ask, node) {
  if (ask.state === "foreign") return badge("another scheduler's");
  if (ask.reserved_node === node) return badge("reserved", "accent");
  if (ask.release_requested) return badge("asked to leave", "warn");
  if (ask.state === "replacing") return badge("swapping in", "accent");
  return ask.placeholder && badge("placeholder");
}

function asks(page, node) {
  const size = (ask) =>
    amounts(ask.resources)
      .split(", ")
      .map((part) => h("div", part));
  const columns = [
    ["Ask", (ask) => [name(ask.key), " ", role(ask, node)], "wrapped"],
    ["Application", (ask) => ask.app && appLink(ask.app, { why: ask.key, ask_seq: ask.ask_seq })],
    ["Size", size, "number"],
  ];
  return [table(columns, page.rows), pager(page, "asks")];
}

function tags({ labels, taints }) {
  const pair = (title, texts) => texts.length > 0 && [title, texts.map((text) => h("bdi.tag", text))];
  const written = Object.entries(labels).map((label) => label.join("="));
  return [pair("labels", written), pair("taints", taints)];
}

/** A draining node has two sizes. Both have the names that `state` gives them. */
function sizes({ capacity, original_capacity: original, allocated, occupied }) {
  const pair = ([resource, size]) => {
    const used = (allocated[resource] ?? 0) + (occupied[resource] ?? 0);
    const bar = meter(filled("used", used / size));
    const figure = `${amount(resource, used)} of ${amount(resource, size)}`;
    const now = h(".hint", `capacity now ${amount(resource, capacity[resource] ?? 0)}`);
    return [resourceName(resource), original ? [`${figure} original capacity`, bar, now] : [figure, bar]];
  };
  return Object.entries(original ?? capacity)
    .sort(([a], [b]) => coresFirst(a, b))
    .map(pair);
}

const holder = (plan) =>
  h(
    "p.plan",
    link(hrefWith({ at: plan.seq }), "A plan"),
    " holds it for ",
    plan.key === null ? "the gang" : name(plan.key),
    " of ",
    appLink(plan.app, { why: plan.key, app_seq: plan.seq }),
    `, which needs ${amounts(plan.resources)} and has no known start.`,
  );

function present(answer, wanted) {
  const { node, left } = answer;
  const departure = left && link(hrefWith({ at: left.seq }), `left at ${stamp(left.time_ms)}`);
  return [
    facts([...sizes(node), ...tags(node)]),
    node.original_capacity && h("p.hint", "While a node drains, its capacity is what is still in use."),
    node.plans.map(holder),
    answer.rows.length ? asks(answer, wanted) : empty("Nothing runs here at this moment."),
    left && h("p", "It joined again after it ", departure, "."),
  ];
}

function gone(left, wanted) {
  const { total } = left.lost;
  return [
    h(
      "p",
      `It left at ${stamp(left.time_ms)}, because ${REASONS[left.reason] ?? left.reason}. `,
      left.last_seq && link(hrefWith({ at: left.last_seq, asks: null }), "Go to its last moment"),
    ),
    facts([["it had", amounts(left.resources)], ...tags(left)]),
    h("p", total ? `${counted(total, "allocation")} ended with it:` : "No allocation ended with it."),
    total > 0 && asks(left.lost, wanted),
  ];
}

function absent([joining]) {
  if (!joining) return empty("The log tells of no node of this name up to this moment.");
  const later = link(hrefWith({ at: joining.seq }), `It joins at ${stamp(joining.time_ms)}`);
  return h("p", "It has not joined yet. ", later);
}

function story(events, moment) {
  const entry = (event) =>
    h(
      event.seq > moment.seq ? "li.later" : "li",
      seqLink(event.seq),
      h("span.time", stamp(event.time_ms), event.seq > moment.seq && ", after this moment"),
      prose(event.text),
    );
  return h("ul.findings", events.map(entry));
}

export function nodeDetail(answer, wanted, moment) {
  const { node, left, history } = answer;
  const close = button(hrefWith({ node: null, asks: null }), "Close");
  const standing = node ? badge(node.standing, STANDINGS[node.standing]) : left && badge("left");
  return h(
    "section.card",
    h(".heading", h("h2", name(wanted), standing), close),
    node ? present(answer, wanted) : left ? gone(left, wanted) : absent(history),
    left && story(history, moment),
    (node || left) && h("p", link(hrefTo("events", { name: wanted }), "Events on this node")),
  );
}
