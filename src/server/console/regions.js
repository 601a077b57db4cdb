// The overview: a card for each region.

import { get } from "./api.js";
import { el } from "./dom.js";
import { number } from "./format.js";
import { badges, facts, notes } from "./health.js";
import { lack } from "./kinds.js";
import { link } from "./route.js";
import { state } from "./widgets.js";

function card(region) {
  const { metadata: { id, name, description }, status } = region;
  const figure = (view, label, value) =>
    !lack(region, view) && el("a", { href: link(id, view) }, el("strong", {}, number(value) ?? "–"), " ", label);
  return el("li", { class: "card" },
    el("div", { class: "heading" },
      el("h2", {}, el("a", { href: link(id, "flavors") }, name)),
      badges(region),
    ),
    description && el("p", {}, description),
    facts(region),
    notes(region),
    el("div", { class: "figures" },
      figure("flavors", "Flavors", status.flavors),
      figure("images", "Images", status.images),
      figure("hidden", "Hidden", status.excluded),
      el("a", { href: link(id, "capacity"), "aria-label": `Capacity of ${name}` },
        el("strong", {}, "→"), " Capacity",
      ),
    ),
  );
}

export async function showRegions(page) {
  const regions = await get(["regions"], page.signal);
  const content = regions.length
    ? el("ul", { class: "cards" }, regions.map(card))
    : state("No regions", el("p", {}, "No Region is configured, or none is open to you."));
  page.show("Regions", el("h1", { tabindex: -1, "data-start": true }, "Regions"), content);
}
