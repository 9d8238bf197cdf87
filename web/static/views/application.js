// One application: what each of its asks had been through by the moment, and why.

import { badge, button, empty, facts, fill, h, link, name, prose, seqLink, table } from "../dom.js";
import { counted, number, stamp } from "../format.js";
import { Panel } from "../panel.js";
import { hrefTo, hrefWith } from "../route.js";
import { stateBadge } from "./applications.js";
import { explanation } from "./explanation.js";
import { plannedStart, ran, waited } from "./spans.js";
import { askLink, timeline } from "./timeline.js";

const WHY_AFTER_MS = 250; // It can take a second, so it waits for the slider to rest.

function summary(app, moment) {
  const { plan } = app;
  return facts([
    ["Queue", link(hrefTo("queues", { queue: app.queue }), name(app.queue))],
    ["User", name(app.user)],
    ["Accepted", link(hrefWith({ at: app.app_seq }), stamp(app.accepted_ms))],
    ["Waited", h("span", waited(app, moment))],
    plan && ["Planned start", h("span", plannedStart(plan), " for ", plan.key === null ? "its gang" : name(plan.key))],
    (app.ran_ms !== null || app.ran_longer) && ["Ran", h("span", ran(app, moment))],
    app.ended_seq
      ? ["Ended", link(hrefWith({ at: app.ended_seq }), `#${app.ended_seq}`)]
      : ["Asks", `${number(app.placed)} placed, ${number(app.pending)} pending`],
    app.held > 0 && ["Held", counted(app.held, "ask")],
  ]);
}

/** Says that a name has been used more than once, and links to the other uses. */
function namesakes(use, what, addressOf) {
  if (!use?.others.length) return null;
  const other = (each, at) => {
    const text = `#${each.seq}, ${each.outcome} at ${stamp(each.time_ms)}`;
    return [at > 0 && "; ", each.app ? link(hrefTo("applications", addressOf(each)), text) : seqLink(each.seq)];
  };
  const which = use.others.length + 1 < use.total ? "The nearest others" : "Others";
  const opening = `This is number ${number(use.place)} of ${number(use.total)} ${what}. ${which}: `;
  return h("p.namesakes", opening, use.others.map(other), ".");
}

/** Why there is nothing to show of an application or an ask, if it was refused or comes later. */
function absence(use, moment) {
  if (use.seq <= moment.seq)
    return use.text && empty(`It was ${use.outcome} at `, seqLink(use.seq), ": ", prose(use.text));
  const step = use.outcome === "accepted" ? "accepted" : "submitted";
  const later = link(hrefWith({ at: use.seq }), `Go to #${use.seq}, when it is ${use.outcome}.`);
  return empty(`It has not been ${step} yet at this moment. `, later);
}

function rejectedAsks({ rows, total }) {
  const columns = [
    ["Ask", (ask) => ask.key && askLink(ask.key, ask.seq)],
    ["Event", (ask) => seqLink(ask.seq)],
    ["Reason", (ask) => prose(ask.text), "prose"],
  ];
  const which = total > rows.length ? `, of which these are the last ${rows.length}` : "";
  return total > 0 && [h("h3", counted(total, "rejected ask"), which), table(columns, rows)];
}

export function applicationView() {
  const [head, asksTitle, whyTitle, whyLead] = [h("section.card"), h("h2", "Asks"), h(".heading"), h(".lead")];
  const asks = new Panel({ doing: "Listing its asks", onFailure: () => introduce(head.dataset.app) });
  const why = new Panel({ doing: "Working out why", restMs: WHY_AFTER_MS });
  const whyCard = h("section.card.why", whyTitle, whyLead, why.element);
  let shownAsk = null;

  /** With only a name, nothing is left of what was shown before. */
  function introduce(wanted, { app, use, total } = {}, moment) {
    const refused = use?.text && use.seq <= moment.seq && badge(use.outcome, "bad");
    const list = link(hrefTo("applications"), "Applications");
    const title = h("h2.large", list, " / ", name(wanted), app ? stateBadge(app) : refused || null);
    const events = button(hrefTo("events", { name: wanted }), "Its events");
    const others = namesakes(use, "applications of this name", (each) => ({ app: wanted, app_seq: each.seq }));
    head.dataset.app = wanted;
    fill(head, h(".heading", title, events), app && summary(app, moment), others);
    asksTitle.textContent = app ? counted(total, "ask") : "Asks";
    if (moment) return;
    whyCard.hidden = true;
    why.clear();
  }

  function explain(place, moment, answer) {
    const [subject, use] = place.why ? [place.why, answer.ask] : [place.app, answer.use];
    const whole = hrefWith({ why: null, ask_seq: null, app_seq: place.ask_seq ? answer.use?.seq : place.app_seq });
    fill(whyTitle, h("h2", "Why: ", name(subject)), place.why && button(whole, "The whole application"));
    const others = namesakes(answer.ask, "asks with this key", ({ app, seq }) => ({ app, why: subject, ask_seq: seq }));
    const stopped = moment.standsStill && h("p.hint", `As of ${stamp(moment.time_ms)}, since the log has no writer.`);
    fill(whyLead, stopped, others, answer.ask?.why_seq === null && absence(use, moment));
    // A key that is none of its own may still mean something to `why`, as a pod's name does.
    const seq = use ? use.why_seq : place.why ? moment.seq : null;
    whyCard.hidden = !place.why && seq === null;
    if (seq === null) return why.clear();
    const at = seq === moment.seq ? moment.at : `#${seq}`;
    return why.load("why", { name: subject, at }, (told) => explanation(told, Boolean(place.why)));
  }

  /** In a narrow window the explanation is below the asks. Until it is there, the page may be too short to scroll. */
  async function bringIntoSight(place, explaining) {
    const chosen = place.why ? `${place.ask_seq} ${place.why}` : null;
    if (chosen === shownAsk) return;
    shownAsk = chosen;
    if (!chosen || whyCard.offsetTop <= asks.element.offsetTop) return;
    whyCard.scrollIntoView();
    await explaining;
    if (chosen === shownAsk) whyCard.scrollIntoView();
  }

  function show(place, moment) {
    if (head.dataset.app !== place.app) introduce(place.app);
    const { app: wanted, app_seq, why: key, ask_seq, offset } = place;
    return asks.load("application", { name: wanted, app_seq, key, ask_seq, at: moment.at, offset }, (answer) => {
      introduce(wanted, answer, moment);
      const explaining = explain(place, moment, answer);
      requestAnimationFrame(() => bringIntoSight(place, explaining));
      const missing = () =>
        answer.use ? absence(answer.use, moment) : empty("No application of this name was submitted.");
      return [answer.app ? timeline(answer, moment) : missing(), rejectedAsks(answer.rejected)];
    });
  }

  const columns = h(".split.open.in-order", h("section.card", asksTitle, asks.element), whyCard);
  return { element: h(".view", head, columns), show };
}
