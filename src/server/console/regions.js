// The overview: a card for each region.

import { get } from "./api.js";
import { el } from "./dom.js";
import { number } from "./format.js";
import { badges, facts, notes } from "./health.js";
import { offers } from "./kinds.js";
import { problemNotes, top } from "./overview.js";
import { link } from "./route.js";
import { state } from "./widgets.js";

function card(region, caller) {
  const { metadata: { id, name, description }, status } = region;
  const figure = (view, label, value) =>
    offers(region, view, caller) && el("a", { href: link(id, view) }, el("strong", {}, number(value) ?? "–"), " ", label);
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

export async function showRegions(route, page) {
  const [regions, problems] = await Promise.all(["regions", "problems"].map((it) => get([it], page.signal)));
  const cause = problems.length ? "None can be shown until that is fixed." : "No Region is configured, or none is open to you.";
  const content = regions.length
    ? el("ul", { class: "cards" }, regions.map((region) => card(region, page.caller)))
    : state("No regions", el("p", {}, cause));
  page.show("Regions", top(route, page.caller), problemNotes(problems), content);
}
