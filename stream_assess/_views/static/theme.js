// Light or dark: as the address says, or else as the reader last chose, or else as the system is.
"use strict";

const THEME_KEY = "stream-assess theme";
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
let chosenTheme = new URLSearchParams(location.search).get("theme");
try {
  chosenTheme ??= localStorage.getItem(THEME_KEY);
} catch {} // a notebook's frame has no storage

function applyTheme() {
  const dark = chosenTheme ? chosenTheme === "dark" : prefersDark.matches;
  document.documentElement.dataset.theme = dark ? "dark" : "light";
}

function switchTheme() {
  chosenTheme = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
  applyTheme();
  const address = new URL(location);
  if (address.searchParams.has("theme")) {
    address.searchParams.set("theme", chosenTheme);
    history.replaceState(null, "", address);
  }
  try {
    localStorage.setItem(THEME_KEY, chosenTheme);
  } catch {}
}

prefersDark.onchange = applyTheme;
applyTheme();
