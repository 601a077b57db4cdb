// How a region is doing, as both the overview and its own page say it.

import { el } from "./dom.js";
import { distance } from "./format.js";
import { statusBadge } from "./widgets.js";

const LABELS = { provisioned: "Healthy", provisioning: "Starting" };

export const healthBadge = ({ metadata: { provisioningStatus: status } }) =>
  statusBadge(status, LABELS[status]);

export const freshness = ({ metadata, status: { observedTime } }) =>
  el("p", { class: "facts" },
    el("code", {}, metadata.id),
    el("span", {}, observedTime ? ["Refreshed ", distance(observedTime)] : "Never refreshed"),
  );

const note = (tone, label, text) => el("p", { class: `note ${tone}` }, el("strong", {}, label), " ", text);

export const notes = ({ status: { message, warnings = [] } }) => [
  message && note("bad", "Problem:", message),
  warnings.map((warning) => note("warn", "Warning:", warning)),
];
