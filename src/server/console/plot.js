// Columns over time, under a line for a limit.

import { shape } from "./bar.js";
import { el, fill } from "./dom.js";
import { joined, number } from "./format.js";

const rounded = (value) => number(Math.round(value * 10) / 10);

/** Each point is `{label, value}`. The caption has the figures, so the picture can be passed over. */
export function plot(title, points, limit) {
  const peak = Math.max(0, ...points.map(({ value }) => value));
  const ceiling = Math.max(peak, limit ?? 0, 1) * 1.1;
  const top = (value) => `${100 - (100 * value) / ceiling}%`;
  const width = 100 / Math.max(points.length, 1);
  const column = ({ label, value }, at) => {
    const size = { x: `${(at + 0.1) * width}%`, width: `${0.8 * width}%`, y: top(value), height: `${(100 * value) / ceiling}%` };
    // Sums of hours are a little off, and a day at the limit must not look like one above it.
    return fill(shape("rect", { class: value > limit + 0.001 ? "over" : "filled", ...size }), fill(shape("title", {}), `${label}: ${rounded(value)}`));
  };
  const line = limit != null && shape("line", { x1: 0, x2: "100%", y1: top(limit), y2: top(limit) });
  const figures = joined([`The peak is ${rounded(peak)}`, limit != null && `and the dashed line is the limit of ${number(limit)}`], ", ");
  return el(
    "figure",
    { class: "plot" },
    el("figcaption", {}, `${title}. ${figures}.`),
    fill(shape("svg", { "aria-hidden": "true" }), points.map(column), line),
    el("small", {}, el("span", {}, points.at(0)?.label), el("span", {}, points.at(-1)?.label)),
  );
}
