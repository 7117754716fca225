// The waterfall, and below it each detector's function against its level.

import { chart, colour, placeAxis, roundValues, timeTicks } from "./chart.js";
import { byId, clock, duration, element, number, place, seconds } from "./words.js";

const LOWEST = "A".charCodeAt(0);
/** How near to an event's mark a click must be, in pixels. */
const REACH = 14;

const rgb = (parts) => `rgb(${parts.join(" ")})`;

export class Timeline {
  #image = document.createElement("canvas");
  #stretched = document.createElement("canvas");
  #columns = new Map();
  /** For each detector's name, its points by column and its elements. */
  #functions = new Map();
  #events = [];
  #pointer = null;

  constructor(onScale, onEvent) {
    this.onScale = onScale;
    const canvas = byId("waterfall");
    const point = (event) => {
      this.#pointer = event.type === "pointerleave" ? null : this.view?.shares(event);
      canvas.style.cursor = this.#pointer && this.#eventAt(this.#pointer[0]) ? "pointer" : "";
      this.#caption();
    };
    for (const type of ["pointerdown", "pointermove", "pointerleave"]) canvas.addEventListener(type, point);
    canvas.addEventListener("click", (click) => {
      const event = this.view && this.#eventAt(this.view.shares(click)[0]);
      if (event) onEvent(event.id);
    });
  }

  start({ places, columns, column_s: lengths }, program, scale) {
    Object.assign(this, { places, program, width: columns, columnS: lengths[scale], end: null, view: null });
    this.#columns.clear();
    this.#functions.clear();
    byId("functions").replaceChildren();
    const button = (length, index) => {
      const made = element("button", "", duration(length * columns));
      made.setAttribute("aria-pressed", index === scale);
      made.addEventListener("click", () => this.onScale(index));
      return made;
    };
    byId("scales").replaceChildren(...(places ? lengths.map(button) : []));
  }

  take({ columns, functions }) {
    for (const [column, letters] of columns) this.#columns.set(column, letters);
    if (columns.length) this.end = columns.at(-1)[0] + 1;
    for (const [name, { box }] of this.#functions) {
      if (!functions.some(([running]) => running === name) && this.#functions.delete(name)) box.remove();
    }
    for (const [name, points] of functions) {
      const known = this.#functions.get(name) ?? this.#addFunction(name);
      for (const [column, point] of points) known.points.set(column, point);
    }
    for (const kept of [this.#columns, ...[...this.#functions.values()].map(({ points }) => points)]) {
      for (const column of kept.keys()) if (column < this.end - this.width) kept.delete(column);
    }
  }

  #addFunction(name) {
    const [canvas, note] = [element("canvas", ""), element("p", "quiet")];
    const box = element("div", "", element("div", "heading", element("h3", "", name), note), canvas);
    byId("functions").append(box);
    return this.#functions.set(name, { points: new Map(), canvas, note, box }).get(name);
  }

  #time(share) {
    return (this.end - this.width * (1 - share)) * this.columnS;
  }

  #share(event) {
    return (seconds(event.time) - this.#time(0)) / (this.width * this.columnS);
  }

  #eventAt(share) {
    const away = (event) => Math.abs(this.#share(event) - share) * this.view.width;
    return this.#events.filter((event) => away(event) < REACH).sort((a, b) => away(a) - away(b))[0];
  }

  draw(events) {
    const view = chart(byId("waterfall"), { top: 16, bottom: 22, names: this.places?.names });
    if (!this.end) return view.message("The waterfall begins with the first data.");
    this.view = view;
    this.#events = events.filter((event) => this.#share(event) >= 0 && this.#share(event) <= 1);
    const ticks = timeTicks(this.#time(0), this.#time(1), view.width);
    this.#drawImage(view);
    view.bottomAxis(ticks, false);
    view.leftAxis(...placeAxis(this.places, view.height / (this.places.names ? 15 : 40)), false);
    this.#drawColourBar(view);
    for (const event of this.#events) {
      const [x, isRejected] = [view.x(this.#share(event)), event.status === "retracted"];
      const mark = new Path2D(`M${x} ${view.top - 1}l-5.5 -10h11z`);
      Object.assign(view.pen, { fillStyle: colour("bad"), strokeStyle: colour("quiet") })[isRejected ? "stroke" : "fill"](mark);
    }
    for (const shown of this.#functions.values()) this.#drawFunction(shown, ticks);
    this.#caption();
  }

  #drawImage(view) {
    const [width, height] = [this.width, this.places.count];
    const pixel = (parts) => new Uint32Array(Uint8Array.of(...parts, 255).buffer)[0];
    const [colours, gap] = [this.program.colours.map(pixel), pixel(this.program.gap)];
    const image = new ImageData(width, height);
    const pixels = new Uint32Array(image.data.buffer).fill(gap);
    for (const [column, letters] of this.#columns) {
      const x = column - this.end + width;
      for (let row = 0; row < height; row++) pixels[row * width + x] = colours[letters.charCodeAt(row) - LOWEST] ?? gap;
    }
    Object.assign(this.#image, { width, height }).getContext("2d").putImageData(image, 0, 0);
    // Each axis is smoothed only where it shrinks, and would otherwise lose whole columns or channels.
    const across = Math.round(view.width * devicePixelRatio);
    const pen = Object.assign(this.#stretched, { width: across, height }).getContext("2d");
    Object.assign(pen, { imageSmoothingEnabled: across < width, imageSmoothingQuality: "high" });
    pen.drawImage(this.#image, 0, 0, across, height);
    view.pen.imageSmoothingEnabled = view.height * devicePixelRatio < height;
    view.pen.drawImage(this.#stretched, view.left, view.top, view.width, view.height);
  }

  #drawColourBar(view) {
    const { colours, top_db: top } = this.program;
    const [x, gradient] = [view.x(1) + (view.width < 420 ? 6 : 12), view.pen.createLinearGradient(0, view.y(1), 0, view.top)];
    colours.forEach((parts, index) => gradient.addColorStop(index / (colours.length - 1), rgb(parts)));
    view.box(gradient, x, view.top, 9, view.height);
    for (const level of roundValues(0, top, 4)) view.text(String(level), x + 13, view.y(1 - level / top), "left");
    view.text("dB", x + 5, 7, "center");
  }

  /** Levels that differ from column to column are drawn as 1, with the values as shares of them. */
  #drawFunction({ points, canvas, note }, ticks) {
    const view = chart(canvas, { top: 6, bottom: 22, names: this.places.names });
    const series = Array.from({ length: this.width }, (_, x) => points.get(this.end - this.width + x));
    const levels = series.map((point) => point?.[1] ?? null).filter((level) => level !== null);
    const isShare = Math.min(...levels) > 0 && Math.max(...levels) > 1.05 * Math.min(...levels);
    const scaled = series.map((point) => (point && isShare ? (point[1] ? [point[0] / point[1], 1] : null) : point));
    const all = scaled.flat().filter((value) => value !== null && value !== undefined);
    const [value, level] = [...points.values()].at(-1) ?? [null, null];
    const against = level === null ? "no level yet" : `level ${number(level)} (dashed)`;
    note.textContent = level === 1 ? `${number(value)}× level (dashed)` : `score ${number(value)}, ${against}`;
    view.bottomAxis(ticks, true);
    if (!all.length) return;

    const [least, most, bar] = [Math.min(...all), Math.max(...all), isShare ? 1 : levels.at(-1)];
    const isLogarithmic = bar > 0 && most > 4 * bar;
    const warp = isLogarithmic ? (raw) => Math.log10(Math.max(raw, bar / 20)) : (raw) => raw;
    const low = warp(isLogarithmic ? least : Math.min(0, least));
    const high = low + 1.08 * (warp(most) - low || 1);
    const height = (raw) => (high - warp(raw)) / (high - low);
    const marks = isLogarithmic ? roundValues(low, high, 4, 1).map((power) => 10 ** power) : roundValues(low, high, 4);
    view.leftAxis(bar === 1 ? "× level" : "Score", marks.map((mark) => [height(mark), number(mark)]), true);
    // A slow function has a value in only some columns, which is no gap.
    const filled = scaled.flatMap((point, x) => (point ? [x] : []));
    const step = Math.min(...filled.slice(1).map((x, index) => x - filled[index]));
    const line = (part) =>
      filled.flatMap((x, index) => [
        ...(x - filled[index - 1] > 2 * step ? [null] : []),
        scaled[x][part] === null ? null : [(x + 0.5) / this.width, height(scaled[x][part])],
      ]);
    view.line(line(1), colour("bad"), [5, 4]);
    view.line(line(0), colour("trace"));
  }

  #caption() {
    if (!this.view) return;
    const [x, y] = this.#pointer ?? [-1, -1];
    let words = `Power over noise, ${this.places.band}. Grey: no data.`;
    if (x >= 0 && x < 1 && y >= 0 && y < 1) {
      const { colours, top_db: top } = this.program;
      const row = Math.floor(y * this.places.count);
      const level = this.#columns.get(this.end - this.width + Math.floor(x * this.width))?.charCodeAt(row) - LOWEST;
      const power = level >= 0 ? `${Math.round((level * top) / (colours.length - 1))} dB` : "no data";
      words = `${clock(this.#time(x), 1)} · ${place(this.places, row)} · ${power}`;
    }
    byId("caption").textContent = words;
  }
}
