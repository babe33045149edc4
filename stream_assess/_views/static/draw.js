// Puts a view, as view.py encodes it, on the page. The dashboard and the report share this.
"use strict";

const ROWS_AT_A_TIME = 50;
const byId = (id) => document.getElementById(id);
const written = new Map();
const figures = new Map(); // by id, each as its text and its subject
const unplotted = new Set();

let overview, chosenSegment, listing;
let mostRows = ROWS_AT_A_TIME;
let onSegment; // what the page does when a reader picks a segment, or null for the whole

function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

function write(id, html) {
  if (written.get(id) !== html) byId(id).innerHTML = html;
  written.set(id, html);
}

// A reader's zoom and hidden lines last for as long as `subject` stays the same.
function draw(view, subject) {
  document.querySelector("main").hidden = false;
  document.body.classList.add("drawn");
  for (const [id, html] of Object.entries(view.panels)) write(id, html);
  ({ overview, segment: chosenSegment } = view);
  byId("scope").parentNode.hidden = !view.panels.scope;
  byId("earlier-rounds").parentNode.hidden = !view.panels["earlier-rounds"];
  byId("blend").hidden = !view.figures.weights;
  byId("back").hidden = chosenSegment === null;
  listSegments();
  for (const [id, text] of Object.entries(view.figures)) {
    const before = figures.get(id);
    if (text === null) {
      if (figures.delete(id)) Plotly.purge(id);
    } else if (text !== before?.text || subject !== before.subject) {
      figures.set(id, { text, subject });
      plotSoon(id);
    }
  }
}

function listSegments() {
  byId("segments").hidden = !overview;
  if (!overview) return;
  write("summary", overview.summary);
  write("segment-heading", overview.heading);
  const sought = byId("search").value.trim().toLowerCase();
  const found = overview.rows.filter(([, label]) => label.toLowerCase().includes(sought));
  const rows = found.slice(0, mostRows);
  const [shown, all] = [rows, found].map(({ length }) => length.toLocaleString("en"));
  byId("listed").textContent = found.length ? `${shown} of ${all}. Pick one to see it below.` : "None has that name.";
  byId("more").hidden = rows.length === found.length;
  const contents = JSON.stringify([rows, overview.names, chosenSegment]);
  if (contents === listing) return;
  listing = contents;
  const focused = document.activeElement.closest("#segment-rows tr")?.segment;
  byId("segment-rows").replaceChildren(...rows.map(segmentRow));
  for (const row of byId("segment-rows").rows) {
    if (row.segment === focused) row.querySelector("button").focus({ preventScroll: true });
  }
}

function segmentRow([key, label, stance, leader, since, lead, borrows, tied, trails, champion, samples, newest, warnings]) {
  const element = (name, className, ...children) => {
    const made = Object.assign(document.createElement(name), { className });
    made.append(...children);
    return made;
  };
  const badge = (text, kind) => (text ? element("span", `badge ${kind}`, text) : "");
  const model = (position) =>
    Object.assign(element("span", ""), { innerHTML: overview.names[position] ?? "–" });
  const name = element("button", "link", element("bdi", "", label));
  const marks = [badge(stance, stance === "disagrees" ? "alarm" : ""), ...warnings.map((kind) => badge(kind, "alarm"))];
  const row = element(
    "tr",
    key === chosenSegment ? "focus" : "",
    element("td", "name", element("div", "", name, ...marks)),
    element("td", "name", element("div", "", model(leader), badge(tied && "tied", "")), element("small", "", since)),
    element("td", "", lead, element("small", "", borrows)),
    element("td", "wide", trails),
    element("td", "name", model(champion)),
    element("td", "wide", samples),
    element("td", "wide muted", newest),
  );
  return Object.assign(row, { segment: key });
}

// Each figure gets a frame of its own, so that the page answers in between.
function plotSoon(id) {
  if (!unplotted.size) afterPaint(plotNext);
  unplotted.add(id);
}

function afterPaint(action) {
  requestAnimationFrame(() => setTimeout(action));
}

function plotNext() {
  const [id] = unplotted;
  unplotted.delete(id);
  if (unplotted.size) afterPaint(plotNext);
  if (figures.has(id) && byId(id).clientWidth) plot(id);
}

function plot(id) {
  const element = byId(id);
  const { text, subject } = figures.get(id);
  const { data, layout } = JSON.parse(text);
  layout.uirevision = `${subject} ${layout.xaxis.type}`;
  layout.yaxis.uirevision = `${subject} ${layout.yaxis.type}`;
  const style = getComputedStyle(document.body);
  const colour = (name) => style.getPropertyValue(`--${name}`);
  const font = { family: style.fontFamily, size: parseFloat(style.fontSize) * 0.86 };
  const themed = {
    ...layout,
    width: element.clientWidth,
    height: element.clientHeight,
    paper_bgcolor: colour("card"),
    plot_bgcolor: colour("card"),
    font: { ...font, color: colour("muted") },
    hoverlabel: { bgcolor: colour("tint"), font: { ...font, color: colour("ink") } },
    // On a touch screen, dragging has to scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
  };
  Plotly.react(element, data, themed, { displayModeBar: false, showSendToCloud: false });
}

byId("theme").onclick = switchTheme;
new MutationObserver(() => figures.forEach((_, id) => plotSoon(id))).observe(
  document.documentElement,
  { attributeFilter: ["data-theme"] },
);

const resizing = new ResizeObserver((entries) => {
  for (const { target } of entries) if (figures.has(target.id)) plotSoon(target.id);
});
for (const element of document.querySelectorAll(".figure")) resizing.observe(element);

byId("search").oninput = () => {
  mostRows = ROWS_AT_A_TIME;
  listSegments();
};
byId("more").onclick = () => {
  mostRows += ROWS_AT_A_TIME;
  listSegments();
};
byId("back").onclick = () => onSegment(null);
byId("segment-rows").onclick = ({ target }) => {
  const row = target.closest("tr");
  if (!row) return;
  onSegment(row.segment);
  byId("scope").scrollIntoView({ behavior: "smooth" });
};
