"use strict";
// Draws the view's pages with the components of report.html, and gives them their keys and filters.

// What plots.js needs to know of the run.
let run = { stub: false };

const scrolling = (table) => element("div", { className: "scroll" }, table);

const DRAW = {
  status: pill,
  plot: figure,
  cell: ({ cell, content }) => cellBody(cell, content),

  list({ cells, metric }) {
    if (!cells.length) return element("p", { className: "notice" }, "No cell to show.");
    const table = element("table", { id: "list" });
    const [body, row] = startList(table, cells, metric);
    body.append(...cells.map(row));
    return scrolling(table);
  },

  grid({ tasks, variants, metric }) {
    const table = element("table", { id: "grid", className: "grid" });
    const tallies = tasks.map(({ cells }) => variants.map((label) => (
      tally(cells.filter((cell) => cell.variant === label && cell.status !== "skipped"))
    )));
    const name = ({ id, prompt, suspect }) => [
      element("b", {}, id),
      suspect && element("span", { className: "pill warn", title: suspect }, "suspect"),
      element("span", { className: "prompt" }, revealed(prompt)),
    ];
    const row = (task, at) => gridRow(element("span", { className: "excerpt" }, name(task)), tallies[at], metric);
    startGrid(table, variants).append(...tasks.map(row));
    return element("div", {}, element("p", { className: "note" }, gridKey(tallies.flat(), metric)), scrolling(table));
  },

  report(plotted) {
    run = plotted;
    drawPlots();
    return "";
  },
};

function draw(root) {
  for (const place of root.querySelectorAll("[data-draw]")) {
    place.replaceChildren(DRAW[place.dataset.draw](JSON.parse(place.firstElementChild.textContent)));
  }
  for (const time of root.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString([], { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
  }
}

draw(document);
addEventListener("redrawn", (event) => draw(event.target));

// A filter changes the address, and the page follows it in place, so that the focus stays where it is.
const filters = document.querySelector("main > form");
const TYPING_PAUSE_MS = 200;

function applyFilters({ isTyping = false } = {}) {
  const given = [...new FormData(filters)].filter(([name, value]) => value && value !== filters.elements[name].dataset.default);
  const url = new URL(given.length ? `?${new URLSearchParams(given)}` : location.pathname, location.href);
  if (url.href === location.href) return;
  // All the keystrokes of one search are one step back.
  history[isTyping && history.state?.isTyping ? "replaceState" : "pushState"]({ isTyping }, "", url);
  dispatchEvent(new Event("moved"));
}

if (filters) {
  let typing;
  filters.oninput = ({ target }) => {
    clearTimeout(typing);
    if (target.matches("select, [type=checkbox]")) applyFilters();
    else typing = setTimeout(applyFilters, TYPING_PAUSE_MS, { isTyping: true });
  };
  filters.onsubmit = (event) => {
    event.preventDefault();
    applyFilters();
  };
  let shownQuery = location.search;
  addEventListener("moved", () => { shownQuery = location.search; });
  addEventListener("popstate", () => shownQuery !== location.search && location.reload());
}

function moveFocus(by) {
  const links = [...document.querySelectorAll("#list td.task a, #grid td:first-of-type a, .run-name a")];
  links[Math.max(links.indexOf(document.activeElement) + by, 0)]?.focus();
}

const follow = (rel) => document.querySelector(`a[rel=${rel}]`)?.click();
// By the key's place, so that they work on any layout.
const KEYS = {
  ArrowLeft: () => follow("prev"),
  ArrowRight: () => follow("next"),
  Escape: () => follow("up"),
  KeyJ: () => moveFocus(1),
  KeyK: () => moveFocus(-1),
  Slash: () => byId("search")?.select(),
};

addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey || event.defaultPrevented) return;
  if (event.target.closest?.("input, select, textarea, audio")) return;
  const action = event.key === "/" ? KEYS.Slash : !event.shiftKey && KEYS[event.code];
  if (!action) return;
  if (action === KEYS.Slash) event.preventDefault();
  action();
});
