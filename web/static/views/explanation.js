// What `why` answers, with links to the events and the holders that it names.

import { appLink, badge, h, link, name, nodeLink } from "../dom.js";
import { hrefTo, hrefWith } from "../route.js";

const TONES = { pending: "warn", swapping: "accent", placed: "good", rejected: "bad" };
const LEADING = ["remedy", "holders"]; // These topics come first, and stand out.

/** Its sentences name events as #120, which become links. */
const withLinks = (text) =>
  text
    .split(/(?<![\w&/])(#\d+)\b/)
    .map((part, at) => (at % 2 ? h("a.seq", { href: hrefWith({ at: part.slice(1) }) }, part) : part));

/** The lines that name holders come in the order of the facts, and each begins with its holder. */
function holderLines({ details, facts: { largest, queues } }) {
  return details.map((line, at) => {
    const work = largest[at];
    const queue = !work && queues.find((each) => line.startsWith(`queue ${each.name}: `));
    const after = (start) => line.slice(start.length);
    if (queue)
      return ["queue ", link(hrefTo("queues", { queue: queue.name }), name(queue.name)), after(`queue ${queue.name}`)];
    if (work?.kind === "application") return [appLink(work.name), after(work.name)];
    if (!work) return line;
    const opening = `${work.name}, foreign work on `;
    return [opening, nodeLink(work.node), after(opening + work.node)];
  });
}

function statement(told) {
  const lines = told.topic === "holders" ? holderLines(told) : told.details.map(withLinks);
  return h(
    LEADING.includes(told.topic) ? `li.${told.topic}` : "li",
    told.topic === "holders" && h("h3", "Who holds the room"),
    withLinks(told.text),
    lines.length > 0 && h("ul", lines.map((line) => h("li", line))),
  );
}

function account({ status, summary, statements, asks }) {
  const leading = LEADING.flatMap((wanted) => statements.filter(({ topic }) => topic === wanted));
  const ordered = [...leading, ...statements.filter(({ topic }) => !LEADING.includes(topic))];
  return h(
    ".account",
    h("p", badge(status, TONES[status]), " ", withLinks(summary)),
    ordered.length > 0 && h("ul.statements", ordered.map(statement)),
    asks.map(account),
  );
}

/** An application and an ask may share a name, and then `why` explains both. */
export const explanation = ({ accounts, notes }, isOfAsk) => [
  accounts.filter(({ kind }) => (kind !== "application") === isOfAsk).map(account),
  notes.map((note) => h("p.hint", note)),
];
