// The images that a region advertises.

import { el } from "./dom.js";
import { choices } from "./filters.js";
import { amount, day, joined, vendor } from "./format.js";
import { badge, detail, named } from "./widgets.js";

const COVERS = { id: "ID signed", content: "Content signed" };

const driver = ({ gpuDriver: it }) =>
  it && [joined([vendor(it.vendor), it.version]), detail(it.models?.join(", "))];

const system = ({ os, architecture, virtualization }) => [
  joined([os?.distro, os?.version]),
  detail(joined([architecture, virtualization !== "any" && virtualization], ", ")),
];

function signature({ signature: it }) {
  if (!it) return badge("Not checked");
  const key = el("code", { title: it.key }, `${it.key.slice(0, 15)}…`);
  return [badge(COVERS[it.covers] ?? "Signed", "good"), detail(key)];
}

export const images = {
  title: "Images",
  resource: "images",
  noun: "images",
  empty: "The cloud has none, or the Region hides them all.",
  async fields(all, read) {
    const flavors = (await read("flavors")).map(({ metadata }) => [metadata.id, metadata.name]);
    const vendors = choices(all.map((it) => it.spec.gpuDriver?.vendor), vendor);
    return [
      { name: "kubernetes", label: "Kubernetes", hint: "1.31 or v1.31.2" },
      { name: "gpuVendor", label: "GPU vendor", options: vendors },
      { name: "architecture", label: "Architecture", options: choices(all.map((it) => it.spec.architecture)) },
      { name: "flavor", label: "Fits flavor", options: flavors },
    ];
  },
  columns: () => [
    { title: "Name", cell: ({ metadata }) => named(metadata) },
    { title: "Kubernetes", cell: ({ spec }) => spec.softwareVersions.kubernetes },
    { title: "System", cell: ({ spec }) => system(spec) },
    { title: "GPU driver", cell: ({ spec }) => driver(spec) },
    { title: "Min. disk", numeric: true, cell: ({ spec }) => amount(spec.sizeGiB, "GiB") },
    { title: "Signature", cell: ({ spec }) => signature(spec) },
    { title: "Created", cell: ({ metadata }) => day(metadata.creationTime) },
  ],
};
