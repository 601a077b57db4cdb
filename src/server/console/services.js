// The Services that clusters export.

import { get } from "./api.js";
import { el } from "./dom.js";
import { mentions } from "./filters.js";
import { listing } from "./listing.js";
import { top } from "./overview.js";
import { badge, copyButton, detail, note } from "./widgets.js";

const presence = ({ region, zones, ingress, ready }) =>
  el("div", {},
    region, " ", badge(ready ? "Ready" : "Not ready", ready ? "dot good" : "dot bad"),
    detail(ingress.map(({ ip, hostname }) => ip ?? hostname).join(", ") || "No address yet"),
    detail(zones.length > 0 && `Zones ${zones.join(", ")}`));

function dnsName({ dnsName }) {
  const code = el("code", {}, dnsName);
  return dnsName && copyButton(dnsName, code, { class: "copy", title: "Copy", "aria-label": `Copy ${dnsName}` }, code);
}

const services = {
  title: "Services",
  noun: "services",
  empty: "No region that you can see exports a Service.",
  fields: () => [{ name: "search", label: "Search", type: "search", hint: "Name, namespace or region" }],
  matches: ({ name, namespace, regions }, { search }) => mentions([name, namespace, ...regions.map((it) => it.region)], search),
  columns: () => [
    { title: "Service", cell: ({ name, namespace }) => [el("strong", {}, name), detail(namespace)] },
    { title: "Regions", wide: true, cell: ({ regions }) => regions.map(presence) },
    { title: "DNS name", cell: dnsName },
  ],
};

export async function showServices(route, page) {
  const { services: items, problems } = await get(["services"], page.signal);
  const empty = problems.length ? "None can be shown until that is fixed." : services.empty;
  const panel = el("div", { class: "panel" }, await listing({ ...services, items, empty }, null, route, page));
  page.show("Services", top(route, page.caller), problems.map(({ message }) => note("bad", "Problem:", message)), panel);
}
