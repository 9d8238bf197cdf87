// The audit's verdict, each check of the whole log with its findings, and the head at the moment.

import { badge, button, card, facts, h, link, prose, seqLink } from "../dom.js";
import { counted, duration, number, stamp, time } from "../format.js";
import { restAfter } from "../hold.js";
import { Panel } from "../panel.js";
import { ask, hrefTo, hrefWith } from "../route.js";

const POLL_MS = 2000;
const TONES = { failed: "bad", "not checkable": "plain", passed: "good" };
const KINDS = { faults: "fault", overage: "explained overage", open: "open item", gaps: "gap" };

const seqLinks = (seqs) => seqs.map((seq, at) => [at > 0 && ", ", seqLink(seq)]);
const momentLink = (iso) => link(hrefTo("queues", { at: iso }), stamp(Date.parse(iso)));

function worthALook({ worth_a_look: gains, gains_in_words: words }) {
  if (!gains?.count) return null;
  const item = ({ message, start, end, evidence }, at) => {
    const until = end ? momentLink(end) : "the end of the log";
    const fields = [
      ["Gained", prose(words[at].gained)],
      ["Held", [`as much as ${words[at].size}, from `, momentLink(start), " to ", until]],
      ["Waited", prose(words[at].waited)],
      ["Sent by", prose(words[at].sent_by)],
      ["See", seqLinks(evidence)],
    ];
    const terms = fields.map(([term, text]) => [h("dt", term), h("dd", text)]);
    return h("li", h("p", prose(message)), h("dl.fields", terms));
  };
  const part = gains.listed.length < gains.count ? `the largest ${gains.listed.length} of ` : "";
  return [h("h3", `Worth a look (${part}${number(gains.count)})`), h("ol.gains", gains.listed.map(item))];
}

function findings(check, kind, moment) {
  const { count, listed } = check[kind];
  const item = ({ seq, time: iso, message, evidence, age_s: age }) =>
    h(
      seq > moment.seq ? "li.later" : "li",
      seqLink(seq),
      h("span.time", time(Date.parse(iso))),
      h(
        "span",
        prose(message),
        age !== null && ` Open for ${duration(age * 1000)} at the log's end.`,
        evidence.length > 0 && [" See ", seqLinks(evidence), "."],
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

/** Failed checks come first, and then those with something to read. */
function inOrder(checks) {
  const hasNotes = (check) => Object.keys(KINDS).some((kind) => check[kind].count);
  const rank = (check) => (check.status === "failed" ? 0 : hasNotes(check) ? 1 : check.status === "passed" ? 3 : 2);
  return checks.toSorted((a, b) => rank(a) - rank(b));
}

function report(answer, place, moment) {
  const { now, first_seq: first, seq } = answer;
  const again = now.outgrown && button(hrefWith({ audited: seq + 1 }), "Audit it again");
  return [
    h(".heading", h(`h2.verdict.${now.tone}`, now.headline), again),
    h("p", now.summary),
    now.caveats.map((caveat) => h("p.failure", prose(caveat))),
    facts([
      ["Made", stamp(now.made_ms)],
      first > 1 && ["Start", ["the checkpoint after ", seqLink(first - 1), ", taken as given"]],
      ["Audited", first <= seq ? [seqLink(first), " to ", seqLink(seq)] : "no events"],
      ["Head there", h("code.head", answer.head)],
    ]),
    answer.ok && worthALook(answer),
    h("ul.checks", inOrder(answer.checks).map((check) => checkRow(check, place, moment))),
    !answer.ok && worthALook(answer), // Faults come first.
  ];
}

export function auditView() {
  const [head, checks] = [new Panel(), new Panel({ doing: "Auditing the whole log" })];
  const note = h(
    "p.hint",
    "Compare it with a head or seal that you kept elsewhere. ",
    "The audit does not check signatures or decide the log again; ",
    h("code", "schedlog verify"),
    " does.",
  );

  const element = h(".view", card(null, checks.element), card("The head at this moment", head.element, note));
  let [shownFor, shownVerdict] = [null, null];

  function show(place, moment) {
    shownFor = [place, moment];
    // The audit can take a minute, and the slider does not wait for it.
    checks.load("audit", { check: place.check, at_least: place.audited }, (answer) => {
      shownVerdict = JSON.stringify(answer.now);
      return report(answer, place, moment);
    });
    return head.load("head", { at: moment.at }, (answer) =>
      facts([
        ["Commit", seqLink(answer.seq)],
        ["SHA-256", h("code.head", answer.head)],
      ]),
    );
  }

  /** Takes a verdict away as soon as the server no longer gives it. An edit to a log need not move the log's end. */
  async function recheck() {
    const verdict = await ask("audit_verdict").then(JSON.stringify, () => "unknown");
    if (verdict === shownVerdict || !element.isConnected) return;
    if (shownVerdict) [checks, head].forEach((panel) => panel.clear());
    shownVerdict = null;
    await show(...shownFor);
  }

  async function watch() {
    if (!element.isConnected) return;
    const started = performance.now();
    if (shownFor && !document.hidden && !checks.element.ariaBusy) await recheck();
    setTimeout(watch, Math.min(Math.max(POLL_MS, restAfter(started)), 5 * POLL_MS));
  }

  setTimeout(watch, POLL_MS);
  return { element, show };
}
