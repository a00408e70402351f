// The grid of tasks by variants and the list of cells, as report.html and the view both show them.
// `metric` has a name and says which direction is better. It stands for cells that are measured and not passed.

const isScored = (cell) => cell.status === "pass" || cell.status === "fail";
const heading = (text, className = "") => element("th", { className }, text);

// A square's `rate` is its pass rate or, where nothing is scored or measured, its win rate.
function tally(own) {
  const trials = d3.sum(own, isScored);
  const passes = d3.sum(own, (cell) => cell.status === "pass");
  const votes = [0, 1, 2].map((at) => d3.sum(own, (cell) => cell.votes?.[at]));
  const value = trials ? undefined : d3.mean(own, (cell) => cell.value);
  const rate = trials ? passes / trials : value === undefined ? (votes[0] + votes[1] / 2) / d3.sum(votes) : NaN;
  return { own, passes, trials, votes, value, rate: Number.isNaN(rate) ? undefined : rate };
}

// From 0, the worst value in `extent`, to 1.
function merit({ rate, value }, metric) {
  if (value === undefined || !metric.better) return rate;
  const share = d3.scaleLinear(metric.extent, [0, 1])(value);
  return metric.better === "lower" ? 1 - share : share;
}

const isPartial = ({ own, trials }) => trials > 0 && trials < own.length;
const isVoted = ({ trials, rate }) => !trials && rate !== undefined;

function square(tallied, metric) {
  const { own, passes, trials, votes, value } = tallied;
  if (!own.length) return element("td", { className: "skipped" }, "skipped");
  const first = own.find((cell) => cell.status === "fail") ?? own[0];
  const others = d3.rollups(own.filter((cell) => !isScored(cell)), (group) => group.length, (cell) => cell.status);
  const record = ["won", "tied", "lost"].flatMap((word, at) => (votes[at] ? [`${votes[at]} ${word}`] : [])).join(", ");
  const title = [trials && `${passes} of ${trials} passed`, ...others.map(([status, n]) => `${n} ${status}`), record].filter(Boolean).join(", ");
  const measured = value !== undefined && threeDigits(value);
  const text = trials ? `${passes}/${trials}${isPartial(tallied) ? "*" : ""}` : measured || record || first.status;
  const link = element("a", { href: first.href, title }, text);
  const share = merit(tallied, metric);
  if (share !== undefined) link.style.background = `color-mix(in oklch, var(--all-pass) ${100 * share}%, var(--all-fail))`;
  return element("td", {}, link);
}

function gridKey(squares, metric) {
  return [
    squares.some((each) => each.trials) && "A square gives passes out of scored repetitions.",
    squares.some(isPartial) && "With a *, other repetitions are missing, invalid or stubs.",
    squares.some((each) => each.value !== undefined) && `A number is the mean ${metric.name}${metric.better ? `, where ${metric.better} is better` : ""}.`,
    squares.some(isVoted) && "Where nothing is scored, a square counts the votes of people and of unflagged judges.",
  ].filter(Boolean).join(" ");
}

// Returns the body, for the rows.
function startGrid(table, variants) {
  const body = element("tbody");
  table.style.setProperty("--variants", variants.length);
  table.replaceChildren(element("thead", {}, element("tr", {}, heading("Task"), variants.map((label) => heading(label)))), body);
  return body;
}

const gridRow = (name, tallies, metric) => element("tr", {}, element("th", { scope: "row" }, name), tallies.map((each) => square(each, metric)));

// Returns the body, and a function that makes a cell's row. Columns that no cell fills are left out.
function startList(table, listed, metric) {
  const has = (key) => listed.some((cell) => cell[key] != null);
  const answer = (cell) => [
    cell.answer != null && element("span", { className: "excerpt" }, revealed(cell.answer)),
    cell.cause && element("span", { className: "excerpt why" }, revealed(cell.why ?? cell.cause)),
  ];
  const columns = [
    ["Status", "", (cell) => pill(cell.status)],
    ["Task", "task", (cell) => element("a", { href: cell.href }, cell.task)],
    ["Variant", "variant", (cell) => cell.variant],
    listed.some((cell) => cell.repetition > 1) && ["Repetition", "figure minor", (cell) => String(cell.repetition)],
    (has("answer") || has("cause")) && [has("answer") ? "Answer" : "Cause", "said", answer],
    has("value") && [metric.name, "figure value", (cell) => threeDigits(cell.value)],
    ["Tokens", "figure minor", (cell) => whole(cell.tokens)],
    ["Seconds", "figure minor", (cell) => tenths(cell.seconds)],
  ].filter(Boolean);
  const body = element("tbody");
  table.classList.add("list");
  table.replaceChildren(element("thead", {}, element("tr", {}, columns.map(([name, className]) => heading(name, className)))), body);
  const open = (event) => {
    if (!event.target.closest("a") && getSelection().isCollapsed) event.currentTarget.querySelector("a").click();
  };
  return [body, (cell) => element("tr", { onclick: open }, columns.map(([, className, draw]) => element("td", { className }, draw(cell))))];
}
