// Numbers as words, and words as elements. Whatever the daemon sends reaches the page as text nodes only.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** Leaves an element alone if its words are the same, so that a selection in it survives. */
export function fill(parent, children) {
  const gist = (nodes) => [...nodes].map((node) => node.className + node.textContent).join("\n");
  if (gist(parent.children) !== gist(children)) parent.replaceChildren(...children);
}

export const seconds = (time) => Date.parse(time) / 1000;
export const date = (unix) => new Date(unix * 1000).toISOString().slice(0, 10);
export const clock = (unix, decimals = 0) => new Date(unix * 1000).toISOString().slice(11, decimals ? 20 + decimals : 19);
export const count = (value) => value.toLocaleString("en");
export const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;

/** To three digits. */
export function number(value) {
  if (value === null || !Number.isFinite(value)) return "–";
  const rounded = Number(value.toPrecision(3));
  const isPlain = rounded === 0 || (Math.abs(rounded) >= 1e-3 && Math.abs(rounded) < 1e6);
  return isPlain ? rounded.toLocaleString("en", { maximumFractionDigits: 6 }) : rounded.toExponential().replace("+", "");
}

export function duration(s) {
  const units = [[172800, 86400, "days"], [7200, 3600, "h"], [120, 60, "min"], [0, 1, "s"]];
  const [, length, unit] = units.find(([least]) => s >= least) ?? units[3];
  return `${(s / length).toLocaleString("en", { maximumFractionDigits: s / length < 10 ? 1 : 0 })} ${unit}`;
}

export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(size, 1)) / 3));
  return `${number(size / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** One distance, or from one to another. */
export function distance(...metres) {
  const isFar = metres.some((value) => Math.abs(value) >= 10000);
  const texts = metres.map((value) => (isFar ? (value / 1000).toFixed(2) : count(Math.round(value))));
  return `${[...new Set(texts)].join(" to ")}\u00a0${isFar ? "km" : "m"}`;
}

/** What some rows of the waterfall are called. */
export function place(places, first, last = first) {
  if (places.names) return [...new Set([places.names[first], places.names[last]])].join(" to ");
  if (places.distances_m) return distance(places.distances_m[first], places.distances_m[last]);
  const from = places.first_channel + first * places.channels_per_place;
  const to = Math.min(places.last_channel, places.first_channel + (last + 1) * places.channels_per_place - 1);
  return from === to ? `channel ${from}` : `channels ${from} to ${to}`;
}
