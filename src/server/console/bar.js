// A bar. It is SVG because the policy forbids inline styles, and its widths are attributes.

// So that a little never looks like nothing.
const LEAST_PERCENT = 0.75;

export function shape(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** Stacks `parts`, each `[class, amount]`, and cuts them off at `whole`. Put the figures beside it. */
export function bar(whole, ...parts) {
  const track = shape("svg", { class: "bar", "aria-hidden": "true" });
  let start = 0;
  for (const [name, amount] of parts.filter(([, amount]) => amount > 0)) {
    const width = Math.min(Math.max((100 * amount) / whole, LEAST_PERCENT), 100 - start);
    track.append(shape("rect", { class: name, x: `${start}%`, width: `${width}%`, height: "100%" }));
    start += width;
  }
  return track;
}
