// One page for each kind of thing: a heading, a few figures, and tabs.

import { get, request } from "./api.js";
import { button, card, facts, html, show } from "./dom.js";
import * as format from "./format.js";
import { graphTab } from "./graph.js";
import { loadLists } from "./lists.js";
import { memoryTab } from "./memory.js";
import { overviewTab } from "./overview.js";
import { profileTab } from "./profile.js";

/**
 * @typedef {import("./types.js").Artifact} Artifact
 * @typedef {import("./dom.js").Child} Child
 *
 * @typedef {object} Page
 * @property {string} title
 * @property {Record<string, Child>} figures
 * @property {Record<string, () => Promise<Node>>} tabs
 * @property {Child} [action]
 */

/** @param {Artifact} artifact */
function artifactTabs(artifact) {
  const path = `v1/artifacts/${artifact.id}`;
  return {
    graph: () => graphTab(path),
    memory: () => memoryTab(path),
    profile: async () => profileTab(path, artifact),
    overview: async () => overviewTab(artifact),
  };
}

/** @param {Artifact} artifact */
function artifactFigures({ variables, flops, memory }) {
  const sizes = variables.map(({ shape }) => format.elements(shape));
  return {
    "Peak memory": format.bytes(memory.peak_bytes),
    "Work per step": format.flops(flops),
    "Variable elements": format.count(format.sum(sizes)),
  };
}

/** @param {string} session */
function compileButton(session) {
  const outcome = html("span");
  async function compile() {
    const artifact = await (await request(`${session}/compile`, { method: "POST" })).json();
    await loadLists();
    location.hash = `#/artifacts/${artifact.id}/memory`;
    return html("span");
  }
  const title = "Compile it, to see its memory and its profile";
  const start = button("Compile", () => show(outcome, compile()), { class: "primary", title });
  return html("div", { class: "toolbar" }, outcome, start);
}

/** @type {Record<string, (path: string) => Promise<Page>>} */
const PAGES = {
  async sessions(path) {
    /** @type {import("./types.js").Session} */
    const session = await get(path);
    return {
      title: session.id,
      figures: {
        Revision: format.count(session.revision),
        Graphs: format.count(session.graphs.length),
        Ops: format.count(session.op_count),
      },
      tabs: { graph: () => graphTab(path) },
      action: compileButton(path),
    };
  },

  async artifacts(path) {
    /** @type {Artifact} */
    const artifact = await get(path);
    const title = format.shortId(artifact.id);
    return { title, figures: artifactFigures(artifact), tabs: artifactTabs(artifact) };
  },

  async instances(path) {
    /** @type {import("./types.js").Instance} */
    const instance = await get(path);
    /** @type {Artifact} */
    const artifact = await get(`v1/artifacts/${instance.artifact}`);
    return {
      title: instance.id,
      figures: {
        Step: format.count(instance.step),
        "Saved step": format.count(instance.saved_step),
        State: instance.resident ? "In memory" : "On disk",
        Artifact: html("a", { href: `#/artifacts/${artifact.id}` }, format.shortId(artifact.id)),
        ...artifactFigures(artifact),
      },
      tabs: artifactTabs(artifact),
    };
  },
};

function welcome() {
  const sessions = new URL("v1/sessions", location.href);
  const advice = card(
    "Pick something to inspect",
    facts({
      Session: "A graph under construction. See it drawn, and look up its tensors.",
      Artifact: "A compiled graph. See its memory over the plan too, and profile a run.",
      Instance: "An artifact whose variables persist between runs.",
    }),
    html("p", { class: "quiet" }, "Nothing listed yet? Send a graph document, then refresh."),
    html("pre", {}, `curl -d @model.json ${sessions}`),
  );
  return html("div", { class: "welcome" }, advice);
}

/**
 * @param {string} [kind]
 * @param {string} [id]
 * @param {string} [wantedTab]
 * @returns {Promise<Node>}
 */
export async function pageOf(kind = "", id = "", wantedTab = "") {
  if (!Object.keys(PAGES).includes(kind) || !id) return welcome();
  const page = await PAGES[kind](`v1/${kind}/${encodeURIComponent(id)}`);
  const names = Object.keys(page.tabs);
  const tab = names.includes(wantedTab) ? wantedTab : names[0];
  const links = names.map((name) =>
    html("a", { href: `#/${kind}/${id}/${name}`, "aria-current": name === tab && "page" }, name),
  );
  const body = html("div", { class: "tab" });
  show(body, page.tabs[tab]());
  const title = html("h1", { title: id }, html("small", {}, kind.slice(0, -1)), page.title);
  return html(
    "article",
    {},
    html("header", {}, title, facts(page.figures, "figures"), page.action),
    html("nav", { class: "tabs" }, ...links),
    body,
  );
}
