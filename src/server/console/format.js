// Values as people read them.

import { el, isPresent } from "./dom.js";

const SPANS = [["year", 31536000], ["month", 2592000], ["day", 86400], ["hour", 3600], ["minute", 60]];
const RELATIVE = new Intl.RelativeTimeFormat("en");

export const number = (value) => value?.toLocaleString("en");

export const amount = (value, unit) => (value == null ? null : `${number(value)}\u00a0${unit}`);

export const joined = (parts, separator = " ") => parts.filter(isPresent).join(separator);

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** `too_few_cpus` becomes `Too few CPUs`. */
export const words = (code) =>
  capital(code.replaceAll("_", " ").replace(/\b([cg]pu|id)(?=s?\b)/g, (it) => it.toUpperCase()));

export const vendor = (name) => (["nvidia", "amd"].includes(name) ? name.toUpperCase() : name);

/** A time as its distance from now, such as `3 minutes ago`. */
export function distance(time) {
  const seconds = (Date.parse(time) - Date.now()) / 1000;
  const [unit, length] = SPANS.find(([, span]) => Math.abs(seconds) >= span) ?? ["second", 1];
  const text = Math.abs(seconds) < 5 ? "just now" : RELATIVE.format(Math.trunc(seconds / length), unit);
  return el("time", { datetime: time, title: time }, text);
}

export const day = (time) => el("time", { datetime: time, title: time }, time.slice(0, 10));
