// Pieces that several views share.

import { el, fill, isPresent } from "./dom.js";
import { prose, sentence, words } from "./format.js";

const TONES = {
  provisioned: "good",
  error: "bad",
  provisioning: "busy",
  suspended: "busy",
  deprovisioning: "busy",
};
const FAILURES = {
  0: "regiond does not answer",
  400: "These values cannot be used",
  403: "You do not have access",
  404: "Not found",
  409: "Not possible at present",
  503: "Not available right now",
};

export const badge = (text, tone = "") => el("span", { class: `badge ${tone}` }, text);

export const statusBadge = (status, label = words(status)) =>
  badge(label, `dot ${TONES[status] ?? ""}`);

export const note = (tone, label, text) =>
  el("p", { class: `note ${tone}` }, el("strong", {}, label), " ", prose(text));

/** A second line in a cell. */
export const detail = (...content) => content.some(isPresent) && el("small", {}, content);

/** An ID that one key or click copies. `what` completes the label "Copy the ID of". */
export function copyable(id, what) {
  const code = el("code", {}, id);
  return copyButton(id, code, { class: "copy", title: "Copy", "aria-label": `Copy the ID of ${what}` }, code);
}

/** A button that copies `text`, which the element `shown` shows. */
export function copyButton(text, shown, attributes, label) {
  const outcome = el("span", { role: "status" });
  const button = el("button", { type: "button", ...attributes }, label);
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(text);
      fill(outcome, " Copied");
    } catch {
      // Browsers give the clipboard only to pages on HTTPS or loopback.
      getSelection().selectAllChildren(shown);
      fill(outcome, " Selected; now copy it");
    }
  });
  button.addEventListener("blur", () => fill(outcome));
  return [button, outcome];
}

/** A name, over its ID. */
export const named = ({ id, name }) => [el("strong", {}, name || "(no name)"), detail(copyable(id, name || id))];

export const loading = () => el("p", { class: "state loading", role: "status" }, "Loading…");

export const state = (title, ...content) =>
  el("div", { class: "state" }, el("strong", {}, title), content);

export const failureTitle = ({ status }) => FAILURES[status] ?? "Something went wrong";

/** The API's own words name the cause, such as the role that is needed. */
export const failureText = ({ status, message, requestId }) => [
  el("p", { role: "alert" }, sentence(message)),
  status >= 500 && requestId && detail("Request ", el("code", {}, requestId)),
];

export const failure = (error) => state(failureTitle(error), failureText(error));

/** Each column is `{title, cell, numeric, wide}`. The first one heads its row. */
export function table(label, columns, items) {
  const style = (column) => (column.numeric ? "numeric" : column.wide && "wide");
  const cell = (item, column, at) => {
    const content = [column.cell(item)].flat().filter(isPresent);
    if (at === 0) return el("th", { scope: "row" }, content);
    const attributes = { class: style(column), "data-label": column.title };
    return el("td", attributes, content.length ? content : el("span", { class: "absent" }, "–"));
  };
  const titles = columns.map((it) => el("th", { scope: "col", class: style(it) }, it.title));
  const rows = items.map((item) => el("tr", {}, columns.map((it, at) => cell(item, it, at))));
  const head = el("thead", {}, el("tr", {}, titles));
  return el("table", { "aria-label": label }, head, el("tbody", {}, rows));
}
