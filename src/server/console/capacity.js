// How much capacity a region has. What is unknown says so, and gets neither a number nor a bar.

import { get } from "./api.js";
import { bar } from "./bar.js";
import { el } from "./dom.js";
import { mentions } from "./filters.js";
import { amount, capital, distance, number } from "./format.js";
import { isCluster } from "./kinds.js";
import { listing } from "./listing.js";
import { badge, detail, named, note, table } from "./widgets.js";

const GIB = 2 ** 30;
const RESOURCES = new Map([
  ["cpu", "CPUs"], ["memory", "Memory"], ["ephemeral-storage", "Ephemeral storage"], ["pods", "Pods"],
]);

const largest = (values) => values.reduce((most, it) => Math.max(most, it ?? 0), 0);

const counted = (count, most) =>
  el("div", { class: "gauge" }, el("strong", {}, number(count)), bar(most, ["filled", count]));

function range({ free, atLeast, atMost }) {
  if (free != null) return number(free);
  return atLeast ? `${number(atLeast)} to ${number(atMost)}` : `at most ${number(atMost)}`;
}

// Only what is certain is drawn as filled.
function bounded(count, most) {
  const sure = count.atLeast ?? 0;
  return el("div", { class: "gauge" },
    el("strong", {}, capital(range(count))),
    bar(most, ["filled", sure], ["allocating", count.atMost - sure]));
}

const part = (title, hint, ...content) =>
  el("div", { class: "part" }, el("h2", {}, title), el("p", {}, hint), content);

const results = (...args) => el("div", { class: "results" }, table(...args));

function summary({ observedTime, message, zones, flavors, cluster, nodes }) {
  const fact = (term, ...value) => el("div", {}, el("dt", {}, term), el("dd", {}, value));
  const isUnknown = flavors.every((it) => it.free == null && it.atMost == null);
  return el("div", { class: "summary" },
    el("dl", {},
      nodes && fact("Nodes", `${number(nodes.ready)} of ${number(nodes.total)} ready`),
      cluster && fact("Version", cluster.version),
      cluster?.region && fact("Cloud region", cluster.region),
      fact("Zones", zones ? zones.join(", ") || "None" : "Unknown"),
      fact("Measured", distance(observedTime)),
    ),
    message && note("warn", isUnknown ? "Capacity is unknown:" : "Warning:", message),
  );
}

function quantity(name, value) {
  if (!/^(memory|ephemeral-storage|hugepages-.*)$/.test(name)) return number(value);
  return value > 0 && value < GIB
    ? amount(Math.ceil(value / 2 ** 20), "MiB")
    : amount(Math.round((10 * value) / GIB) / 10, "GiB");
}

function resourcesPart(totals) {
  const names = [...new Set(Object.values(totals).flatMap(Object.keys))];
  if (!names.length) return null;
  // A site may name a resource in only some of the totals.
  const of = (state, name) => (Object.hasOwn(totals[state], name) ? totals[state][name] : 0);
  const figure = (state, key) => ({
    title: capital(state),
    numeric: true,
    cell: (name) => el("span", { class: key && `key ${state}` }, quantity(name, of(state, name))),
  });
  const use = (name) => {
    const [whole, used, waiting] = ["allocatable", "allocated", "allocating"].map((it) => of(it, name));
    if (!whole) return detail("No node offers it");
    const share = el("strong", {}, `${number(Math.round((100 * used) / whole))}%`);
    return [
      el("div", { class: "gauge" }, share, bar(whole, ["filled", used], ["allocating", waiting])),
      waiting > 0 && used + waiting > whole && detail("More is waiting than is left"),
    ];
  };
  return part("Resources", "What pods request: allocated on nodes, and allocating while they wait for one.",
    results("Resources", [
      { title: "Resource", cell: (name) => el("strong", {}, RESOURCES.get(name) ?? name) },
      { title: "In use", wide: true, cell: use },
      figure("allocated", true),
      figure("allocating", true),
      figure("allocatable"),
    ], names),
  );
}

function gradesPart(grades) {
  const most = largest(grades.map((it) => it.count));
  return part("Nodes by grade", "Ready, uncordoned nodes. Each takes its lowest grade over its free resources.",
    results("Nodes by grade", [
      { title: "Grade", cell: ({ grade }) => el("strong", {}, `Grade ${grade}`) },
      { title: "Nodes", wide: true, cell: ({ count }) => counted(count, most) },
      { title: "Free CPUs, from", numeric: true, cell: ({ cpus }) => number(cpus) },
      { title: "Free memory, from", numeric: true, cell: ({ memory }) => amount(memory, "GiB") },
    ], grades),
  );
}

function flavorsView(rooms, title) {
  const most = largest(rooms.map((it) => it.free ?? it.atMost));
  const free = (it) => [
    it.free != null ? counted(it.free, most) : it.atMost != null ? bounded(it, most) : badge("Unknown"),
    it.held > 0 && detail(`${number(it.held)} held`),
    it.message && detail(capital(it.message)),
  ];
  const zonesOf = ({ zones, byZone }) => byZone
    ? Object.entries(byZone).filter(([, it]) => it.free !== 0).map(([zone, it]) => `${zone}: ${range(it)}`)
    : zones;
  return {
    title: "Free by flavor",
    noun: "flavors",
    empty: "There is none to count.",
    fields: () => [{ name: "search", label: "Search", type: "search", hint: "Name or ID" }],
    matches: ({ id, name }, { search }) => mentions([id, name], search),
    columns: () => [
      { title: "Flavor", cell: named },
      { title, wide: true, cell: free },
      { title: "Free in zones", cell: (it) => zonesOf(it)?.join(", ") },
    ],
  };
}

export const capacity = {
  title: "Capacity",
  async show(region, route, page) {
    const read = (resource) => get(["regions", route.region, resource], page.signal);
    const [measured, flavors] = await Promise.all(["capacity", "flavors"].map(read));
    const names = new Map(flavors.map(({ metadata }) => [metadata.id, metadata.name]));
    const rooms = measured.flavors.map((it) => ({ ...it, name: names.get(it.id) ?? it.id }));
    const [title, hint] = isCluster(region)
      ? ["Idle nodes", "How many nodes of each shape are idle."]
      : ["Free", "How many more servers fit. Flavors share hosts, so the counts do not add up."];
    const list = await listing({ ...flavorsView(rooms, title), items: rooms }, region, route, page);
    return [
      summary(measured),
      measured.resources && resourcesPart(measured.resources),
      part("Free by flavor", hint, el("div", { class: "listing" }, list)),
      measured.grades && gradesPart(measured.grades),
    ];
  },
};
