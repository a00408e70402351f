// The data of report.html.

const run = JSON.parse(byId("summary-data").textContent);
const cells = run.cells.map(([id, taskIndex, variantIndex, repetition, status, tokens, seconds, cost, retries, refused, cause, value, ...votes], index) => ({
  index, id, taskIndex, variantIndex, repetition, status, tokens, seconds, cost, retries, refused, value, votes,
  href: `#cell=${encodeURIComponent(id)}`,
  task: run.tasks[taskIndex],
  variant: run.variants[variantIndex],
  groups: run.groups[taskIndex],
  cause: run.causes[cause],
}));
const cellsOfTask = d3.group(cells, (cell) => cell.taskIndex);

function once(compute) {
  let value;
  return () => (value ??= compute());
}

const details = once(() => JSON.parse(byId("details-data").textContent));

drawPlots();
