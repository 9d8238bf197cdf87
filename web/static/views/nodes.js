// A heat map of the nodes at the moment.

import { empty, fill, h, link, name, pager, showDetail, swatch } from "../dom.js";
import { Filters } from "../filters.js";
import { counted, number, percent, resourceName } from "../format.js";
import { Panel } from "../panel.js";
import { change, hrefWith } from "../route.js";
import { STANDINGS, nodeDetail } from "./node.js";

const ORDERS = [
  ["", "name"],
  ["fullest", "fullest first"],
  ["emptiest", "emptiest first"],
  ["standing", "state"],
];
const ROOMY = 120;
const MIDDLING = 900;

const level = (share) => (share === null ? "none" : share >= 1 ? 5 : Math.ceil(share * 4));
const told = ([node, share, standing], resource) => {
  const whole = `${standing === "draining" ? "its original " : ""}${resourceName(resource)}`;
  const use = share === null ? `no ${resourceName(resource)}` : `${percent(share)} of ${whole} in use`;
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
    fill(this.caption, at < 0 ? "Choose a node to see what runs there." : told(this.#rows[at], this.#resource));
  }
}

/** The nodes that a search would have found, had they not left. */
function departed({ gone }) {
  if (!gone?.total) return null;
  const links = gone.rows.map(({ node }) => link(hrefWith({ node, asks: null }), name(node)));
  const more = gone.total - links.length;
  return h("p.keys", "No longer in the cluster:", links, more > 0 && h("span", `and ${number(more)} more`));
}

export function nodesView() {
  const filters = new Filters()
    .text("search", "Name or label", { live: true, names: ["node"], placeholder: "node-7 or zone=a" })
    .select("standing", "State", [["", "any"], ...Object.keys(STANDINGS).map((each) => [each, each])])
    .select("order", "Sort by", ORDERS)
    .select("resource", "Colour by");
  const [map, all, one] = [new HeatMap(), new Panel({ onFailure: () => fill(heading, "Nodes") }), new Panel()];
  const [heading, legend, pages] = [h("h2", "Nodes"), h(".keys"), h("div")];
  const body = h("div", legend, map.grid, map.caption, pages);
  const layout = h(".view.split", h("section.card", h(".heading", heading, filters.element), all.element), one.element);

  function drawMap(answer, place) {
    filters.offerResources(answer.resources, answer.resource);
    heading.textContent = counted(answer.total, "node");
    const none = filters.noMatch("node", ["search", "standing"]) ?? empty("The cluster has no nodes at this moment.");
    if (!answer.total) return [none, departed(answer)];
    const levels = [0, 1, 2, 3, 4, 5].map((each) => h(`i.cell.level-${each}`));
    const ramp = h("span.key", "idle", h("span.ramp", levels), "full");
    const mark = (each, label = each) => swatch(`cell.level-1.${each}`, `${number(answer.counts[each] ?? 0)} ${label}`);
    const planned = answer.counts.planned && mark("planned", "held by a plan");
    const stopping = answer.counts.stopping && mark("stopping");
    fill(legend, ramp, planned, mark("reserved"), mark("draining"), stopping, mark("cordoned"));
    fill(pages, pager(answer), departed(answer));
    map.update(answer.rows, answer.resource, place.node);
    return body;
  }

  async function show(place, moment) {
    const { resource, search, standing, order, offset, node } = place;
    const { at } = moment;
    filters.sync();
    showDetail(layout, node);
    await Promise.all([
      all.load("nodes", { at, resource, search, standing, order, offset }, (answer) => drawMap(answer, place)),
      node
        ? one.load("node", { at, name: node, offset: place.asks }, (answer) => nodeDetail(answer, node, moment))
        : one.clear(),
    ]);
  }

  return { element: layout, show };
}
