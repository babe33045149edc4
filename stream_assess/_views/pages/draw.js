// Puts a view, as view.py encodes it, on the page. The dashboard and the report share this.
"use strict";

const byId = (id) => document.getElementById(id);
const written = new Map();
const drawn = new Map();

function decode(text) {
  const { content, arrays } = JSON.parse(text);
  const columns = arrays.map((array) =>
    typeof array === "string"
      ? new Float64Array(Uint8Array.from(atob(array), (c) => c.charCodeAt(0)).buffer)
      : array,
  );
  const resolve = (node) => {
    if (node === null || typeof node !== "object") return node;
    if ("$array" in node) return columns[node.$array];
    for (const key of Object.keys(node)) node[key] = resolve(node[key]);
    return node;
  };
  return resolve(content);
}

// A reader's zoom and hidden lines last for as long as `subject` stays the same.
function draw(view, subject) {
  document.querySelector("main").hidden = false;
  for (const [id, html] of Object.entries(view.panels)) {
    if (written.get(id) !== html) byId(id).innerHTML = html;
    written.set(id, html);
  }
  for (const [id, figure] of Object.entries(view.figures)) {
    if (figure) {
      drawn.set(id, figure);
      figure.layout.uirevision = `${subject} ${figure.layout.xaxis.type}`;
      figure.layout.yaxis.uirevision = `${subject} ${figure.layout.yaxis.type}`;
      plot(id);
    } else if (drawn.delete(id)) {
      Plotly.purge(id);
    }
  }
}

function plot(id) {
  const element = byId(id);
  const { data, layout } = drawn.get(id);
  const style = getComputedStyle(document.body);
  const colour = (name) => style.getPropertyValue(`--${name}`);
  const font = { family: style.fontFamily, size: parseFloat(style.fontSize) * 0.86 };
  const themed = {
    ...structuredClone(layout), // plotly writes into the layout that it is given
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

function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  for (const id of drawn.keys()) plot(id);
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const askedTheme = new URLSearchParams(location.search).get("theme");
setTheme(askedTheme ? askedTheme === "dark" : prefersDark.matches);
prefersDark.onchange = () => askedTheme || setTheme(prefersDark.matches);
byId("theme").onclick = () => setTheme(document.documentElement.dataset.theme !== "dark");

const resizing = new ResizeObserver((entries) => {
  for (const { target: { id, layout, clientWidth, clientHeight } } of entries) {
    if (drawn.has(id) && (layout.width !== clientWidth || layout.height !== clientHeight)) plot(id);
  }
});
for (const element of document.querySelectorAll(".figure")) resizing.observe(element);
