// The Graph tab. The daemon lays the picture out; each box's id says what a click on it does.

import { getItems, request } from "./api.js";
import { button, html, show } from "./dom.js";
import { graphDetails, opDetails, tensorDetails } from "./tensor.js";
import { Viewport } from "./viewport.js";

/**
 * @typedef {import("./types.js").Graph} Graph
 * @typedef {import("./tensor.js").Details} Details
 */

const ZOOM_STEP = 1.3;

/**
 * Graphviz's titles would show its own names for the boxes as tooltips.
 * @param {string} text
 */
function parseDrawing(text) {
  const drawing = new DOMParser().parseFromString(text, "image/svg+xml").documentElement;
  for (const title of drawing.querySelectorAll("title")) title.remove();
  for (const box of drawing.querySelectorAll(".node, .cluster")) box.setAttribute("tabindex", "0");
  return drawing;
}

class GraphView {
  viewport = new Viewport((target) => this.activate(target));
  details = html("aside", { class: "details" });

  /** @type {Map<string, boolean>} Whether each group that was clicked is open. */
  toggled = new Map();
  /** @type {number | null} Null leaves it to the daemon. */
  depth = null;
  selected = "";

  /**
   * @param {string} source The path of a session or an artifact.
   * @param {Graph} graph
   */
  constructor(source, graph) {
    this.source = source;
    this.graph = graph;
    this.viewport.element.addEventListener("keydown", (event) => {
      if (event.key === "Enter") this.activate(/** @type {Element} */ (event.target));
    });
  }

  get path() {
    return `${this.source}/graphs/${encodeURIComponent(this.graph.name)}`;
  }

  boxes() {
    return [...this.viewport.content.querySelectorAll(".node, .cluster")];
  }

  /** @param {string} id */
  box(id) {
    return this.boxes().find((box) => box.id === id);
  }

  /** Resolves to whether it did. If it cannot, the picture stays and the panel says why. */
  async draw() {
    const query = new URLSearchParams({ format: "svg" });
    if (this.depth !== null) query.set("depth", String(this.depth));
    for (const [id, isOpen] of this.toggled) query.append(isOpen ? "expand" : "collapse", id);
    const drawing = request(`${this.path}?${query}`).then(async (response) =>
      parseDrawing(await response.text()),
    );
    const isShown = await show(this.viewport.content, drawing, this.details);
    this.viewport.moveBy(0, 0);
    this.box(this.selected)?.classList.add("selected");
    return isShown;
  }

  /** @param {number | null} depth */
  async reset(depth) {
    this.depth = depth;
    this.toggled.clear();
    if (await this.draw()) this.viewport.fitReadably(this.box(`tensor:${this.graph.inputs[0]}`));
  }

  /** @param {Graph} graph */
  open(graph) {
    this.graph = graph;
    this.select("");
    return this.reset(null);
  }

  /**
   * The group stays under the pointer while the picture changes around it.
   * @param {Element} group
   * @returns {Promise<boolean>} Whether it is now open.
   */
  async toggle(group) {
    const place = group.getBoundingClientRect();
    this.toggled.set(group.id, !group.classList.contains("cluster"));
    if (!(await this.draw())) {
      this.toggled.delete(group.id);
      return false;
    }
    const redrawn = this.box(group.id);
    if (redrawn) this.viewport.pin(redrawn, place);
    if (redrawn?.matches(".group")) this.viewport.reveal(redrawn);
    return redrawn?.matches(".cluster") ?? false;
  }

  /** @param {Element} target */
  activate(target) {
    const box = target.closest(".node, .cluster");
    if (box?.matches(".group, .cluster")) this.toggle(box);
    else this.select(box?.id ?? "");
  }

  /**
   * @param {string} id A box's id, whether or not it is in the picture; or nothing.
   * @returns {Promise<Details | null>} What the panel now shows.
   */
  async select(id) {
    this.selected = id;
    for (const box of this.boxes()) box.classList.toggle("selected", box.id === id);
    const details = this.detailsOf(id);
    const element = details.then(({ element }) => element);
    return (await show(this.details, element)) ? details : null;
  }

  /**
   * @param {string} id
   * @returns {Promise<Details>}
   */
  async detailsOf(id) {
    const subject = id.slice(id.indexOf(":") + 1);
    const place = { source: this.source, graph: this.path, follow: this.follow.bind(this) };
    if (id === "") return { element: graphDetails(place, this.graph) };
    return id.startsWith("op:") ? opDetails(place, Number(subject)) : tensorDetails(place, subject);
  }

  /**
   * The closed group that holds an op, going by the op's index and by a name in its scope.
   * @param {number | undefined} index
   * @param {string} name
   */
  groupHiding(index = -1, name = "") {
    const groups = this.boxes().filter((box) => box.matches(".group"));
    const scope = groups.find(({ id }) => `scope:${name}`.startsWith(`${id}/`));
    return (
      scope ??
      groups.find(({ id }) => {
        const [, first, last] = id.match(/^ops:(\d+)-(\d+)$/) ?? [];
        return Number(first) <= index && index <= Number(last);
      })
    );
  }

  /**
   * Selects a box, opens the groups that hide it, and brings it into view.
   * @param {string} id
   */
  async follow(id) {
    const subject = await this.select(id);
    while (subject && this.selected === id && !this.box(id)) {
      const group = this.groupHiding(subject.index, subject.name);
      if (!group || !(await this.toggle(group))) break;
    }
    const box = this.box(id);
    if (box) this.viewport.reveal(box);
  }
}

/**
 * @param {GraphView} view
 * @param {Graph[]} graphs
 */
function toolbar(view, graphs) {
  const options = graphs.map(({ name }) => html("option", {}, name));
  const picker = html("select", { "aria-label": "Graph" }, ...options);
  picker.addEventListener("change", () => view.open(graphs[picker.selectedIndex]));
  const finder = html("input", {
    id: "find",
    type: "search",
    placeholder: "Find a tensor by name",
    "aria-label": "Find a tensor by name",
  });
  finder.addEventListener("change", () =>
    view.follow(finder.value && `tensor:${view.graph.name}/${finder.value}`),
  );
  return html(
    "div",
    { class: "toolbar" },
    picker,
    finder,
    html("span", { class: "spacer" }),
    button("Collapse all", () => view.reset(0), { id: "collapse-all" }),
    button("Reset", () => view.reset(null)),
    button("−", () => view.viewport.zoomBy(1 / ZOOM_STEP), { "aria-label": "Zoom out" }),
    button("+", () => view.viewport.zoomBy(ZOOM_STEP), { "aria-label": "Zoom in" }),
    button("Fit", () => view.viewport.fit(), { id: "fit" }),
  );
}

/** @param {string} source The path of a session or an artifact. */
export async function graphTab(source) {
  /** @type {Graph[]} */
  const graphs = await getItems(`${source}/graphs`);
  const view = new GraphView(source, graphs[0]);
  view.open(graphs[0]);
  const canvas = html("div", { class: "canvas" }, toolbar(view, graphs), view.viewport.element);
  return html("div", { class: "graph-tab" }, canvas, view.details);
}
