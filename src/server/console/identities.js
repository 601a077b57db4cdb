// The identities that the caller may see. The API lists them without their credentials.

import { get } from "./api.js";
import { el } from "./dom.js";
import { choices, mentions } from "./filters.js";
import { amount, distance, joined, prose, words } from "./format.js";
import { listing } from "./listing.js";
import { problemNotes, top } from "./overview.js";
import { copyable, detail, named, statusBadge } from "./widgets.js";

const tagsOf = (spec) => (spec.tags ?? []).map(({ name, value }) => `${name}=${value}`);

const title = ({ metadata, spec }) => [
  ...named(metadata),
  tagsOf(spec).map((tag) => el("span", { class: "tag" }, tag)),
];

function gpuQuota(gpus, status) {
  if (gpus == null) return null;
  const amounts = typeof gpus === "object" ? Object.entries(gpus) : [["GPUs", gpus]];
  const how = status.gpus?.enforcement === "cloud" ? "enforced" : "watched";
  return `${joined(amounts.map(([model, count]) => amount(count, model)), ", ")} (${how})`;
}

function project({ metadata, status, spec: { openstack: { projectId }, quotas: { instances, cores, ram, gpus } = {} } }) {
  const quota = joined([amount(instances, "servers"), amount(cores, "CPUs"), amount(ram, "MiB"), gpuQuota(gpus, status)], ", ");
  return [projectId && copyable(projectId, `the project of ${metadata.name}`), detail(quota && `Quota: ${quota}`)];
}

const stateOf = ({ metadata: { provisioningStatus: state }, status }) =>
  state === "provisioned" && status.suspended ? "suspended" : state;

const condition = (identity) => [statusBadge(stateOf(identity)), detail(prose(identity.status.message))];

/** An identity can outlast its credentials, and is of no use until it has another. */
function expiry({ spec: { expiryTime, purge }, status: { expired, credentialExpiryTime: credential } }) {
  const isSooner = credential && !(Date.parse(expiryTime) <= Date.parse(credential));
  const verb = Date.parse(credential) > Date.now() ? "expire" : "expired";
  const credentials = isSooner && detail(`Its credentials ${verb} `, distance(credential));
  if (!expiryTime) return ["Never", credentials];
  const loss = purge ? "With its servers and data" : "With its servers";
  return [distance(expiryTime), detail(expired ? "Expired" : loss), credentials];
}

export const identities = {
  title: "Identities",
  resource: "identities",
  noun: "identities",
  empty: "None that you may see has been created in this region.",
  fields: (all) => [
    { name: "search", label: "Search", type: "search", hint: "Name, ID, owner or tag" },
    { name: "state", label: "State", options: choices(all.map(stateOf), words) },
  ],
  matches: ({ metadata, spec, status }, { search, state }) =>
    (!state || stateOf({ metadata, status }) === state) &&
    mentions([metadata.name, metadata.id, spec.owner, spec.organization, spec.openstack.projectId, ...tagsOf(spec)], search),
  columns: () => [
    { title: "Name", cell: title },
    { title: "State", cell: condition },
    { title: "Owner", cell: ({ spec }) => (spec.organization ? [spec.organization, detail(`Made by ${spec.owner}`)] : spec.owner) },
    { title: "Project", wide: true, cell: project },
    { title: "Created", cell: ({ metadata }) => distance(metadata.creationTime) },
    { title: "Expires", cell: expiry },
  ],
};

export async function showAllIdentities(route, page) {
  const [items, problems] = [[], []];
  let after;
  do {
    const reply = await get(["identities"], page.signal, after && { after });
    items.push(...reply.identities);
    problems.push(...reply.problems);
    after = reply.next;
  } while (after);
  const [name, ...others] = identities.columns();
  const view = {
    ...identities,
    items,
    empty: problems.length ? "None was found, but the list is not complete." : "None that you may see has been created.",
    columns: () => [name, { title: "Region", cell: ({ spec }) => spec.regionId }, ...others],
  };
  const panel = el("div", { class: "panel" }, await listing(view, null, route, page));
  page.show("Identities", top(route, page.caller), problemNotes(problems), panel);
}
