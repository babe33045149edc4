// Follows the server's stream of views, and says how fresh they are.
"use strict";

const RETRY_MS = 2000;
const PATIENCE_MS = 25000; // the server says something at least every ten seconds
const QUIET_SECONDS = 30; // less may be only the delay of a message

let source, timer, view, latest, shown, shownFor;
let clockLead = 0; // of the server over this browser, in seconds
let pressed = false;

const address = () => new URLSearchParams(location.search);
const wantedSubject = () => JSON.stringify(["monitor", "segment"].map((key) => address().get(key)));

function connect() {
  disconnect();
  latest = undefined;
  if (document.hidden) return; // browsers allow only six connections to a host
  const wanted = new URLSearchParams({ view: "page" });
  for (const [key, value] of address()) {
    if (["monitor", "segment", "model", "token"].includes(key)) wanted.set(key, value);
  }
  source = new EventSource(`api/stream?${wanted}`);
  source.addEventListener("clock", ({ data }) => {
    clockLead = Number(data) - Date.now() / 1000;
  });
  source.addEventListener("view", ({ data }) => {
    expectNews();
    latest = data;
    show();
  });
  source.addEventListener("renew", connect);
  // EventSource gives up for good after an error page, as a proxy sends, so retry here.
  source.onerror = lost;
  expectNews();
}

function disconnect() {
  source?.close();
  clearTimeout(timer);
}

function expectNews() {
  clearTimeout(timer);
  timer = setTimeout(lost, PATIENCE_MS);
}

function lost() {
  disconnect();
  latest = undefined;
  setStatus("disconnected", "Disconnected, retrying");
  if (wantedSubject() !== shownFor) {
    withhold("There are no numbers for this choice, since the server cannot be reached. They will show when it is back.");
  }
  timer = setTimeout(connect, RETRY_MS);
  // A stream does not say why it failed. If the token has changed, the page will ask for it.
  fetch(location.href, { method: "HEAD" }).then(
    ({ status }) => status === 401 && location.reload(),
    () => {},
  );
}

function withhold(why) {
  document.querySelector("main").hidden = true;
  byId("notice").textContent = why;
  byId("notice").hidden = false;
  shown = shownFor = undefined;
}

function setStatus(state, text) {
  if (byId("status").dataset.state === state) return; // screen readers announce every change
  byId("status").dataset.state = state;
  byId("status").textContent = text;
  document.querySelector("main").classList.toggle("stale", state === "disconnected");
}

function show() {
  if (latest === undefined) return;
  // Redrawing under a pressed pointer would swallow the click or the drag.
  if (latest !== shown && !pressed) {
    view = JSON.parse(latest);
    offer("monitor", view.monitors, view.monitor);
    byId("monitor").hidden = !view.monitors.length;
    if (view.panels) {
      byId("notice").hidden = true;
      offer("model", [[null, "the best model"], ...view.models], view.model);
      draw(view, JSON.stringify([view.monitor, view.segment]));
    } else {
      withhold(view.notice);
    }
    shown = latest;
  }
  if (latest === shown) shownFor = wantedSubject();
  showAge();
}

// Fills a menu with [key, label] pairs, leaving it alone if it may be open and is up to date.
function offer(id, choices, chosen) {
  const menu = byId(id);
  const contents = JSON.stringify([choices, chosen]);
  if (menu.contents === contents) return;
  menu.contents = contents;
  menu.replaceChildren(...choices.map(([, label]) => new Option(label)));
  menu.selectedIndex = choices.findIndex(([key]) => key === chosen);
  menu.onchange = () => choose(id, choices[menu.selectedIndex][0]);
}

function choose(what, key) {
  const query = address();
  query.delete(what);
  if (what === "monitor") {
    query.delete("model");
    query.delete("segment");
    withhold("Loading…");
  } else if (view.monitor !== null && view.monitors.length) {
    // The address may name a segment as a monitor, or leave the monitor to chance.
    query.set("monitor", view.monitor);
    if (what === "model" && view.segment !== null) query.set("segment", view.segment);
  }
  if (key !== null) query.set(what, key);
  history[what === "model" ? "replaceState" : "pushState"](null, "", `?${query}`);
  connect();
}

function duration(seconds) {
  const units = [["years", 31557600], ["days", 86400], ["h", 3600], ["min", 60]];
  const [unit, size] = units.find(([, size]) => Math.abs(seconds) >= 2 * size) ?? ["s", 1];
  const amount = Math.trunc(seconds / size);
  return amount < 0 ? `${-amount} ${unit} ahead` : `${amount} ${unit}`;
}

function showAge() {
  const now = Date.now() / 1000 + clockLead;
  const quiet = latest !== undefined && now - view?.arrived >= QUIET_SECONDS;
  const status = !view?.periods ? "Waiting" : quiet ? "Idle" : "Live";
  if (latest !== undefined) setStatus(status.toLowerCase(), status);
  if (!view?.panels) return;
  const timed = view.sampled !== null;
  byId("age").parentNode.hidden = !timed && !quiet;
  byId("age").textContent = timed ? duration(now - view.sampled) : "unknown";
  byId("updated").textContent = quiet
    ? `nothing new for over ${duration(now - view.arrived)}`
    : "of the newest sample shown";
}

onSegment = (key) => choose("segment", key);
byId("standings").onclick = ({ target }) => {
  const row = target.closest("[data-position]");
  if (!row) return;
  const [key] = view.models[row.dataset.position];
  choose("model", key === view.model ? null : key);
};
document.querySelector("main").addEventListener("pointerdown", ({ button, target }) => {
  pressed = button === 0 && !target.closest("select");
});
for (const release of ["pointerup", "pointercancel", "blur"]) {
  addEventListener(release, () => setTimeout(() => { pressed = false; show(); }));
}
addEventListener("popstate", connect);
document.addEventListener("visibilitychange", connect);
setInterval(showAge, 1000);
connect();
