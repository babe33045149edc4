// Follows the server's stream of views, and says how fresh they are.
"use strict";

const RETRY_MS = 2000;
const PATIENCE_MS = 25000; // the server says something at least every ten seconds
const query = new URLSearchParams(location.search);

let source, timer, view, latest, shown;
let clockLead = 0; // of the server over this browser, in seconds
let pressed = false;

function connect() {
  disconnect();
  if (document.hidden) return; // browsers allow only six connections to a host
  const wanted = new URLSearchParams({ view: "page" });
  for (const key of ["monitor", "model", "token"]) {
    if (query.has(key)) wanted.set(key, query.get(key));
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
  timer = setTimeout(connect, RETRY_MS);
}

function setStatus(state, text) {
  if (byId("status").dataset.state === state) return; // screen readers announce every change
  byId("status").dataset.state = state;
  byId("status").textContent = text;
}

function show() {
  if (latest === undefined) return;
  // Redrawing under a pressed pointer would swallow the click or the drag.
  if (latest !== shown && !pressed) {
    shown = latest;
    view = decode(latest);
    byId("notice").textContent = view.notice;
    byId("notice").hidden = !view.notice;
    offer("monitor", view.monitors, view.monitor);
    byId("monitor").hidden = !view.monitors.length;
    if (view.panels) {
      offer("model", [[null, "the best model"], ...view.models], view.model);
      draw(view, JSON.stringify(view.monitor));
      showAge();
    } else {
      document.querySelector("main").hidden = true;
    }
  }
  if (view) view.notice ? setStatus("waiting", "No data yet") : setStatus("live", "Live");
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
  query.delete("model");
  if (key !== null) query.set(what, key);
  history.replaceState(null, "", `?${query}`);
  connect();
}

function since(time) {
  const seconds = Date.now() / 1000 + clockLead - time;
  const units = [["years", 31557600], ["days", 86400], ["h", 3600], ["min", 60]];
  const [unit, size] = units.find(([, size]) => Math.abs(seconds) >= 2 * size) ?? ["s", 1];
  const amount = Math.trunc(seconds / size);
  return amount < 0 ? `${-amount} ${unit} ahead` : `${amount} ${unit}`;
}

function showAge() {
  if (!view?.panels) return;
  const { sampled, changed, witnessed } = view.freshness;
  const quiet = `${witnessed ? "" : "over "}${since(changed)}`;
  let lines = ["–", "no period has closed"];
  if (sampled !== null) lines = [since(sampled), `updated ${quiet} ago`];
  else if (changed !== null) lines = [quiet, "since a period closed"];
  [byId("age").textContent, byId("updated").textContent] = lines;
}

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
document.addEventListener("visibilitychange", connect);
setInterval(showAge, 1000);
connect();
