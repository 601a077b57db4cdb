// One region's page: its health, and a tab for each listing.

import { ApiError, get } from "./api.js";
import { el, fill } from "./dom.js";
import { flavors } from "./flavors.js";
import { number } from "./format.js";
import { freshness, healthBadge, notes } from "./health.js";
import { hidden } from "./hidden.js";
import { identities } from "./identities.js";
import { images } from "./images.js";
import { listing } from "./listing.js";
import { link } from "./route.js";
import { failure, loading } from "./widgets.js";

const VIEWS = new Map(Object.entries({ flavors, images, hidden, identities }));

function tabs(route, status) {
  const counts = { flavors: status.flavors, images: status.images, hidden: status.excluded };
  const tab = ([name, { title }]) =>
    el("a", { href: link(route.region, name), "aria-current": name === route.view && "page" },
      title,
      counts[name] != null && [" ", el("span", {}, number(counts[name]))],
    );
  return el("nav", { class: "tabs", "aria-label": "Listings" }, [...VIEWS].map(tab));
}

export async function showRegion(route, page) {
  const view = VIEWS.get(route.view);
  if (!view) throw new ApiError(404, "a region has no such page");
  const region = await get(["regions", route.region], page.signal);
  const { name, description } = region.metadata;
  const panel = el("div", { class: "panel" }, loading());
  page.show(`${view.title} · ${name}`,
    el("nav", { class: "trail", "aria-label": "Breadcrumb" }, el("a", { href: "#/" }, "All regions")),
    el("div", { class: "heading" }, el("h1", {}, name), healthBadge(region)),
    description && el("p", {}, description),
    freshness(region),
    notes(region),
    tabs(route, region.status),
    el("section", { tabindex: -1, "data-start": true, "aria-label": view.title }, panel),
  );
  try {
    fill(panel, await listing(view, route, page));
  } catch (error) {
    if (error.status === 401) throw error;
    fill(panel, failure(error));
  }
}
