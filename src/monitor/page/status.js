// The state in a word, the troubles, and the tiles.

import { byId, bytes, clock, count, date, duration, element, fill, seconds, sentence } from "./words.js";

/** Data are late this long after a stream's next packet, or one and a half files, should have come. */
const LATE_S = 8;
const BUSY_LOAD = 0.8;

/** `live` is the last answer, which came `waitedS` ago. */
export function showStatus(live, waitedS, isLost) {
  const lateS = LATE_S + 1.5 * (live?.file_s ?? 0);
  const ageS = live?.status.data_time ? seconds(live.now) - seconds(live.status.data_time) + (isLost ? waitedS : 0) : null;
  const [tone, word, troubles, mode] = isLost ? lost(live, waitedS) : live ? judge(live.status, ageS, lateS) : ["", "Connecting", []];
  Object.assign(byId("state"), { className: tone });
  if (byId("state").textContent !== word) byId("state").textContent = word;
  fill(byId("troubles"), troubles.map((trouble) => element("li", tone, trouble)));
  document.body.className = mode ?? "";
  if (!live) return;
  document.title = `${tone === "good" ? "" : `${word}: `}${live.status.array} · strainwatch`;
  byId("array").textContent = live.status.array;
  const tile = ([name, value, note, tileTone]) =>
    element("div", tileTone || "", element("dt", "quiet", name), element("dd", "value", value), element("dd", "quiet", note));
  fill(byId("tiles"), tiles(live.status, ageS, lateS).map(tile));
}

function lost(live, waitedS) {
  const shown = live ? ` What is shown is from ${clock(seconds(live.now))} UTC, ${duration(waitedS)} ago.` : "";
  return ["bad", "No connection", [`The daemon does not answer.${shown} Trying again.`], "lost"];
}

function judge(status, ageS, lateS) {
  const { data: silence, ...others } = status.troubles;
  const troubles = Object.values(others).map(sentence);
  const isSilent = silence || (status.has_data_arrived && status.silent_s > lateS);
  if (isSilent) {
    const notice = `No data have come for ${duration(status.silent_s)}. Nothing is being detected.`;
    return [silence || troubles.length ? "bad" : "warn", silence ? "Stale" : "Data are late", [notice, ...troubles], "stale"];
  }
  if (troubles.length) return ["bad", "Trouble", troubles];
  if (ageS === null || !status.has_data_arrived) return ["warn", "Waiting for data", []];
  if (status.lag_s > 2 * lateS) return ["warn", "Catching up", []];
  return Math.abs(ageS) > 4 * lateS ? ["warn", ageS > 0 ? "Old data" : "Clock ahead", []] : ["good", "Live", []];
}

function tiles(status, ageS, lateS) {
  const { troubles, load, channels, live_channels: alive, outbox } = status;
  const time = seconds(status.data_time);
  const newest = ageS === null ? "no data yet" : `${Math.abs(ageS) > 43200 ? date(time) : "newest"} ${clock(time)}`;
  const age = ageS === null ? "–" : ageS < -1 ? `−${duration(-ageS)}` : duration(Math.max(0, ageS));
  const percent = load === null ? "–" : load < 0.01 ? "< 1%" : `${Math.round(100 * load)}%`;
  const waiting = outbox.filter(([, depth]) => depth > 0);
  const endpoints = ["no endpoint", "1 endpoint"][outbox.length] ?? `${outbox.length} endpoints`;
  const queued = waiting.reduce((sum, [, depth]) => sum + depth, 0);
  return [
    ["Data age", age, newest, troubles.data ? "bad" : Math.abs(ageS) > 2 * lateS && "warn"],
    ["Load", percent, "of real time", troubles.load ? "bad" : load > BUSY_LOAD && "warn"],
    ["Backlog", duration(status.lag_s), `${duration(status.backfill_s)} to fill in`, troubles.shed ? "bad" : status.lag_s > 2 * lateS && "warn"],
    ["Live channels", channels ? count(alive) : "–", `of ${count(channels)}`, troubles.channels ? "bad" : alive < 0.9 * channels && "warn"],
    ["Disk free", status.free_bytes === null ? "–" : bytes(status.free_bytes), `spool ${bytes(status.spool_bytes)}`, troubles.disk && "bad"],
    ["Alerts waiting", outbox.length ? count(queued) : "–", waiting.map(([name]) => name).join(", ") || endpoints, troubles.alerts ? "bad" : queued > 0 && "warn"],
  ];
}
