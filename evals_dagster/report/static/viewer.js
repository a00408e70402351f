// One cell, opened by a link to #cell=<id>.

const viewer = byId("viewer");
const cellWithId = once(() => new Map(cells.map((cell) => [cell.id, cell])));
const votesOn = once(() => d3.group(
  details().votes.flatMap(([left, right, ...vote]) => [[left, right, "left", ...vote], [right, left, "right", ...vote]]),
  ([own]) => own,
));

let opened = null;
// The arrows step through the cells that the filters leave.
let browsed = cells;

function blocksOf(numbers) {
  const { texts } = details();
  return d3.range(0, numbers.length, 3).map((at) => numbers.slice(at, at + 3).map((number) => texts[number]));
}

function show(cell) {
  const { texts, tasks, cells: stored, views, media } = details();
  const [outcome, grades, transcript] = (stored[cell.index] ?? []).map(blocksOf);
  const votes = (votesOn().get(cell.index) ?? []).map(([, other, side, rater, overall, metrics, reasons]) => ({
    other: cells[other],
    side,
    rater: texts[rater],
    isFlagged: run.flagged.some((id) => texts[rater] === `Judge ${id}`),
    overall,
    metrics: texts[metrics],
    reasons: reasons.map(([first, pick, text]) => [first, pick, texts[text]]),
  }));
  present(cell, [pill(cell.status), " ", cell.task], cellBody(cell, {
    task: blocksOf(tasks[cell.taskIndex]),
    views: { task: views[`task ${cell.taskIndex}`], cell: views[`cell ${cell.index}`], diff: views[`diff ${cell.index}`] },
    siblings: cellsOfTask.get(cell.taskIndex),
    outcome, grades, transcript, media, votes,
  }));
}

// From a cell that the filters leave out, the arrows step through all cells.
function neighbour(by) {
  const order = browsed.includes(opened) ? browsed : cells;
  return opened && order[order.indexOf(opened) + by];
}

function present(cell, title, body) {
  opened = cell;
  byId("viewer-title").replaceChildren(...title);
  byId("viewer-body").replaceChildren(body);
  byId("previous").disabled = !neighbour(-1);
  byId("next").disabled = !neighbour(1);
  if (!viewer.open) viewer.showModal();
  byId("viewer-body").scrollTop = 0;
}

let replacedBy = null;

function replaceWith(hash) {
  replacedBy = hash;
  location.replace(hash);
}

function step(by) {
  if (neighbour(by)) replaceWith(neighbour(by).href);
}

function followLink() {
  if (!location.hash.startsWith("#cell=")) return viewer.close();
  const id = new URLSearchParams(location.hash.slice(1)).get("cell");
  const cell = cellWithId().get(id);
  if (cell) return show(cell);
  const advice = "The link may be to another run, or to an earlier version of the experiment. The list of cells can be searched.";
  present(null, ["No such cell"], element("div", {}, element("p", {}, "This report has no cell ", element("code", {}, id), "."), element("p", { className: "note" }, advice)));
}

byId("previous").onclick = () => step(-1);
byId("next").onclick = () => step(1);
byId("close").onclick = () => viewer.close();
// The viewer takes one entry of the history however many cells it shows, and gives it back when it closes.
let hasOwnEntry = false;
viewer.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#cell=']");
  if (event.target === viewer) viewer.close();
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    replaceWith(link.hash);
  }
});
viewer.onclose = () => {
  if (viewer.open) return;
  for (const player of viewer.querySelectorAll("audio")) player.pause();
  if (location.hash.startsWith("#cell=")) {
    if (hasOwnEntry) history.back();
    else history.replaceState(null, "", location.href.split("#")[0]);
  }
  hasOwnEntry = false;
};
addEventListener("keydown", (event) => {
  // A player takes the arrows for itself.
  const by = !event.target.closest?.("audio") && { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (viewer.open && by && !(event.altKey || event.metaKey || event.shiftKey)) step(by);
});
addEventListener("hashchange", () => {
  // After any other way from one cell to the next, the entry before is a cell's too.
  hasOwnEntry = viewer.open ? hasOwnEntry && location.hash === replacedBy : location.hash.startsWith("#cell=");
  followLink();
});
followLink();
