// The identities that the caller may see. The API lists them without their credentials.

import { el } from "./dom.js";
import { choices, mentions } from "./filters.js";
import { amount, distance, joined, words } from "./format.js";
import { detail, named, statusBadge } from "./widgets.js";

const tagsOf = (spec) => (spec.tags ?? []).map(({ name, value }) => `${name}=${value}`);

const title = ({ metadata, spec }) => [
  ...named(metadata),
  tagsOf(spec).map((tag) => el("span", { class: "tag" }, tag)),
];

function project({ openstack: { projectId }, quotas: { instances, cores, ram } = {} }) {
  const quota = joined([amount(instances, "servers"), amount(cores, "CPUs"), amount(ram, "MiB")], ", ");
  return [projectId && el("code", {}, projectId), detail(quota && `Quota: ${quota}`)];
}

const stateOf = ({ metadata: { provisioningStatus: state }, status }) =>
  state === "provisioned" && status.suspended ? "suspended" : state;

const condition = (identity) => [statusBadge(stateOf(identity)), detail(identity.status.message)];

function expiry({ spec, status }) {
  if (!spec.expiryTime) return "Never";
  const loss = spec.purge ? "With its servers and data" : "With its servers";
  return [distance(spec.expiryTime), detail(status.expired ? "Expired" : loss)];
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
    mentions([metadata.name, metadata.id, spec.owner, spec.openstack.projectId, ...tagsOf(spec)], search),
  columns: () => [
    { title: "Name", cell: title },
    { title: "State", cell: condition },
    { title: "Owner", cell: ({ spec }) => spec.owner },
    { title: "Project", wide: true, cell: ({ spec }) => project(spec) },
    { title: "Created", cell: ({ metadata }) => distance(metadata.creationTime) },
    { title: "Expires", cell: expiry },
  ],
};
