// A canvas with axes, at the screen's own resolution.

import { clock, date, number } from "./words.js";

const CLOCK_STEPS_S = [1, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400];

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** Clears a canvas. Its charts have the same left and right margins, so that their times line up. */
export function chart(canvas, { top, bottom, names }) {
  const [width, height, density] = [canvas.clientWidth, canvas.clientHeight, devicePixelRatio];
  Object.assign(canvas, { width: Math.round(width * density), height: Math.round(height * density) });
  const pen = canvas.getContext("2d");
  pen.scale(density, density);
  pen.font = "11px system-ui, sans-serif";
  const widest = Math.max(0, ...(names ?? []).map((name) => pen.measureText(name).width + 10));
  const left = Math.round(Math.max(width < 500 ? 50 : 58, Math.min(widest, width / 4)));
  const area = { left, top, width: width - left - (width < 500 ? 34 : 46), height: height - top - bottom };
  const [x, y] = [(share) => left + share * area.width, (share) => top + share * area.height];
  const [quiet, faint] = [colour("quiet"), colour("line")];

  function text(words, atX, atY, align, style = quiet, room = width) {
    let shown = words;
    while (shown.length > 2 && pen.measureText(shown).width > room) shown = `${shown.slice(0, -2)}…`;
    Object.assign(pen, { fillStyle: style, textAlign: align, textBaseline: "middle" }).fillText(shown, atX, atY);
  }

  function box(style, ...rectangle) {
    Object.assign(pen, { fillStyle: style }).fillRect(...rectangle);
  }

  return {
    ...area, pen, x, y, text, box,
    /** Where a pointer is, as shares of the width and the height. */
    shares: (event) => [(event.offsetX - left) / area.width, (event.offsetY - top) / area.height],
    message: (words) => text(words, x(0.5), y(0.5), "center"),
    bottomAxis(ticks, hasGrid, room) {
      for (const [share, label] of ticks) {
        box(faint, Math.round(x(share)), hasGrid ? top : y(1), 1, (hasGrid ? area.height : 0) + 4);
        text(label, x(share), y(1) + 12, "center", quiet, room);
      }
    },
    leftAxis(title, ticks, hasGrid) {
      for (const [share, label] of ticks) {
        box(faint, left - 4, Math.round(y(share)), (hasGrid ? area.width : 0) + 4, 1);
        text(label, left - 7, y(share), "right", quiet, left - 8);
      }
      pen.save();
      pen.translate(6, y(0.5));
      pen.rotate(-Math.PI / 2);
      text(title, 0, 0, "center", quiet, height - 8);
      pen.restore();
    },
    /** Joins points that are given as shares. A missing one breaks the line. */
    line(points, style, dashes = []) {
      pen.beginPath();
      points.forEach((point, index) => {
        if (point && !points[index - 1]) pen.moveTo(x(point[0]) - 0.5, y(point[1]));
        if (point) pen.lineTo(x(point[0]), y(point[1]));
      });
      Object.assign(pen, { strokeStyle: style, lineWidth: 1.25, lineJoin: "round" }).setLineDash(dashes);
      pen.stroke();
      pen.setLineDash([]);
    },
  };
}

function multiples(step, from, to) {
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.max(0, Math.floor(to / step) - first + 1) || 0 }, (_, index) => (first + index) * step);
}

/** Up to about `most` round values. */
export function roundValues(from, to, most, leastStep = 0) {
  const least = Math.max((to - from) / most, leastStep);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
  return multiples(step, from, to).map((value) => Number(value.toPrecision(12)));
}

export function timeTicks(start, end, width) {
  const least = (end - start) / (width / 78);
  const step = CLOCK_STEPS_S.find((length) => length >= least) ?? 86400 * Math.ceil(least / 86400);
  const label = (time) => (step < 60 ? clock(time) : time % 86400 ? clock(time).slice(0, 5) : date(time));
  return multiples(step, start, end).map((time) => [(time - start) / (end - start), label(time)]);
}

/** The title and ticks of the axis along the array: names, distances or channel numbers. */
export function placeAxis(places, most) {
  const { count, names, distances_m: metres } = places;
  if (names) {
    const ticks = names.map((name, row) => [(row + 0.5) / count, name]);
    return ["", ticks.filter((_, row) => row % Math.ceil(count / most) === 0)];
  }
  const steps = metres?.slice(1).map((value, row) => value - metres[row]);
  const isDistance = steps && (steps.every((step) => step > 0) || steps.every((step) => step < 0));
  const unit = isDistance && Math.abs(metres.at(-1) - metres[0]) >= 5000 ? 1000 : 1;
  const channel = (row) => places.first_channel + (row + 0.5) * places.channels_per_place - 0.5;
  const values = Array.from({ length: count }, (_, row) => (isDistance ? metres[row] / unit : channel(row)));
  const title = isDistance ? `Distance (${unit > 1 ? "km" : "m"})` : "Channel";
  if (count < 2) return [title, [[0.5, number(values[0])]]];
  const [first, last] = [values[0], values.at(-1)];
  const share = (value) => {
    const found = values.findIndex((other) => other >= value === last > first);
    const after = found < 0 ? count - 1 : Math.max(1, found);
    return (after - 0.5 + (value - values[after - 1]) / (values[after] - values[after - 1])) / count;
  };
  const half = Math.abs(last - first) / (count - 1) / 2;
  const ticks = roundValues(Math.min(first, last) - half, Math.max(first, last) + half, Math.min(most, 10), isDistance ? 0 : 1);
  return [title, ticks.map((value) => [share(value), String(value)])];
}
