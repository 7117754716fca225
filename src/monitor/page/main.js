// Asks the daemon for what has changed, for as long as the page can be seen, and hands it to the page's parts.

import { Events, openEvent } from "./events.js";
import { drawHealth } from "./health.js";
import { showStatus } from "./status.js";
import { Timeline } from "./timeline.js";
import { byId } from "./words.js";

/** Between requests on the shortest scale, and on the others. Both are shorter than a connection may be idle. */
const POLL_MS = [2000, 6000];
/** A request that takes this long counts as a lost connection. It is given up when it has taken the second. */
const PATIENCE_MS = [8000, 30000];

const cursor = { epoch: 0, revision: 0, scale: 0 };
let [live, places, health, version] = [null, null, null, null];
let [answered, askedAt, hasFailed, timer, round] = [Date.now(), null, false, null, 0];

const events = new Events(ask, draw);
const timeline = new Timeline((scale) => restart({ scale }), openEvent);

async function ask(path, query) {
  const address = query ? `${path}?${new URLSearchParams(query)}` : path;
  const answer = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS[1]) });
  if (!answer.ok) throw Object.assign(new Error(await answer.text()), { isRefusal: answer.status === 404 });
  return answer;
}

/** A later round makes the answer to an earlier one void. */
async function poll() {
  const own = ++round;
  clearTimeout(timer);
  askedAt = document.hidden ? null : Date.now();
  if (document.hidden) return;
  const query = { ...cursor, rejected: events.showsRejected };
  const answer = await ask("live", query).then((body) => body.json()).catch(() => null);
  if (own !== round) return;
  [askedAt, hasFailed] = [null, !answer];
  timer = setTimeout(poll, POLL_MS[Math.min(cursor.scale, 1)]);
  if (answer) take(answer);
  tick();
}

function take(answer) {
  [live, answered] = [answer, Date.now()];
  Object.assign(cursor, { epoch: answer.epoch, revision: answer.revision });
  if (answer.start) {
    // After an upgrade, the daemon may speak differently.
    if ((version ??= answer.program.version) !== answer.program.version) return location.reload();
    [places, health] = [answer.start.places, null];
    byId("version").textContent = `strainwatch ${version}`;
    byId("acquisition").textContent = places?.acquisition ?? "";
    timeline.start(answer.start, answer.program, cursor.scale);
    events.start();
  }
  health = answer.health ?? health;
  timeline.take(answer);
  events.take(answer.events, answer.status);
  draw();
}

function restart(changes) {
  Object.assign(cursor, changes, { epoch: 0 });
  poll();
}

function draw() {
  timeline.draw(events.listed);
  drawHealth(places, health);
}

function isLost() {
  return !document.hidden && (hasFailed || (askedAt !== null && Date.now() - askedAt > PATIENCE_MS[0]));
}

function tick() {
  showStatus(live, (Date.now() - answered) / 1000, isLost());
}

byId("rejected").addEventListener("change", () => restart({}));
document.addEventListener("visibilitychange", () => {
  // A hidden tab learns nothing, so neither its title nor its first moment back may claim to be live.
  showStatus(null, 0, false);
  document.title = `${live?.status.array ?? ""} · strainwatch`;
  poll();
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
addEventListener("resize", draw);
setInterval(() => isLost() && tick(), 1000);
draw();
poll();
