// A heat map of the nodes at the moment, and what runs on one.

import { appLink, badge, empty, facts, fill, h, link, name, pager, showDetail, swatch, table } from "../dom.js";
import { Filters } from "../filters.js";
import { amount, amounts, coresFirst, counted, number, percent, resourceName } from "../format.js";
import { Panel } from "../panel.js";
import { change, hrefTo, hrefWith } from "../route.js";

const STANDINGS = { open: "good", reserved: "accent", draining: "warn", cordoned: "plain" };
const ROOMY = 120;
const MIDDLING = 900;

const level = (share) => (share === null ? "none" : share >= 1 ? 5 : Math.ceil(share * 4));
const told = ([node, share, standing], resource) => {
  const use = share === null ? `no ${resourceName(resource)}` : `${percent(share)} of ${resourceName(resource)} in use`;
  return `${node}: ${use}${standing === "open" ? "" : `, ${standing}`}`;
};

/** One stop for the Tab key, within which the arrows move. Its cells are kept from one moment to the next. */
class HeatMap {
  grid = h(".heat", {
    role: "listbox",
    tabindex: 0,
    "aria-label": "Nodes. Move with the arrow keys, and open one with Enter.",
  });
  caption = h("p.hint.caption");
  #rows = [];
  #resource = null;
  #active = -1;

  constructor() {
    const under = (pointer) => [].indexOf.call(this.grid.children, pointer.target.closest(".cell"));
    this.grid.addEventListener("pointerover", (pointer) => this.#describe(under(pointer)));
    this.grid.addEventListener("pointerleave", () => this.#describe(this.#active));
    this.grid.addEventListener("click", (pointer) => this.#open(under(pointer)));
    this.grid.addEventListener(
      "focus",
      () => this.grid.matches(":focus-visible") && this.#activate(Math.max(this.#active, 0)),
    );
    this.grid.addEventListener("keydown", (press) => {
      const across = getComputedStyle(this.grid).gridTemplateColumns.split(" ").length;
      const all = this.#rows.length;
      const by = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across, Home: -all, End: all }[press.key];
      if (by) this.#activate(Math.min(Math.max(this.#active + by, 0), all - 1))?.scrollIntoView({ block: "nearest" });
      else if (press.key === "Enter" || press.key === " ") this.#open(this.#active);
      else return;
      press.preventDefault();
    });
  }

  update(rows, resource, chosen) {
    const cells = this.grid.children;
    const isRoomy = rows.length <= ROOMY;
    this.grid.dataset.size = isRoomy ? "roomy" : rows.length <= MIDDLING ? "middling" : "dense";
    while (cells.length > rows.length) this.grid.lastChild.remove();
    this.grid.append(...rows.slice(cells.length).map(() => h(".cell", { role: "option" })));
    [...cells].forEach((cell, at) => {
      const [node, share, standing] = rows[at];
      const [label, isChosen] = [told(rows[at], resource), node === chosen];
      if (cell.drawn === `${label}${isChosen}${isRoomy}`) return;
      cell.drawn = `${label}${isChosen}${isRoomy}`;
      cell.className = `cell level-${level(share)} ${standing}`;
      cell.ariaLabel = isRoomy ? null : label;
      cell.ariaSelected = isChosen;
      const figure = [share === null ? "none" : percent(share), standing !== "open" && h("b", standing)];
      cell.replaceChildren(...(isRoomy ? [name(node), h("small", figure)] : []));
    });
    [this.#rows, this.#resource] = [rows, resource];
    const isHeld = this.grid === document.activeElement;
    this.#activate(isHeld ? Math.min(this.#active, rows.length - 1) : rows.findIndex(([node]) => node === chosen));
  }

  #open(at) {
    if (this.#activate(at)) change({ node: this.#rows[at][0], asks: null });
  }

  #activate(at) {
    const cell = this.grid.children[at];
    this.grid.querySelector("#active-node")?.removeAttribute("id");
    this.grid.removeAttribute("aria-activedescendant");
    if (cell) this.grid.setAttribute("aria-activedescendant", (cell.id = "active-node"));
    this.#describe((this.#active = at));
    return cell;
  }

  #describe(at) {
    this.caption.textContent = at < 0 ? "Choose a node to see what runs there." : told(this.#rows[at], this.#resource);
  }
}

function role(ask, node) {
  if (ask.state === "foreign") return badge("another scheduler's");
  if (ask.reserved_node === node) return badge("reserved", "accent");
  if (ask.release_requested) return badge("asked to leave", "warn");
  if (ask.state === "replacing") return badge("swapping in", "accent");
  return ask.placeholder && badge("placeholder");
}

function detail(answer, wanted) {
  const { node } = answer;
  const close = h("a.button", { href: hrefWith({ node: null, asks: null }) }, "Close");
  const heading = h(".heading", h("h2", name(wanted), node && badge(node.standing, STANDINGS[node.standing])), close);
  const events = h("p", link(hrefTo("events", { name: wanted }), "Events on this node"));
  if (!node) return h("section.card", heading, empty("This node is not in the cluster at this moment."), events);
  const sizes = Object.entries(node.original_capacity ?? node.capacity)
    .sort(([a], [b]) => coresFirst(a, b))
    .map(([resource, size]) => {
      const used = (node.allocated[resource] ?? 0) + (node.occupied[resource] ?? 0);
      const bar = h(
        ".meter",
        { "aria-hidden": "true" },
        h("i.used", { style: { width: `${Math.min(100, (100 * used) / size)}%` } }),
      );
      return [resourceName(resource), [`${amount(resource, used)} of ${amount(resource, size)}`, bar]];
    });
  const tags = (title, texts) => texts.length > 0 && [title, texts.map((text) => h("span.tag", text))];
  const columns = [
    ["Ask", (ask) => [name(ask.key), " ", role(ask, wanted)], "wrapped"],
    ["Application", (ask) => ask.app && appLink(ask.app, { why: ask.key })],
    [
      "Size",
      (ask) =>
        amounts(ask.resources)
          .split(", ")
          .map((part) => h("div", part)),
      "number",
    ],
  ];
  return h(
    "section.card",
    heading,
    facts([
      ...sizes,
      tags(
        "labels",
        Object.entries(node.labels).map((label) => label.join("=")),
      ),
      tags("taints", node.taints),
    ]),
    answer.rows.length
      ? [table(columns, answer.rows), pager(answer, "asks")]
      : empty("Nothing runs here at this moment."),
    events,
  );
}

export function nodesView() {
  const filters = new Filters()
    .text("search", "Name or label", { live: true, names: ["node"], placeholder: "node-7 or zone=a" })
    .select("standing", "State", [["", "any"], ...Object.keys(STANDINGS).map((each) => [each, each])])
    .select("resource", "Colour by");
  const [map, all, one] = [new HeatMap(), new Panel({ onFailure: () => fill(heading, "Nodes") }), new Panel()];
  const [heading, legend, pages] = [h("h2", "Nodes"), h(".keys"), h("div")];
  const body = h("div", legend, map.grid, map.caption, pages);
  const layout = h(".view.split", h("section.card", h(".heading", heading, filters.element), all.element), one.element);

  function drawMap(answer, place) {
    filters.offerResources(answer.resources, answer.resource);
    heading.textContent = counted(answer.total, "node");
    if (!answer.total)
      return empty(
        place.search || place.standing ? "No node matches at this moment." : "The cluster has no nodes at this moment.",
      );
    const ramp = h(
      "span.key",
      "idle",
      h(
        "span.ramp",
        [0, 1, 2, 3, 4, 5].map((each) => h(`i.cell.level-${each}`)),
      ),
      "full",
    );
    const marks = ["reserved", "draining", "cordoned"].map((each) =>
      swatch(`cell.level-1.${each}`, `${number(answer.counts[each] ?? 0)} ${each}`),
    );
    fill(legend, ramp, marks);
    fill(pages, pager(answer));
    map.update(answer.rows, answer.resource, place.node);
    return body;
  }

  async function show(place, moment) {
    const { resource, search, standing, offset, node } = place;
    filters.sync();
    showDetail(layout, node);
    await Promise.all([
      all.load("nodes", { at: moment.at, resource, search, standing, offset }, (answer) => drawMap(answer, place)),
      node
        ? one.load("node", { at: moment.at, name: node, offset: place.asks }, (answer) => detail(answer, node))
        : one.clear(),
    ]);
  }

  return { element: layout, show };
}
