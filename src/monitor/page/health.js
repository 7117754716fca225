// The noise along the array, and where its dead and noisy channels are.

import { chart, colour, placeAxis, roundValues } from "./chart.js";
import { byId, count, place } from "./words.js";

const MOST_LISTED = 6;
const LEAST_RANGE_DB = 20;

const sum = (counts) => counts.reduce((total, value) => total + value, 0);

export function drawHealth(places, health) {
  const view = chart(byId("health"), { top: 6, bottom: 36, names: places?.names });
  byId("faults").textContent = byId("fault-places").textContent = "";
  if (!health) return view.message("The channels are judged after a few seconds of data.");
  const levels = health.noise_db.filter((level) => level !== null);
  const [least, most] = levels.length ? [Math.min(...levels), Math.max(...levels)] : [0, 0];
  const range = Math.max(LEAST_RANGE_DB, 1.2 * (most - least));
  const high = (least + most + range) / 2;
  const [title, ticks] = placeAxis(places, view.width / 70);
  view.bottomAxis(ticks, true, (view.width / ticks.length) * 0.95 + (places.names ? 0 : 40));
  view.text(title, view.x(0.5), view.y(1) + 28, "center");
  view.leftAxis("Noise (dB)", roundValues(high - range, high, 4).map((level) => [(high - level) / range, String(level)]), true);

  // A mark's height is the share of the place's channels that have the fault.
  const width = view.width / places.count;
  for (let row = 0, base = view.y(1); row < places.count; row++, base = view.y(1)) {
    for (const [faulty, tone] of [[health.dead[row], "bad"], [health.noisy[row], "amber"]].filter(([faulty]) => faulty)) {
      const height = 5 + (faulty / places.channels_per_place) * view.height * 0.3;
      view.box(colour(tone), view.x(row / places.count), (base -= height), Math.max(width - (width > 8 ? 2 : 0), 2), height);
    }
  }
  const points = health.noise_db.map((level, row) => (level === null ? null : [(row + 0.5) / places.count, (high - level) / range]));
  if (width < 16) view.line(points, colour("trace"));
  else for (const [x, y] of points.filter(Boolean)) view.box(colour("trace"), view.x(x) - width / 3, view.y(y) - 1.5, width / 1.5, 3);

  const faults = `${count(sum(health.dead))} dead (red), ${count(sum(health.noisy))} noisy (amber)`;
  byId("faults").textContent = `${faults}. Noise in dB re 1 ${places.unit ?? "unit"}.`;
  byId("fault-places").textContent = [["Dead", health.dead], ["Noisy", health.noisy]].map((kind) => list(places, ...kind)).join(" ");
}

/** The stretches with the most faulty channels, in order. */
function list(places, kind, counts) {
  const stretches = [];
  counts.forEach((faulty, row) => {
    if (faulty && (!counts[row - 1] || places.names)) stretches.push({ first: row, channels: 0 });
    if (faulty) Object.assign(stretches.at(-1), { last: row, channels: stretches.at(-1).channels + faulty });
  });
  const listed = stretches.sort((a, b) => b.channels - a.channels).slice(0, MOST_LISTED).sort((a, b) => a.first - b.first);
  const more = stretches.length > MOST_LISTED ? `; and ${stretches.length - MOST_LISTED} more` : "";
  const words = ({ first, last, channels }) => `${channels > 1 ? `${count(channels)} channels at ` : ""}${place(places, first, last)}`;
  return listed.length ? `${kind}: ${listed.map(words).join("; ")}${more}.` : "";
}
