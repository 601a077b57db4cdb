// What the pages that cover all regions share.

import { el } from "./dom.js";
import { holds } from "./kinds.js";
import { address } from "./route.js";
import { note } from "./widgets.js";

const PAGES = [
  ["regions", "Regions"],
  ["plan", "Plan"],
  ["holds", "Holds", "provisioner"],
  ["identities", "Identities", "provisioner"],
  ["usage", "Usage"],
  ["services", "Services"],
];

/** The page's heading, and a tab for each such page that the caller may open. */
export function top(route, caller) {
  const tab = ([page, title]) => el("a", { href: address({ page }), "aria-current": page === route.page && "page" }, title);
  return [
    el("h1", { tabindex: -1, "data-start": true }, PAGES.find(([page]) => page === route.page)[1]),
    el("nav", { class: "tabs", "aria-label": "Pages" }, PAGES.filter(([, , role]) => holds(caller, role)).map(tab)),
  ];
}

export const problemNotes = (problems) =>
  problems.map(({ peer, message }) => note("bad", peer ? `Peer ${peer}:` : "Manifests:", message));
