// Under a plan, the manifests of a Cluster API cluster whose workers are the plan's replicas.

import { post } from "./api.js";
import { el } from "./dom.js";
import { copyButton, failure, note } from "./widgets.js";

const pool = (it) => `${it.replicas} of ${it.flavorName}${it.zone ? ` in the zone ${it.zone}` : ""}`;

function shown(name, { manifests, workers, controlPlane, notes }) {
  // `el` would show each line break as an escape. The daemon has escaped all else.
  const text = Object.assign(el("pre", { tabindex: "0", role: "group", "aria-label": "YAML" }), { textContent: manifests });
  const href = `data:application/yaml,${encodeURIComponent(manifests)}`;
  return [
    el("p", {}, `In ${workers.region}, the workers are ${pool(workers)}. The control plane is ${pool(controlPlane)}.`),
    notes.map((it) => note("warn", "Note:", it)),
    el("p", {}, copyButton(manifests, text, {}, "Copy"), " ", el("a", { href, download: `${name}.yaml` }, "Download")),
    text,
  ];
}

/** A refusal is shown in the section, since the plan above it still stands. */
export async function manifestsFor(request, signal) {
  const content = await post(["clusters", "manifests"], signal, request).then((reply) => shown(request.name, reply), failure);
  return el("section", { class: "summary manifests" }, el("h2", {}, "Cluster API manifests"), content);
}
