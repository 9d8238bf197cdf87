// Each check of the whole log with its findings, and the head at the moment.

import { badge, card, facts, h, link, prose, seqLink } from "../dom.js";
import { counted, duration, number } from "../format.js";
import { Panel } from "../panel.js";
import { hrefWith } from "../route.js";

const TONES = { failed: "bad", "not checkable": "plain", passed: "good" };
const KINDS = { faults: "fault", overage: "explained overage", open: "open item", gaps: "gap" };

function worthALook({ count, listed: [largest] }) {
  const size = `the whole cluster for ${duration(largest.cluster_s * 1000)}`;
  return `${number(count)}, which schedlog audit lists. The largest equals ${size}: ${largest.message}`;
}

function findings(check, kind, moment) {
  const { count, listed } = check[kind];
  const item = ({ seq, time, message, evidence, age_s: age }) =>
    h(
      seq > moment.seq ? "li.later" : "li",
      seqLink(seq),
      h("span.time", time.replace("T", " ").replace("Z", "")),
      h(
        "span",
        prose(message),
        age !== null && ` Open for ${duration(age * 1000)} at the log's end.`,
        evidence.length > 0 && [" See ", evidence.map((other, at) => [at > 0 && ", ", seqLink(other)]), "."],
        seq > moment.seq && [" ", badge("after this moment")],
      ),
    );
  return (
    count > 0 && [
      h("h4", counted(count, KINDS[kind]), listed.length < count && `, the first ${number(listed.length)}`),
      h("ul.findings", listed.map(item)),
    ]
  );
}

function checkRow(check, place, moment) {
  const isCut = Object.keys(KINDS).some((kind) => check[kind].listed.length < check[kind].count);
  return h(
    "li.check",
    badge(check.status, TONES[check.status]),
    h(
      "div",
      h("h3", check.title, h("code", check.name)),
      check.reason && h("p.quiet", check.reason),
      Object.keys(KINDS).map((kind) => findings(check, kind, moment)),
      isCut && place.check !== check.name && link(hrefWith({ check: check.name }), "List more"),
    ),
  );
}

function report(answer, place, moment, log) {
  const byStatus = Object.keys(TONES).map((status) => [
    status,
    answer.checks.filter((check) => check.status === status),
  ]);
  const tally = byStatus.filter(([, checks]) => checks.length).map(([status, checks]) => `${checks.length} ${status}`);
  const hasNotes = (check) => Object.keys(KINDS).some((kind) => check[kind].count);
  const again =
    log.last_seq > answer.seq &&
    h("a.button", { href: hrefWith({ audited: log.last_seq }) }, "The log has grown: audit it again");
  const unchecked = answer.checks.filter((check) => check.status === "not checkable").length;
  const gaps = [...answer.losses, answer.not_covered].filter(Boolean);
  const caveat = answer.losses.length
    ? ", but the log has lost events"
    : answer.not_covered ? ` up to #${answer.seq}, but the log is not whole`
    : unchecked ? `, but ${number(unchecked)} could not be made` : "";
  const tone = !answer.ok || gaps.length ? "bad" : unchecked ? "warn" : "good";
  const verdict = answer.ok ? `No check failed${caveat}` : "The audit found faults";
  const ordered = byStatus.flatMap(([, checks]) => checks.sort((a, b) => hasNotes(b) - hasNotes(a)));
  return [
    h(".heading", h(`h2.verdict.${tone}`, verdict), again),
    ...gaps.map((gap) => h("p.failure", gap)),
    facts([
      ["Checks", tally.join(", ")],
      ...(answer.worth_a_look?.count ? [["Worth a look", worthALook(answer.worth_a_look)]] : []),
      ["Audited", [seqLink(1), " to ", seqLink(answer.seq)]],
      ["Head there", h("code.head", answer.head)],
    ]),
    h(
      "ul.checks",
      ordered.map((check) => checkRow(check, place, moment)),
    ),
  ];
}

export function auditView() {
  const [head, checks] = [new Panel(), new Panel({ doing: "Auditing the whole log" })];
  const note = h(
    "p.hint",
    "Compare it with a head or seal that you kept elsewhere. The audit does not decide the log again; ",
    h("code", "schedlog verify"),
    " does.",
  );

  function show(place, moment, log) {
    // The audit can take a minute, and the slider does not wait for it.
    checks.load("audit", { check: place.check, at_least: place.audited }, (answer) =>
      report(answer, place, moment, log),
    );
    return head.load("head", { at: moment.at }, (answer) =>
      facts([
        ["Commit", seqLink(answer.seq)],
        ["SHA-256", h("code.head", answer.head)],
      ]),
    );
  }

  return { element: h(".view", card("The head at this moment", head.element, note), card(null, checks.element)), show };
}
