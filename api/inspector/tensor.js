// The panel beside the picture: a tensor, an op, or the graph itself.

import { get } from "./api.js";
import { button, facts, html, paged } from "./dom.js";
import * as format from "./format.js";

/**
 * @typedef {object} Place
 * @property {string} source The path of a session or an artifact.
 * @property {string} graph The path of one of its graphs.
 * @property {(id: string) => void} follow Selects a box.
 *
 * @typedef {object} Details
 * @property {Element} element
 * @property {number} [index] Of the op that the subject is drawn with,
 * @property {string} [name] and a name in that op's scope.
 */

const NATURAL_ORDER = new Intl.Collator("en", { numeric: true }).compare;

/**
 * @template Item
 * @param {string} title
 * @param {Item[]} items
 * @param {(item: Item) => Node | string} render
 */
function section(title, items, render) {
  if (items.length === 0) return null;
  const list = html("ul");
  const more = paged(list, items, (item) => html("li", {}, render(item)));
  return html("section", {}, html("h3", {}, title), list, more);
}

/**
 * @param {Place} place
 * @param {string} id
 */
function tensorLink(place, id) {
  const name = id.slice(id.indexOf("/") + 1);
  return button(name, () => place.follow(`tensor:${id}`), { class: "link name" });
}

/**
 * @param {string} kind
 * @param {string} name
 */
function heading(kind, name) {
  return html("header", {}, html("span", { class: `chip ${kind}` }, kind), html("h2", {}, name));
}

/** @param {object} object */
function settings(object) {
  return Object.entries(object)
    .filter(([, value]) => value !== null)
    .map(([key, value]) => `${key}: ${JSON.stringify(value)}`);
}

/**
 * @param {Place} place
 * @param {number} index
 * @returns {Promise<import("./types.js").Op & {graph: string}>}
 */
async function getOp(place, index) {
  return (await get(`${place.graph}/ops?cursor=${index}&limit=1`)).items[0];
}

/**
 * @param {Place} place
 * @param {Awaited<ReturnType<typeof getOp>>} op
 */
function operandSections(place, op) {
  const inputs = section(`Inputs of ${op.op}`, op.inputs, (input) =>
    typeof input === "string"
      ? tensorLink(place, `${op.graph}/${input}`)
      : html("code", {}, JSON.stringify(input)),
  );
  return [inputs, section("Attributes", settings(op.attrs), (text) => html("code", {}, text))];
}

/**
 * @param {Place} place
 * @param {number} index
 */
export async function opDetails(place, index) {
  const op = await getOp(place, index);
  const outputs = section("Outputs", op.outputs, (name) =>
    tensorLink(place, `${op.graph}/${name}`),
  );
  const element = html(
    "div",
    {},
    heading("op", `${op.op} #${op.id}`),
    ...operandSections(place, op),
    outputs,
  );
  return { element, index, name: op.outputs[0] };
}

/**
 * @param {Place} place
 * @param {string} id
 */
export async function tensorDetails(place, id) {
  /** @type {import("./types.js").Tensor} */
  const tensor = await get(`${place.source}/tensors/${encodeURIComponent(id)}`);
  const producer = tensor.producer && (await getOp(place, tensor.producer.id));
  const { storage, replicated_tensor_sharding: sharding } = tensor.location;
  /** @param {import("./types.js").OpReference} op */
  const opLink = (op) =>
    button(`${op.op} #${op.id}`, () => place.follow(`op:${op.id}`), { class: "link name" });
  const element = html(
    "div",
    {},
    heading(tensor.kind, tensor.name),
    facts({
      Type: html("code", {}, format.type(tensor)),
      Elements: format.count(tensor.nelms),
      Size: format.bytes(tensor.nbytes),
      Location: sharding === "On" ? `${storage}, sharded` : storage,
      Trainable: tensor.trainable !== undefined && (tensor.trainable ? "Yes" : "No"),
      Init: tensor.init && html("code", {}, settings(tensor.init).join(", ")),
      "Made by": producer && opLink(producer),
    }),
    ...(producer ? operandSections(place, producer) : []),
    section("Read by", tensor.consumers, opLink),
  );
  return { element, index: (producer ?? tensor.consumers[0])?.id, name: tensor.name };
}

/**
 * @param {Place} place
 * @param {import("./types.js").Graph} graph
 */
export function graphDetails(place, graph) {
  const hint =
    "Click a box for its tensor, or a group to open or close it. " +
    "Drag or scroll to move, and hold Ctrl to zoom.";
  /** @param {string} id */
  const link = (id) => tensorLink(place, id);
  return html(
    "div",
    {},
    heading("graph", graph.name),
    html("p", { class: "quiet" }, hint),
    facts({ Ops: format.count(graph.op_count) }),
    section("Inputs", graph.inputs, link),
    section("Outputs", graph.outputs, link),
    section("Variables", [...graph.variables].sort(NATURAL_ORDER), link),
  );
}
