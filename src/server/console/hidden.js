// What a region hides, and why. Reasons come from the reply, since releases add to them.

import { choices, mentions } from "./filters.js";
import { sentence, words } from "./format.js";
import { badge, named } from "./widgets.js";

export const hidden = {
  title: "Hidden",
  resource: "exclusions",
  noun: "hidden items",
  empty: "Every flavor and image that regiond can see is advertised.",
  fields: (all) => [
    { name: "search", label: "Search", type: "search", hint: "Name or ID" },
    { name: "kind", label: "Kind", options: choices(all.map((it) => it.kind), words) },
    { name: "reason", label: "Reason", options: choices(all.map((it) => it.reason), words) },
  ],
  matches: (item, { search, kind = item.kind, reason = item.reason }) =>
    item.kind === kind && item.reason === reason && mentions([item.name, item.id], search),
  columns: () => [
    { title: "Name", cell: named },
    { title: "Kind", cell: ({ kind }) => words(kind) },
    { title: "Reason", cell: ({ reason }) => badge(words(reason), "warn") },
    { title: "Explanation", wide: true, cell: ({ message }) => sentence(message) },
  ],
};
