// The Profile tab: runs the artifact from its initial variables, so that no instance is changed.

import { get, request } from "./api.js";
import { bar, button, card, html, show, table } from "./dom.js";
import * as format from "./format.js";

/**
 * @typedef {import("./types.js").Artifact} Artifact
 * @typedef {import("./types.js").TimedStep} TimedStep
 */

const SAFETENSORS = "application/x-safetensors";
const LENGTH_BYTES = 8;

/**
 * A safetensors file with zeros for every input.
 * @param {Artifact} artifact
 */
async function zeroInputs({ inputs, replication_factor: replicas }) {
  /** @type {import("./types.js").DType[]} */
  const dtypes = (await get("v1/dtypes")).items;
  let size = 0;
  const entries = inputs.map((input) => {
    const dtype = dtypes.find(({ name }) => name === input.dtype);
    if (!dtype?.safetensors) throw new Error(`Choose a JSON file of inputs for ${input.dtype}.`);
    const shape = replicas > 1 ? [replicas, ...input.shape] : input.shape;
    const start = size;
    size += format.elements(shape) * dtype.size;
    return [input.name, { dtype: dtype.safetensors, shape, data_offsets: [start, size] }];
  });
  const header = new TextEncoder().encode(JSON.stringify(Object.fromEntries(entries)));
  const length = new DataView(new ArrayBuffer(LENGTH_BYTES));
  length.setBigUint64(0, BigInt(header.length), true);
  return new Blob([length, header, new ArrayBuffer(size)], { type: SAFETENSORS });
}

/**
 * The reply is asked for as safetensors, so that large outputs are never parsed.
 * @param {string} path
 * @param {Blob} body
 * @param {number} steps
 * @returns {Promise<TimedStep[]>} The mean over the steps.
 */
async function measure(path, body, steps) {
  const target = `${path}/run?profile=true&keep=last&steps=${steps}`;
  const response = await request(target, {
    method: "POST",
    body,
    headers: { Accept: SAFETENSORS },
  });
  const file = await response.arrayBuffer();
  const length = Number(new DataView(file).getBigUint64(0, true));
  const header = JSON.parse(new TextDecoder().decode(new Uint8Array(file, LENGTH_BYTES, length)));
  /** @type {TimedStep[]} */
  const profile = JSON.parse(header.__metadata__.profile);
  return profile.map((step) => ({ ...step, seconds: step.seconds / steps }));
}

/**
 * @template {{seconds: number}} Item
 * @param {Item[]} items
 * @param {Parameters<typeof table<Item>>[1]} columns Those before the time's.
 */
function slowestFirst(items, columns) {
  const total = format.sum(items.map(({ seconds }) => seconds));
  const sorted = [...items].sort((a, b) => b.seconds - a.seconds);
  return table(sorted, [
    ...columns,
    { title: "Time", kind: "number", cell: ({ seconds }) => format.seconds(seconds) },
    { title: "Share", kind: "number", cell: ({ seconds }) => format.percent(seconds, total) },
    { title: "", cell: ({ seconds }) => bar(seconds, sorted[0].seconds) },
  ]);
}

/** @param {TimedStep[]} profile */
function byOp(profile) {
  /** @type {Map<string, number>} */
  const totals = new Map();
  for (const { op, kind, seconds } of profile)
    totals.set(op ?? kind, (totals.get(op ?? kind) ?? 0) + seconds);
  const ops = [...totals].map(([op, seconds]) => ({ op, seconds }));
  return slowestFirst(ops, [{ title: "Op", cell: ({ op }) => op }]);
}

/**
 * @param {TimedStep[]} profile
 * @param {import("./types.js").Plan} plan
 */
function byStep(profile, plan) {
  /** @param {TimedStep} step */
  function speed({ index, seconds }) {
    const { flops } = plan.steps[index];
    return flops > 0 && seconds > 0 && `${format.flops(flops / seconds)}/s`;
  }
  return slowestFirst(profile, [
    { title: "Step", kind: "number", cell: ({ index }) => String(index) },
    { title: "Tensor", kind: "name", cell: ({ name }) => name },
    { title: "Op", cell: ({ op, kind }) => op ?? kind },
    { title: "Speed", kind: "number", cell: speed },
  ]);
}

/**
 * @param {string} path
 * @param {Artifact} artifact
 * @param {File | undefined} file
 * @param {number} steps
 */
async function report(path, artifact, file, steps) {
  const type = file?.name.toLowerCase().endsWith(".safetensors") ? SAFETENSORS : "application/json";
  const body = file ? new Blob([file], { type }) : await zeroInputs(artifact);
  const [profile, plan] = await Promise.all([measure(path, body, steps), get(`${path}/plan`)]);
  const total = format.sum(profile.map(({ seconds }) => seconds));
  return html(
    "div",
    { class: "columns" },
    card(`One step takes ${format.seconds(total)}`, byStep(profile, plan)),
    card("By op", byOp(profile)),
  );
}

/**
 * @param {string} path
 * @param {Artifact} artifact
 */
export function profileTab(path, artifact) {
  const steps = html("input", { id: "steps", type: "number", min: 1, value: 5 });
  const inputs = html("input", { id: "inputs", type: "file", accept: ".json,.safetensors" });
  const results = html("div", { id: "profile" });
  const run = () => show(results, report(path, artifact, inputs.files?.[0], Number(steps.value)));
  const advice =
    "It runs from the initial variables and keeps nothing. " +
    "Inputs are zeros, unless you choose a run's body as a JSON or safetensors file.";
  const controls = html(
    "div",
    { class: "toolbar" },
    button("Run", run, { id: "run", class: "primary" }),
    html("label", {}, "Steps", steps),
    html("label", {}, "Inputs", inputs),
  );
  const start = card("Profile a run", html("p", { class: "quiet" }, advice), controls);
  return html("div", { class: "cards" }, start, results);
}
