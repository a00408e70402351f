// One cell, as report.html and the view both show it.

const MOST_SIBLINGS = 24;
const FOLDED = new Set(["system", "user", "reasoning"]);
const WHEN_EMPTY = { answer: "Empty.", read: "Nothing was found.", expected: "Empty." };
const WITHOUT_RESULT = { running: "This cell is running.", skipped: "The stopping rule skipped this cell.", damaged: "" };

// The only markup that enters a page after it loads. It was made, and escaped, in Python.
function ownView(html, media) {
  if (html == null) return null;
  const place = element("div", { className: "own-view", innerHTML: html });
  fillView(place, media);
  return place.firstChild ? place : element("p", { className: "note" }, "Its view is left out, to keep this page small.");
}

function block([kind, title, text]) {
  if (kind === "attempt") return element("h4", {}, title, element("small", {}, text));
  const body = text ? element("pre", {}, revealed(text)) : WHEN_EMPTY[kind] && element("p", { className: "note" }, WHEN_EMPTY[kind]);
  if (!body) return element("p", { className: `block bare ${kind}` }, title);
  return element("details", { className: `block ${kind}`, open: !FOLDED.has(kind) }, element("summary", {}, title), body);
}

function vote({ other, side, rater, isFlagged, overall, metrics, reasons }) {
  const word = (choice) => (choice === side ? "won" : ["left", "right"].includes(choice) ? "lost" : choice);
  const reason = ([first, pick, text]) => element("div", { className: "reason" },
    first && element("p", { className: "note" }, `Shown this cell as ${first === side ? "A" : "B"}${pick ? `, it answered ${pick}` : ""}`),
    element("blockquote", {}, revealed(text || "No reason given.")));
  const counts = !isFlagged && !rater.endsWith("(STUB)");
  return element("div", { className: "vote" },
    element("p", {}, pill(counts ? word(overall) : "", word(overall)), ` ${rater}${isFlagged ? " (flagged, so not counted)" : ""}, against `,
      element("a", { href: other.href }, other.variant)),
    element("p", { className: "note" }, Object.entries(JSON.parse(metrics)).map(([name, choice]) => `${name}: ${word(choice)}`).join(" · ")),
    reasons.map(reason));
}

function siblings(cell, ofTask) {
  const chip = (other) => element("a", {
    href: other.href,
    className: `chip ${TONES[other.status] ?? "open"}`,
    title: other.status,
    ariaLabel: `Repetition ${other.repetition}: ${other.status}`,
    ariaCurrent: other.id === cell.id ? "true" : null,
  }, String(other.repetition));
  const near = (other) => Math.abs(other.repetition - cell.repetition) < MOST_SIBLINGS;
  return element("div", { className: "siblings" }, [...d3.group(ofTask, (other) => other.variant)].map(([variant, own]) => (
    element("span", {}, variant, " ", own.filter(near).map(chip))
  )));
}

function facts(cell) {
  const known = [
    cell.variant,
    `repetition ${cell.repetition}`,
    cell.tokens != null && `${whole(cell.tokens)} tokens`,
    cell.cost != null && dollars(cell.cost),
    cell.seconds != null && `${tenths(cell.seconds)} s`,
    cell.retries && `retries: ${cell.retries}`,
    cell.refused && "refused",
    cell.status === "stub" && "no model was called",
    ...cell.groups,
  ];
  return element("p", { className: "facts" }, known.filter(Boolean).join(" · "));
}

// `content` has blocks (task, outcome, grades, transcript), views (of the task, the cell and its diff) with their media,
// votes, and the cells of the same task. The reason for a failure comes first, and no text comes twice before the transcript.
function cellBody(cell, content) {
  const { task, outcome = [], grades = [], transcript = [], views = {}, media, votes = [] } = content;
  const own = ownView(views.cell, media);
  const isCompared = ([kind]) => kind === "read" || kind === "expected";
  const isError = ([kind]) => kind === "error";
  const compared = grades.filter(isCompared);
  // Where no scorer says what it read, their own words give the reason.
  const reasons = compared.length ? [] : grades.filter(([kind]) => kind === "failed");
  const findings = grades.filter(([kind]) => kind === "finding");
  const inView = new Set([...own?.querySelectorAll(".raw") ?? []].map((each) => each.textContent.trim()));
  const isNew = ([kind, , text]) => !text || !(inView.has(text.trim()) || (kind === "note" && compared.some((each) => each[0] === "expected" && each[2] === text)));
  const part = (title, children) => children.length > 0 && element("section", {}, element("h3", {}, title), children);
  const steps = transcript.map(block);
  const lack = !outcome.length && (WITHOUT_RESULT[cell.status] ?? "This cell has no current result.");
  return element("div", { className: "cell" },
    facts(cell),
    element("p", { className: "note" }, element("code", {}, cell.id)),
    siblings(cell, content.siblings),
    cell.cause && element("p", { className: `cause ${TONES[cell.status] ?? "open"}` }, cell.cause),
    lack ? element("p", { className: "note" }, lack) : null,
    [...outcome.filter(isError), ...reasons].map(block),
    compared.length > 0 && element("div", { className: "compared" }, compared.map(block)),
    findings.map(block),
    ownView(views.task, media),
    task.filter(isNew).map(block),
    own,
    outcome.filter((each) => !isError(each) && isNew(each)).map(block),
    ownView(views.diff, media),
    part("Scorers", grades.filter((each) => !isCompared(each) && ![...reasons, ...findings].includes(each)).map(block)),
    part("Verdicts and preferences", votes.map(vote)),
    own?.querySelector(".turns") && steps.length
      ? element("details", { className: "again" }, element("summary", {}, "Transcript"), steps)
      : part("Transcript", steps));
}
