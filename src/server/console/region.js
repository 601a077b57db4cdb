// One region's page: its health, and a tab for each view that it has.

import { ApiError, get } from "./api.js";
import { capacity } from "./capacity.js";
import { el, fill } from "./dom.js";
import { flavors } from "./flavors.js";
import { number } from "./format.js";
import { badges, facts, notes } from "./health.js";
import { hidden } from "./hidden.js";
import { identities } from "./identities.js";
import { images } from "./images.js";
import { lack, offers } from "./kinds.js";
import { listing } from "./listing.js";
import { link } from "./route.js";
import { failure, loading, state } from "./widgets.js";

const VIEWS = new Map(Object.entries({ flavors, capacity, images, hidden, identities }));

function tabs(route, region, caller) {
  const { status } = region;
  const counts = { flavors: status.flavors, images: status.images, hidden: status.excluded };
  const tab = ([name, { title }]) =>
    el("a", { href: link(route.region, name), "aria-current": name === route.view && "page" },
      title,
      counts[name] != null && [" ", el("span", {}, number(counts[name]))],
    );
  const present = [...VIEWS].filter(([name]) => offers(region, name, caller));
  return el("nav", { class: "tabs", "aria-label": "Views" }, present.map(tab));
}

function content(view, region, route, page) {
  // A link can name a view that has no tab.
  const reason = lack(region, route.view);
  if (reason) return state("Nothing to list here", el("p", {}, reason));
  return view.show ? view.show(region, route, page) : listing(view, region, route, page);
}

export async function showRegion(route, page) {
  const view = VIEWS.get(route.view);
  if (!view) throw new ApiError(404, "a region has no such page");
  const region = await get(["regions", route.region], page.signal);
  const { name, description } = region.metadata;
  const panel = el("div", { class: "panel" }, loading());
  page.show(`${view.title} · ${name}`,
    el("nav", { class: "trail", "aria-label": "Breadcrumb" }, el("a", { href: "#/" }, "All regions")),
    el("div", { class: "heading" }, el("h1", {}, name), badges(region)),
    description && el("p", {}, description),
    facts(region),
    notes(region),
    tabs(route, region, page.caller),
    el("section", { tabindex: -1, "data-start": true, "aria-label": view.title }, panel),
  );
  try {
    fill(panel, await content(view, region, route, page));
  } catch (error) {
    if (error.status === 401) throw error;
    fill(panel, failure(error));
  }
}
