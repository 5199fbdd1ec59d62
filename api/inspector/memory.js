// The Memory tab: what is on chip at each step of the plan, and what makes up the peak.

import { get } from "./api.js";
import { bar, card, facts, html, svg, table } from "./dom.js";
import * as format from "./format.js";

/**
 * @typedef {import("./types.js").Plan} Plan
 * @typedef {import("./types.js").Memory} Memory
 * @typedef {{x: (step: number) => number, y: (bytes: number) => number}} Scales
 */

const WIDTH = 1000;
const HEIGHT = 290;
const PLOT = { left: 70, right: WIDTH - 12, top: 26, bottom: HEIGHT - 26 };

/**
 * A few round numbers, from 0 up to `most`.
 * @param {number} most
 * @param {number} base Of the units that they are shown in.
 */
function ticks(most, base) {
  const unit = base ** Math.floor(Math.log(Math.max(most / 5, 1)) / Math.log(base));
  const steps = [1, 2, 5, 10, 20, 50, 100, 200, 500, base].map((multiple) => multiple * unit);
  const step = steps.find((size) => most / size <= 8) ?? unit;
  return Array.from({ length: Math.floor(most / step) + 1 }, (_, index) => index * step);
}

/**
 * @param {Scales} scales
 * @param {number} bytes
 * @param {string} kind
 */
function level({ y }, bytes, kind) {
  return svg("path", { class: kind, d: `M${PLOT.left},${y(bytes)}H${PLOT.right}` });
}

/**
 * @param {Scales} scales
 * @param {number} steps
 * @param {number} highest
 */
function axes(scales, steps, highest) {
  const rows = ticks(highest, 1024).flatMap((bytes) => [
    level(scales, bytes, "grid"),
    svg("text", { class: "end", x: PLOT.left - 8, y: scales.y(bytes) + 4 }, format.bytes(bytes)),
  ]);
  const columns = ticks(steps - 1, 10).map((step) =>
    svg("text", { class: "middle", x: scales.x(step + 0.5), y: HEIGHT - 8 }, format.count(step)),
  );
  return svg("g", {}, ...rows, ...columns);
}

/**
 * The area between a floor and a total for each step.
 * @param {Scales} scales
 * @param {number} floor
 * @param {number[]} totals
 * @param {string} kind
 */
function area({ x, y }, floor, totals, kind) {
  const stairs = totals.map((total, step) => `V${y(total).toFixed(1)}H${x(step + 1).toFixed(2)}`);
  return svg("path", { class: kind, d: `M${x(0)},${y(floor)}${stairs.join("")}V${y(floor)}Z` });
}

/**
 * A column at the peak, with the largest tensors stacked in it by their numbers in the table.
 * @param {Scales} scales
 * @param {Memory} memory
 * @param {{step: number, floor: number, total: number}} peak
 */
function peakMarker({ x, y }, memory, { step, floor, total }) {
  const middle = Math.min(Math.max(x(step + 0.5), PLOT.left + 10), PLOT.right - 10);
  const stacked = { resident: 0, temporary: floor };
  const blocks = memory.largest_at_peak.map((tensor, index) => {
    const layer = tensor.kind === "temporary" ? "temporary" : "resident";
    const bottom = y(stacked[layer]);
    stacked[layer] += tensor.bytes;
    const [top, height] = [y(stacked[layer]), bottom - y(stacked[layer])];
    return svg(
      "g",
      { class: "largest" },
      svg("title", {}, `${index + 1}. ${tensor.name ?? "unnamed"}: ${format.bytes(tensor.bytes)}`),
      svg("rect", { x: middle - 10, y: top, width: 20, height }),
      height >= 11 && svg("text", { x: middle, y: top + height / 2 + 4 }, String(index + 1)),
    );
  });
  const isLate = middle > WIDTH / 2;
  const place = { class: isLate ? "end" : "", x: middle + (isLate ? -9 : 9), y: y(total) - 8 };
  return svg(
    "g",
    { class: "peak" },
    svg("path", { d: `M${middle},${PLOT.bottom}V${y(total)}` }),
    ...blocks,
    svg("circle", { cx: middle, cy: y(total), r: 4 }),
    svg("text", place, `Peak: ${format.bytes(total)} live at step ${format.count(step)}`),
  );
}

/**
 * @param {import("./types.js").Step} step
 * @param {number} total
 */
function describeStep(step, total) {
  const work = [...new Set([step.kind, ...(step.fused ?? [])])].join(", ");
  return `Step ${step.index}: ${format.bytes(total)} live · ${step.name ?? step.op ?? ""} · ${work}`;
}

/** @param {Plan} plan */
function chart({ steps, memory }) {
  if (steps.length === 0) return html("p", { class: "quiet" }, "The plan has no steps.");
  const floor = memory.peak_bytes - memory.arena_bytes;
  const totals = steps.map((step) => floor + step.live_bytes);
  const peak = totals.reduce((best, total, step) => (total > totals[best] ? step : best), 0);
  // A budget far above the peak would flatten the plot.
  const budget = memory.budget_bytes ?? Infinity;
  const showsBudget = budget <= 2 * memory.peak_bytes;
  const highest = Math.max(showsBudget ? budget : memory.peak_bytes, 1);
  const stepWidth = (PLOT.right - PLOT.left) / steps.length;
  /** @type {Scales} */
  const scales = {
    x: (step) => PLOT.left + step * stepWidth,
    y: (bytes) => PLOT.bottom - ((PLOT.bottom - PLOT.top) * bytes) / highest,
  };

  const cursor = svg("path", { class: "cursor" });
  const readout = html("p", { class: "readout" }, describeStep(steps[peak], totals[peak]));
  const floors = totals.map(() => floor);
  const plot = svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, "aria-label": "Memory at each step" },
    axes(scales, steps.length, highest),
    area(scales, 0, floors, "resident"),
    area(scales, floor, totals, "temporary"),
    showsBudget && level(scales, budget, "budget"),
    peakMarker(scales, memory, { step: peak, floor, total: totals[peak] }),
    cursor,
  );
  plot.addEventListener("pointermove", (event) => {
    const frame = plot.getBoundingClientRect();
    const step = Math.floor(
      (((event.clientX - frame.x) * WIDTH) / frame.width - PLOT.left) / stepWidth,
    );
    if (step < 0 || step >= steps.length) return;
    cursor.setAttribute("d", `M${scales.x(step + 0.5)},${PLOT.top}V${PLOT.bottom}`);
    readout.textContent = describeStep(steps[step], totals[step]);
  });
  const legend = html(
    "p",
    { class: "legend" },
    html("span", { class: "temporary" }, "Temporaries"),
    html("span", { class: "resident" }, "Held throughout"),
    html("span", { class: "largest" }, "Largest at the peak"),
    showsBudget && html("span", { class: "budget" }, "Budget"),
  );
  return html("div", {}, legend, plot, readout);
}

/** @param {Memory} memory */
function largest({ largest_at_peak: tensors }) {
  return table(tensors, [
    { title: "#", kind: "number", cell: (_, index) => String(index + 1) },
    { title: "Tensor", kind: "name", cell: ({ name }) => name ?? "unnamed" },
    { title: "Kind", cell: ({ kind }) => html("span", { class: `chip ${kind}` }, kind) },
    { title: "Size", kind: "number", cell: ({ bytes }) => format.bytes(bytes) },
    { title: "", cell: ({ bytes }) => bar(bytes, tensors[0].bytes) },
  ]);
}

/** @param {Memory} memory */
function breakdown(memory) {
  const parts = Object.entries({
    "Arena of temporaries": memory.arena_bytes,
    Variables: memory.variable_bytes,
    Constants: memory.constant_bytes,
    Inputs: memory.input_bytes,
    Outputs: memory.output_bytes,
    Workspace: memory.workspace_bytes,
  });
  const { budget_bytes: budget, off_chip_bytes: offChip, recomputed } = memory;
  return card(
    `What makes up ${format.bytes(memory.peak_bytes)}`,
    table(parts, [
      { title: "Part", cell: ([name]) => name },
      { title: "Size", kind: "number", cell: ([, bytes]) => format.bytes(bytes) },
      { title: "", cell: ([, bytes]) => bar(bytes, memory.peak_bytes) },
    ]),
    facts({
      Budget: budget !== undefined && format.bytes(budget),
      "Off chip": offChip > 0 && format.bytes(offChip),
      Recomputed: recomputed.length > 0 && `${format.count(recomputed.length)} tensors`,
    }),
  );
}

/** @param {string} artifact Its path. */
export async function memoryTab(artifact) {
  /** @type {Plan} */
  const plan = await get(`${artifact}/plan`);
  const tables = [card("Largest at the peak", largest(plan.memory)), breakdown(plan.memory)];
  return html(
    "div",
    { class: "cards" },
    card(`Memory over the plan's ${format.count(plan.steps.length)} steps`, chart(plan)),
    html("div", { class: "columns" }, ...tables),
  );
}
