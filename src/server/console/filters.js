// The form above a listing. A field is `{name, label, type, hint}`, or has `options` to pick from.

import { el, plain } from "./dom.js";

const TYPING_PAUSE_MS = 200;

/** The distinct values, in order, as `[value, text]`. */
export const choices = (values, text = String) =>
  [...new Set(values.filter(Boolean))].sort().map((value) => [value, text(value)]);

function control({ name, type = "text", hint, options }, value = "") {
  const id = `filter-${name}`;
  if (!options) {
    // A browser reports a mistyped number field as empty, which would show every row.
    const kind = type === "number" ? { type: "text", inputmode: "decimal" } : { type };
    const attributes = { id, name, ...kind, placeholder: hint ?? "Any" };
    return Object.assign(el("input", { ...attributes, spellcheck: "false" }), { value });
  }
  const all = [["", hint ?? "Any"], ...options];
  // A link can ask for a value that the region does not have.
  if (!all.some(([other]) => other === value)) all.push([value, value]);
  const option = ([it, text]) => Object.assign(el("option", {}, plain(text)), { value: it });
  return Object.assign(el("select", { id, name }, all.map(option)), { value });
}

/** The fields as labelled controls, and the query that they now stand for. */
export function controlsFor(fields, query) {
  const controls = fields.map((field) => control(field, query[field.name]));
  const labelled = controls.map((it, at) =>
    el("div", { class: fields[at].type }, el("label", { for: it.id }, fields[at].label), it),
  );
  const read = () => Object.fromEntries(controls.map((it) => [it.name, it.value.trim()]).filter(([, value]) => value));
  return { controls, labelled, read };
}

/** A link's query without its empty values, and with each choice spelt as its field offers it. */
export function asOffered(fields, query) {
  const spelt = ([name, value]) => {
    const offered = fields.find((field) => field.name === name)?.options?.map(([it]) => it) ?? [];
    const alike = offered.includes(value) ? value : offered.find((it) => it.toLowerCase() === value.toLowerCase());
    return [name, alike ?? value];
  };
  return Object.fromEntries(Object.entries(query).filter(([, value]) => value).map(spelt));
}

/** Calls `changed(query, isSameEdit)`; the second is true while one field is being edited. */
export function filterForm(fields, query, changed) {
  const { controls, labelled, read } = controlsFor(fields, query);
  const clear = el("button", { type: "button" }, "Clear");
  const attributes = { class: "filters", role: "search", autocomplete: "off" };
  const form = el("form", attributes, labelled, clear);

  let timer, edited;
  const report = (source) => {
    clearTimeout(timer);
    if (!form.isConnected) return;
    changed(read(), source === edited);
    edited = source;
  };
  form.addEventListener("input", ({ target }) => {
    clearTimeout(timer);
    timer = setTimeout(report, TYPING_PAUSE_MS, target);
  });
  form.addEventListener("submit", (event) => event.preventDefault());
  clear.addEventListener("click", () => {
    for (const it of controls) it.value = "";
    report(clear);
  });
  return form;
}

/** Whether any of `texts` has `wanted` in it, in any letter case. */
export const mentions = (texts, wanted = "") =>
  texts.some((text) => text?.toLowerCase().includes(wanted.toLowerCase()));
