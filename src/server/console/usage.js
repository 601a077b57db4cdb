// What each organization has used in a period, beside its limit. The address holds the period.

import { get } from "./api.js";
import { el } from "./dom.js";
import { controlsFor } from "./filters.js";
import { joined, number } from "./format.js";
import { top } from "./overview.js";
import { plot } from "./plot.js";
import { address } from "./route.js";
import { badge, detail, failure, named, note, state, table } from "./widgets.js";

const FIELDS = [
  { name: "from", label: "From (UTC)", hint: "This month" },
  { name: "to", label: "Until", hint: "Now" },
  { name: "organization", label: "Organization" },
];
const HOUR = 3600e3;
const DAY = 24 * HOUR;
const MOST_ROWS = 100;

const sum = (values) => values.reduce((all, next) => all + next, 0);
const hours = (value) => number(Math.round(value * 100) / 100);
const total = ({ gpuHours }) => sum(Object.values(gpuHours));
const byModel = ({ gpuHours }) => joined(Object.entries(gpuHours).map(([model, it]) => `${hours(it)} ${model}`), ", ");
const uncounted = (it) => it.uncountedHours > 0 && detail(`${hours(it.uncountedHours)} with unknown GPUs`);

const COLUMNS = [
  { title: "Identity", cell: (it) => [named(it), it.deleted && badge("Deleted")] },
  { title: "Region", cell: (it) => it.region },
  { title: "Server hours", numeric: true, cell: (it) => [hours(it.serverHours), uncounted(it)] },
  { title: "GPU hours", wide: true, cell: byModel },
];

/** The average number of GPUs on each day, or on the part of it that is in the period. */
function averages(usage, { days }, model) {
  const [from, to] = [usage.from, usage.to].map(Date.parse);
  const byStart = new Map(days.map((day) => [Date.parse(day.start), day.gpuHours]));
  const points = [];
  for (let start = from - (from % DAY); start < to; start += DAY) {
    const used = Object.entries(byStart.get(start) ?? {}).filter(([name]) => !model || name.toLowerCase() === model.toLowerCase());
    const length = Math.min(to, start + DAY) - Math.max(from, start);
    points.push({ label: new Date(start).toISOString().slice(0, 10), value: (sum(used.map(([, it]) => it)) * HOUR) / length });
  }
  return points;
}

function plots(usage, organization) {
  const limit = organization.limits?.gpus;
  const limits = typeof limit === "object" ? Object.entries(limit) : [[null, limit]];
  return limits.map(([model, most]) => plot(`${joined([model, "GPUs"])} in use, as each day's average`, averages(usage, organization, model), most));
}

function section(usage, organization) {
  const { name = "No organization", peer, identities } = organization;
  const largest = identities.toSorted((a, b) => total(b) - total(a)).slice(0, MOST_ROWS);
  const gpus = byModel(organization);
  return el(
    "section",
    { class: "part" },
    el("h2", {}, name, peer && ` (at the hub ${peer})`),
    el("p", {}, `${hours(organization.serverHours)} server hours, and ${hours(total(organization))} GPU hours`, gpus && ` (${gpus})`, "."),
    plots(usage, organization),
    largest.length > 0 && table(`Identities of ${name}`, COLUMNS, largest),
    identities.length > MOST_ROWS && el("p", {}, `These are the largest of ${number(identities.length)}. The command regiond usage lists all.`),
  );
}

function report(usage) {
  const problems = usage.problems.map(({ peer, message }) => note("bad", peer ? `Peer ${peer}:` : "Too low:", message));
  const sections = usage.organizations.map((it) => section(usage, it));
  return [problems, sections.length ? sections : state("No usage", "Nothing that you may see had a server in this period.")];
}

export async function showUsage(route, page) {
  const { labelled, read } = controlsFor(FIELDS, route.query);
  const form = el("form", { class: "filters", autocomplete: "off" }, labelled, el("button", { type: "submit" }, "Show"));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    location.hash = address({ page: "usage", query: read() });
  });
  const content = await get(["usage"], page.signal, read()).then(report, (error) => {
    if (error.status !== 400) throw error;
    return failure(error);
  });
  page.show("Usage", top(route, page.caller), el("div", { class: "panel" }, el("div", { class: "card" }, form, content)));
}
