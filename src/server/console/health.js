// What a region is and how it is doing, as both the overview and its own page say it.

import { el } from "./dom.js";
import { distance, words } from "./format.js";
import { badge, note, statusBadge } from "./widgets.js";

const PROVIDERS = { openstack: "OpenStack", kubernetes: "Kubernetes" };
const HEALTH = {
  unknown: ["Health unknown", ""],
  ready: ["Ready", "good"],
  credentialsRefused: ["Credentials refused", "bad"],
};

/** The published health lags behind the last refresh, so one that failed has a badge of its own. */
export function badges({ metadata: { provisioningStatus: status }, spec, status: { health } }) {
  const [label, tone] = HEALTH[health.state] ?? [words(health.state), "bad"];
  return el("span", { class: "badges" },
    spec.origin && badge("Peered", "busy"),
    (health.state !== "unknown" || status === "provisioned") && badge(label, `dot ${tone}`),
    status !== "provisioned" && statusBadge(status, status === "provisioning" ? "Starting" : undefined),
  );
}

const when = (label, time) => time && el("span", {}, `${label} `, distance(time));

const source = ({ peer, installation, region }) =>
  el("p", { class: "facts origin" },
    el("span", {},
      "From the peer ", el("strong", {}, peer), ": region ", el("strong", {}, region),
      " of the site ", el("strong", { title: installation.id }, installation.name),
    ),
  );

const taint = ({ key, value, effect }) =>
  el("code", { class: "warn" }, key, value && `=${value}`, `:${effect}`);

export const facts = ({ metadata, spec, status: { observedTime, health, taints = [] } }) => [
  el("p", { class: "facts" },
    el("code", {}, metadata.id),
    el("span", {}, PROVIDERS[spec.type] ?? spec.type),
    spec.apiEndpoint && el("span", {}, "API ", el("code", {}, spec.apiEndpoint)),
    when("Refreshed", observedTime) ?? el("span", {}, "Never refreshed"),
    when("Probed", health.lastProbeTime),
    when("Health changed", health.lastTransitionTime),
  ),
  spec.origin && source(spec.origin),
  taints.length > 0 && el("p", { class: "facts taints" }, el("span", {}, "Taints"), taints.map(taint)),
];

export const notes = ({ status: { message, health, warnings = [] } }) => [
  message && note("bad", "Problem:", message),
  health.message && !message?.includes(health.message) && note("bad", "Health:", health.message),
  warnings.map((warning) => note("warn", "Warning:", warning)),
];
