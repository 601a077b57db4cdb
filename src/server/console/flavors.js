// The flavors that a region advertises.

import { el } from "./dom.js";
import { choices } from "./filters.js";
import { amount, joined, number, vendor } from "./format.js";
import { isCluster } from "./kinds.js";
import { link } from "./route.js";
import { badge, detail, named } from "./widgets.js";

const gpus = ({ gpu }) =>
  gpu && [
    `${gpu.count} × ${joined([vendor(gpu.vendor), gpu.model]) || "GPU"}`,
    gpu.share && detail("Each is a share of a card"),
    (gpu.physicalCount ?? gpu.count) !== gpu.count && detail(`Cards: ${gpu.physicalCount}`),
  ];

const memory = (spec) =>
  spec.memoryMiB < 1024 ? amount(spec.memoryMiB, "MiB") : amount(spec.memory, "GiB");

const machine = (spec, region) => [
  spec.baremetal ? badge("Bare metal", "busy") : isCluster(region) ? "Node" : "Virtual",
  detail(joined([spec.cpuFamily, spec.architecture], ", ")),
];

function imagesLink(region, { id, name }) {
  const href = link(region.metadata.id, "images", { flavor: id });
  return el("a", { href, "aria-label": `Images that fit ${name}` }, "Images that fit");
}

export const flavors = {
  title: "Flavors",
  resource: "flavors",
  noun: "flavors",
  empty: "The cloud or cluster has none, or the Region hides them all.",
  fields: (all) => [
    { name: "gpuVendor", label: "GPU vendor", options: choices(all.map((it) => it.spec.gpu?.vendor), vendor) },
    { name: "gpuModel", label: "GPU model", options: choices(all.map((it) => it.spec.gpu?.model)) },
    { name: "minGpus", label: "Min. GPUs", type: "number" },
    { name: "maxGpus", label: "Max. GPUs", type: "number" },
    { name: "minCpus", label: "Min. CPUs", type: "number" },
    { name: "minMemory", label: "Min. memory (GiB)", type: "number" },
  ],
  columns: (region) => [
    { title: "Name", cell: ({ metadata }) => named(metadata) },
    { title: "GPUs", cell: ({ spec }) => gpus(spec) },
    { title: "Memory per GPU", numeric: true, cell: ({ spec }) => amount(spec.gpu?.memory, "GiB") },
    { title: "CPUs", numeric: true, cell: ({ spec }) => number(spec.cpus) },
    { title: "Memory", numeric: true, cell: ({ spec }) => memory(spec) },
    { title: "Disk", numeric: true, cell: ({ spec }) => spec.disk > 0 && amount(spec.disk, "GB") },
    { title: "Machine", cell: ({ spec }) => machine(spec, region) },
    !isCluster(region) && { title: "Images", cell: ({ metadata }) => imagesLink(region, metadata) },
  ].filter(Boolean),
};
