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

/** A unit is used from two of it upwards, or 47 hours would read as 1 day. */
function relative(time) {
  const seconds = (Date.parse(time) - Date.now()) / 1000;
  const [unit, length] = SPANS.find(([, span]) => Math.abs(seconds) >= 2 * span) ?? ["second", 1];
  return Math.abs(seconds) < 5 ? "just now" : RELATIVE.format(Math.trunc(seconds / length), unit);
}

/** A time as its distance from now, such as `3 minutes ago`. */
export const distance = (time) => el("time", { class: "distance", datetime: time, title: time }, relative(time));

/** Brings every such distance up to date. */
export function advanceTimes() {
  for (const element of document.querySelectorAll("time.distance")) {
    const text = relative(element.dateTime);
    if (element.textContent !== text) element.textContent = text;
  }
}

/** A message of the API's, with what it puts in backticks shown as code. */
export const prose = (message) =>
  message?.split(/`([^`]+)`/).map((part, at) => (at % 2 ? el("code", {}, part) : part));

export const sentence = (message) => prose(capital(message));

export const day = (time) => el("time", { datetime: time, title: time }, time.slice(0, 10));
