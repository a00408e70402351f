// The order of report.html's grid, and the filters of its list. Both show a page at a time.

const FIRST_PAGE = 20;
const FURTHER_PAGES = 200;

// Returns a function that shows the first so many, and returns how many were shown before.
function paged(body, button, items, row, noun) {
  const showFirst = (amount) => {
    const before = body.rows.length;
    while (body.rows.length > amount) body.deleteRow(-1);
    body.append(...items.slice(before, amount).map(row));
    const left = items.length - body.rows.length;
    button.hidden = !left;
    button.textContent = `Show more (${whole(left)} left)`;
    button.nextElementSibling.textContent = left ? `Printed here: ${whole(body.rows.length)} of ${whole(items.length)} ${noun}. report.html has them all.` : "";
    return before;
  };
  body.replaceChildren();
  button.onclick = () => showFirst(body.rows.length + FURTHER_PAGES);
  showFirst(FIRST_PAGE);
  return showFirst;
}

const metric = run.metric && { ...run.metric, extent: d3.extent(cells, (cell) => cell.value) };
const taskRows = [...cellsOfTask].map(([task, own]) => {
  const byVariant = d3.group(own, (cell) => cell.variantIndex);
  const tallies = run.variants.map((_, variant) => tally(byVariant.get(variant) ?? []));
  const merits = tallies.map((each) => merit(each, metric));
  return { task, tallies, mean: d3.mean(merits) ?? 2, spread: d3.max(merits) - d3.min(merits) || 0 };
});
byId("grid-key").textContent = gridKey(taskRows.flatMap((row) => row.tallies), metric);

const ORDERS = { spread: (row) => -row.spread, hardest: (row) => row.mean, listed: (row) => row.task };
const gridBody = startGrid(byId("grid"), run.variants);
const [listBody, listRow] = startList(byId("list"), cells, metric);

let showTasks;

function drawGrid() {
  const rows = d3.sort(taskRows, ORDERS[byId("order").value]);
  showTasks = paged(gridBody, byId("more-tasks"), rows, (row) => gridRow(run.tasks[row.task], row.tallies, metric), "tasks");
}

function matcher(query) {
  const { texts, tasks, cells: stored } = details();
  const pattern = new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
  const hits = texts.map((text) => pattern.test(text));
  // Blocks come as kind, title and text.
  const inBlocks = (numbers) => numbers.some((number, at) => at % 3 === 2 && hits[number]);
  const inReasons = (vote) => vote.at(-1).some(([, , text]) => hits[text]);
  return (cell) => [cell.id, cell.task, ...cell.groups].some((name) => pattern.test(name))
    || inBlocks(tasks[cell.taskIndex]) || stored[cell.index]?.some(inBlocks) || votesOn().get(cell.index)?.some(inReasons);
}

const FILTERS = ["status", "variant", "cause", "sort", "search"];
const MARKS = { retried: (cell) => cell.retries > 0, refused: (cell) => cell.refused > 0 };

function drawList() {
  const [status, variant, cause, sort, query] = FILTERS.map((id) => byId(id).value.trim());
  const hasStatus = (cell) => !status || (MARKS[status]?.(cell) ?? cell.status === status);
  browsed = cells.filter((cell) => hasStatus(cell) && (!variant || cell.variantIndex === Number(variant)) && (!cause || cell.cause === cause));
  if (query) browsed = browsed.filter(matcher(query));
  if (sort) browsed = d3.sort(browsed, (cell) => (cell.value == null ? Infinity : cell.value * sort));
  byId("found").textContent = `${whole(browsed.length)} of ${whole(cells.length)} cells`;
  paged(listBody, byId("more-cells"), browsed, listRow, "cells");
}

const statuses = d3.rollup(cells, (group) => group.length, (cell) => cell.status);
for (const [name, applies] of Object.entries(MARKS)) statuses.set(name, d3.sum(cells, applies));
byId("status").append(...d3.sort(statuses, ([name]) => name).filter(([, n]) => n).map(([name, n]) => new Option(`${name} (${whole(n)})`, name)));
byId("variant").append(...run.variants.map((label, index) => new Option(label, index)));
byId("cause").append(...run.causes.map((cause) => new Option(cause)));
if (metric) byId("sort").append(new Option(`Highest ${metric.name} first`, -1), new Option(`Lowest ${metric.name} first`, 1));
for (const id of ["cause", "sort"]) byId(id).hidden = byId(id).length < 2;
byId("order").onchange = drawGrid;
for (const id of FILTERS) byId(id).oninput = drawList;
drawGrid();
drawList();
