// A form that asks where replicas would fit. The address holds its values, so a plan can be shared.

import { ApiError, post } from "./api.js";
import { el, fill } from "./dom.js";
import { controlsFor } from "./filters.js";
import { amount, number, sentence, words } from "./format.js";
import { manifestsFor } from "./manifests.js";
import { top } from "./overview.js";
import { address, link } from "./route.js";
import { badge, detail, failure, loading, named, note, state, table } from "./widgets.js";

const YES = [["true", "Yes"]];
const FIELDS = [
  { name: "replicas", label: "Replicas", type: "number", hint: "1", isWhole: true },
  { name: "gpus", label: "GPUs each", type: "number", isWhole: true },
  { name: "gpuModel", label: "GPU model" },
  { name: "gpuVendor", label: "GPU vendor" },
  { name: "gpuMemory", label: "GPU memory (GiB)", type: "number" },
  { name: "gpuShare", label: "Shared GPUs will do", options: YES, hint: "No" },
  { name: "cpus", label: "CPUs each", type: "number" },
  { name: "memory", label: "Memory (GiB)", type: "number" },
  { name: "kubernetes", label: "Kubernetes" },
  { name: "architecture", label: "Architecture" },
  { name: "flavor", label: "Flavor" },
  { name: "zone", label: "Zone" },
  { name: "singleRegion", label: "All in one region", options: YES, hint: "No" },
  { name: "cluster", label: "Cluster name", hint: "No manifests" },
  { name: "namespace", label: "Namespace", hint: "None" },
  { name: "minNodes", label: "Autoscale down to", type: "number", hint: "Fixed size", isWhole: true },
];

function valueOf({ label, type, isWhole, options }, text) {
  if (options) return text === "true";
  if (type !== "number") return text;
  if ((isWhole ? /^\d+$/ : /^\d+(\.\d+)?$/).test(text)) return Number(text);
  throw new ApiError(400, `${label} must be ${isWhole ? "a whole number, such as 4" : "a number, such as 4 or 0.5"}`);
}

function requests(query) {
  const given = FIELDS.filter(({ name }) => query[name]).map((field) => [field.name, valueOf(field, query[field.name])]);
  const { replicas = 1, singleRegion = false, cluster = "", namespace = "", minNodes, ...needs } = Object.fromEntries(given);
  const isCluster = Boolean(cluster || namespace);
  return {
    placement: { replicas, singleRegion: singleRegion || isCluster, needs },
    cluster: isCluster && { name: cluster, namespace, nodes: replicas, minNodes, needs },
  };
}

const region = (it) => el("a", { href: link(it.region, "capacity") }, it.region);

const ALLOCATIONS = [
  { title: "Region", cell: region },
  { title: "Replicas", numeric: true, cell: (it) => [number(it.replicas), it.uncertain > 0 && detail(`${number(it.uncertain)} may not fit`)] },
  { title: "Flavor", cell: (it) => (it.flavor ? named({ id: it.flavor, name: it.flavorName }) : "Pods") },
  { title: "Image", cell: (it) => it.image && named({ id: it.image, name: it.imageName }) },
  { title: "Root volume", numeric: true, cell: (it) => amount(it.rootVolumeGiB, "GiB") },
  { title: "Note", wide: true, cell: (it) => it.message && sentence(it.message) },
];
const SKIPPED = [
  { title: "Skipped region", cell: region },
  { title: "Reason", cell: (it) => badge(words(it.reason), "warn") },
  { title: "Explanation", wide: true, cell: (it) => sentence(it.message) },
];

function result({ allocations, unplaced, uncertain, skipped }) {
  const verdicts = [
    unplaced > 0 && note("bad", "Not all fit:", `no region has capacity for ${number(unplaced)} of the replicas.`),
    uncertain > 0 && note("warn", "Not certain:", `${number(uncertain)} of the replicas may not fit.`),
  ].filter(Boolean);
  return [
    el("div", { class: "summary", role: "status" },
      verdicts.length ? verdicts : note("good", "All fit.", "A plan reserves nothing.")),
    allocations.length > 0 && table("Allocations", ALLOCATIONS, allocations),
    skipped.length > 0 && table("Skipped regions", SKIPPED, skipped),
  ];
}

export async function showPlan(route, page) {
  const { labelled, read } = controlsFor(FIELDS, route.query);
  const form = el("form", { class: "filters", autocomplete: "off" }, labelled, el("button", { class: "primary" }, "Make a plan"));
  const results = el("div", { class: "results" }, state("No plan yet", el("p", {}, "Say what one replica needs.")));

  let latest;
  async function make(query) {
    latest = query;
    fill(results, loading());
    try {
      const { placement, cluster } = requests(query);
      const plan = await post(["placements"], page.signal, placement);
      const manifests = cluster && (await manifestsFor(cluster, page.signal));
      if (query === latest) fill(results, result(plan), manifests);
    } catch (error) {
      if (error.status === 401) page.fail(error);
      else if (query === latest) fill(results, failure(error));
    }
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const query = { replicas: "1", ...read() };
    const hash = address({ ...route, query });
    if (hash !== location.hash) history.pushState(null, "", hash);
    make(query);
  });
  page.show("Plan", top(route, page.caller), el("div", { class: "panel" }, form, results));
  if (Object.keys(route.query).length) await make(read());
}
