// The list of events, and the picture and reasons of the one that is opened. The address names that one.

import { byId, clock, count, date, distance, element, fill, number, seconds } from "./words.js";

/** The list stays this long, unless older events are asked for. */
const MOST_LISTED = 300;
/** An event is marked as new for this long, in the data's time. */
const NEW_S = 60;
/** A picture that is not whole is fetched again once this much more data have come. */
const REDRAW_S = 5;
const REJECTIONS = {
  "too local": "Too little of the fibre rose, or the amplitude fades within 100 m of one place.",
  vehicle: "A local source that moved along the fibre.",
  "too slow": "The onset moved along the fibre more slowly than an earthquake's can.",
  "common mode": "All channels show the same signal, as when the interrogator is shaken.",
  spike: "Most channels jumped in the same sample.",
  dropout: "Most channels turned constant in the same sample.",
  incoherent: "Neighbouring channels rose together, but their waveforms differ.",
  "fibre break": "The fibre turned to noise from one place to its end.",
};

const has = (value) => value !== null && value !== undefined;
const moment = (time) => `${date(seconds(time))} ${clock(seconds(time), 2)}`;
const openedId = () => new URLSearchParams(location.hash.slice(1)).get("event");

export function openEvent(id) {
  location.hash = new URLSearchParams({ event: id });
}

export class Events {
  #known = new Map();
  /** For events and for rejected candidates: the time that the catalogue has been read back to, and if it has more. */
  #pages = new Map();
  #most = MOST_LISTED;
  /** The id and revision in the dialog and, if its picture is not whole, the data's time when that was fetched. */
  #opened = null;

  constructor(ask, onChange) {
    Object.assign(this, { ask, onChange });
    byId("older").addEventListener("click", () => {
      this.#most += MOST_LISTED;
      this.#read().catch(() => (byId("no-events").textContent = "The older events could not be fetched."));
    });
    byId("event").addEventListener("close", () => {
      history.replaceState(null, "", location.pathname);
      this.#opened = null;
    });
    byId("event").addEventListener("click", (click) => {
      const { left, right, top, bottom } = byId("event").getBoundingClientRect();
      const isOutside = click.x < left || click.x > right || click.y < top || click.y > bottom;
      if (isOutside && click.target === byId("event")) byId("event").close();
    });
    addEventListener("hashchange", () => this.#open());
  }

  get showsRejected() {
    return byId("rejected").checked;
  }

  /** The latest first. */
  get listed() {
    const isShown = (event) => (event.rejected ? this.showsRejected : event.status !== "retracted");
    return [...this.#known.values()].filter(isShown).sort((a, b) => (a.time < b.time ? 1 : -1));
  }

  start() {
    this.#known.clear();
    this.#pages.clear();
  }

  /** Takes the changes of an answer. The catalogue is read for what came before, until that succeeds. */
  async take(events, status) {
    Object.assign(this, { dataS: seconds(status.data_time), isStale: has(status.troubles.data) });
    this.#add(events);
    if (!this.#pages.size) await this.#read().catch(() => (byId("no-events").textContent = "The catalogue cannot be read."));
    this.#open();
  }

  #add(events) {
    for (const event of events) {
      if (!(this.#known.get(event.id)?.revision > event.revision)) this.#known.set(event.id, event);
    }
    for (const isRejected of [false, true]) {
      const kind = [...this.#known.values()].filter((event) => Boolean(event.rejected) === isRejected);
      const surplus = kind.sort((a, b) => (a.time < b.time ? 1 : -1)).slice(this.#most);
      for (const event of surplus) this.#known.delete(event.id);
      if (surplus.length) this.#pages.set(isRejected, { before: kind[this.#most - 1].time, hasMore: true });
    }
    this.#show();
  }

  async #read() {
    const kinds = (this.showsRejected ? [false, true] : [false]).filter((kind) => this.#pages.get(kind)?.hasMore !== false);
    const read = async (rejected) => {
      const before = this.#pages.get(rejected)?.before;
      return (await this.ask("events", { rejected, ...(before && { before }) })).json();
    };
    const pages = await Promise.all(kinds.map(read));
    pages.forEach(({ events, has_more: hasMore }, index) => this.#pages.set(kinds[index], { before: events.at(-1)?.time, hasMore }));
    this.#add(pages.flatMap(({ events }) => events));
    this.onChange();
  }

  #show() {
    const listed = this.listed;
    fill(byId("events"), listed.map((event) => row(event, this.dataS - seconds(event.time) < NEW_S)));
    byId("no-events").textContent = listed.length ? "" : "No events so far.";
    byId("older").hidden = ![...this.#pages.values()].some(({ hasMore }) => hasMore);
  }

  async #open() {
    const id = openedId();
    if (!id) return byId("event").close();
    const [isNew, revision] = [this.#opened?.id !== id, `${this.#known.get(id)?.revision} ${this.isStale}`];
    if (!isNew && this.#opened.revision === revision && !(this.dataS - this.#opened.partialS >= REDRAW_S)) return;
    const opened = (this.#opened = { id, revision });
    if (isNew) {
      byId("event-title").textContent = `Event ${id}`;
      byId("event-picture-note").textContent = "Fetching the picture…";
      byId("event-picture").hidden = true;
      byId("reasons").replaceChildren();
      if (!byId("event").open) byId("event").showModal();
    }
    const path = `events/${encodeURIComponent(id)}`;
    try {
      const event = await (await this.ask(path)).json();
      if (this.#opened !== opened) return;
      byId("event-title").textContent = `${event.rejected ? "Rejected candidate" : "Event"} at ${moment(event.time)}`;
      const lines = reasons(event).filter(([, words]) => words);
      fill(byId("reasons"), lines.flatMap(([name, words]) => [element("dt", "", name), element("dd", "", words)]));
      await this.#showPicture(`${path}/picture.png`, opened);
    } catch (error) {
      if (this.#opened !== opened) return;
      byId("event-picture-note").textContent = `No picture: ${error.isRefusal ? error.message : "the daemon does not answer"}.`;
      if (!error.isRefusal) opened.revision = -1;
    }
  }

  async #showPicture(path, opened) {
    const dataS = this.dataS;
    const answer = await this.ask(path);
    const picture = await answer.blob();
    if (this.#opened !== opened) return;
    if (answer.status !== 200) {
      byId("event-picture-note").textContent = "The picture is being drawn.";
      // The next answer of the daemon then opens it again, which keeps a hidden tab quiet.
      opened.revision = -1;
      return;
    }
    URL.revokeObjectURL(byId("event-picture").src);
    Object.assign(byId("event-picture"), { src: URL.createObjectURL(picture), hidden: false });
    byId("event-picture-link").href = path;
    if (answer.headers.has("x-partial")) opened.partialS = dataS;
    byId("event-picture-note").textContent = has(opened.partialS) ? "Drawn as far as the data have come." : "";
  }
}

function row(event, isNew) {
  const ratio = event.threshold > 0 ? `${number(event.score / event.threshold)}× level` : `score ${number(event.score)}`;
  const verdict = event.rejected ?? (has(event.magnitude) ? `M ${event.magnitude.toFixed(1)} · ${ratio}` : ratio);
  const [isOngoing, source] = [event.status === "preliminary", event.template ?? event.detector];
  const button = element(
    "button",
    isOngoing ? "bad" : "",
    element("span", "time", moment(event.time).slice(0, -1)),
    element("span", "verdict", verdict),
    element("span", "quiet", [event.test && "drill", source, stretch(event)].filter(Boolean).join(" · ")),
    element("span", "quiet", isOngoing ? "ongoing" : event.rejected ? "rejected" : has(event.duration_s) ? `${Math.round(event.duration_s)} s` : ""),
  );
  button.addEventListener("click", () => openEvent(event.id));
  return element("li", `${event.status} ${isNew && !event.rejected ? "new" : ""}`, button);
}

function channels(event) {
  if (has(event.first_channel)) return `channels ${event.first_channel} to ${event.last_channel}`;
  return has(event.channel) ? `channel ${event.channel}` : null;
}

function stretch(event) {
  const metres = has(event.first_distance_m) ? [event.first_distance_m, event.last_distance_m] : [event.distance_m];
  return event.sensor ?? (has(metres[0]) ? distance(...metres) : channels(event));
}

function picks(event) {
  const first = Math.min(...event.picks.map((pick) => seconds(pick.time)));
  const lateS = (pick) => (seconds(pick.time) - first).toFixed(2);
  const words = `${event.picks.length}, from ${clock(first, 2)}, over ${Math.max(...event.picks.map(lateS))} s`;
  const lines = event.picks.map((pick) => element("li", "", `${stretch(pick)}: +${lateS(pick)} s`));
  return element("details", "", element("summary", "", words), element("ol", "quiet", ...lines));
}

function reasons(event) {
  const detection = ({ detector, template, score, threshold, time }) => [
    "Detected by",
    `${detector}${template ? `, template ${template}` : ""}: score ${number(score)} against a level of ${number(threshold)}, at ${clock(seconds(time), 2)}`,
  ];
  const { band_hz: band, apparent_velocity_m_per_s: velocity, peak_amplitude: peak } = event;
  return [
    ["Rejected", event.rejected && `${event.rejected}. ${REJECTIONS[event.rejected] ?? ""}`],
    ...event.detections.map(detection),
    ["Magnitude", has(event.magnitude) && `${event.magnitude}, relative to the template`],
    ["Origin time", event.origin_time && moment(event.origin_time)],
    ["Where", [...new Set([stretch(event), channels(event)])].filter(Boolean).join(", ")],
    ["Band", band && `${number(band[0])} to ${number(band[1])} Hz`],
    ["Velocity", "apparent_velocity_m_per_s" in event && (has(velocity) ? `${count(Math.round(velocity))} m/s along the fibre` : "not resolved")],
    ["Duration", has(event.duration_s) && `${number(event.duration_s)} s`],
    ["Peak", has(peak) && `${event.saturated ? "saturated, at least " : ""}${number(peak)} ${event.unit ?? ""}`],
    ["Similarity", has(event.similarity) && `${number(event.similarity)} between neighbouring channels`],
    ["Picks", event.picks?.length && picks(event)],
    ["Merged into", event.superseded_by],
    ["Id", `${event.id}, revision ${event.revision}, ${event.status}${event.test ? ", a drill" : ""}`],
  ];
}
