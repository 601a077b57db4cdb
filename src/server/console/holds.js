// The holds that the caller may see.

import { get } from "./api.js";
import { el } from "./dom.js";
import { mentions } from "./filters.js";
import { distance, number } from "./format.js";
import { listing } from "./listing.js";
import { top } from "./overview.js";
import { copyable, detail } from "./widgets.js";

const subject = ({ claim, identity }) => (claim ? `${claim.namespace}/${claim.name}` : identity);

const room = ({ region, zone, flavorName, servers, remaining, uncertain }) =>
  el("div", {},
    `${number(remaining)} of ${number(servers)} ${flavorName} in ${region}`,
    detail(zone && `Zone ${zone}`),
    detail(uncertain > 0 && `${number(uncertain)} may not fit`));

const holds = {
  title: "Holds",
  noun: "holds",
  empty: "No room is held for you or your organizations.",
  fields: () => [{ name: "search", label: "Search", type: "search", hint: "ID, owner, claim or region" }],
  matches: (hold, { search }) =>
    mentions([hold.id, hold.owner, hold.organization, subject(hold), ...hold.allocations.map((it) => it.region)], search),
  columns: () => [
    { title: "Hold", cell: ({ id }) => copyable(id, "the hold") },
    { title: "Still held", wide: true, cell: ({ allocations }) => allocations.map(room) },
    { title: "For", cell: subject },
    { title: "Owner", cell: ({ owner, organization }) => (organization ? [organization, detail(`Taken by ${owner}`)] : owner) },
    { title: "Expires", cell: ({ expiryTime }) => distance(expiryTime) },
  ],
};

export async function showHolds(route, page) {
  const items = await get(["holds"], page.signal);
  const panel = el("div", { class: "panel" }, await listing({ ...holds, items }, null, route, page));
  page.show("Holds", top(route, page.caller), panel);
}
