// The plots. Their figures come worded, so that they read as the tables do; only the ticks are worded here.

const RESULT_COLOURS = { better: "var(--good)", worse: "var(--bad)", votes: PALETTE[0] };
const FIGURE_PADDING = 34;
const FIGURE_GAP = 16;
const TICK_WIDTH = 90;

function colourOf({ colour }) {
  if (run.stub) return "var(--muted)";
  if (typeof colour === "string") return RESULT_COLOURS[colour] ?? "var(--muted)";
  // Steps of the golden angle never come back to a hue.
  return PALETTE[colour] ?? d3.hcl(colour * 137.508, 45 + (colour % 2) * 15, 48 + (colour % 3) * 9).formatHex();
}

function tickFormat({ metric, kind }) {
  const sign = kind === "gaps" ? "+" : "";
  if (metric === "pass_rate") return kind === "gaps" ? (value) => d3.format("+~f")(100 * value) : d3.format(".0%");
  return (value) => d3.format(`${sign}${metric === "cost" ? "$" : ""}${Math.abs(value) < 1e4 ? ",~r" : "~s"}`)(value);
}

function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

// A point and its interval for each row. Names are text that wraps, and places are percentages, so any width suits.
function intervals(plot) {
  const ends = plot.rows.flatMap((row) => row.ci);
  const reach = d3.max(ends, Math.abs) || 1;
  const isRate = plot.metric === "pass_rate";
  const domain = plot.kind === "gaps" ? [-reach, reach] : isRate ? [0, 1] : [Math.min(0, ...ends), Math.max(0, ...ends) || reach];
  const scale = d3.scaleLinear(domain, [0, 100]).nice(4);
  const ticks = isRate && plot.kind !== "gaps" ? [0, 0.25, 0.5, 0.75, 1] : scale.ticks(4);
  const reference = { gaps: 0, votes: 0.5 }[plot.kind];
  const at = (value) => `${scale(value)}%`;
  const track = (row) => {
    const svg = shape("svg", { role: "img", "aria-label": row.title });
    svg.append(
      ...ticks.map((tick) => shape("line", { x1: at(tick), x2: at(tick), y2: "100%", class: tick === reference ? "reference" : "tick" })),
      shape("line", { x1: at(row.ci[0]), x2: at(row.ci[1]), y1: "50%", y2: "50%", stroke: colourOf(row), class: "interval" }),
      shape("circle", { cx: at(row.value), cy: "50%", r: 5.5, fill: colourOf(row) }),
    );
    return element("span", { className: "track" }, svg);
  };
  const labels = ticks.map((tick, index) => {
    const isMinor = (index - Math.max(ticks.indexOf(0), 0)) % 2 !== 0;
    const label = element("span", { className: isMinor ? "minor" : "" }, tick ? tickFormat(plot)(tick) : "0");
    label.style.left = at(tick);
    return label;
  });
  return element("div", { className: "intervals" },
    plot.rows.map((row) => element("div", { title: row.title },
      element("span", { className: "name" }, row.label), track(row), element("span", { className: "value" }, row.text.replace("-", "−")))),
    element("div", {}, element("span", { className: "track axis" }, labels)));
}

// Pass rate against what a cell spends, with what Solo reaches by spending more.
function frontier(plot, width) {
  const { rows, raced } = plot;
  const most = d3.max(rows, (row) => row.x);
  const curve = (key) => rows.flatMap((row) => row.curve
    .filter((_, index) => !raced || index < 2 || row.curve[index - 1][key] <= most)
    .map((step) => ({ ...step, x: step[key], colour: row.colour })));
  const paying = curve("x");
  const [least, reach] = d3.extent([...rows, ...paying], (each) => each.x);
  const wide = most > 30 * least;
  const room = Math.max(Math.floor((width - 70) / TICK_WIDTH), 2);
  const scale = (wide ? d3.scaleLog().domain([least, reach]) : d3.scaleLinear().domain([0, reach])).nice(room);
  const round = wide ? d3.range(...scale.domain().map((end, last) => Math.round(Math.log10(end)) + last)).map((n) => 10 ** n) : scale.ticks(room);
  const ticks = round.filter((_, index) => index % Math.ceil(round.length / (room + 1)) === 0);
  const line = { x: "x", y: "value", z: "colour", stroke: colourOf, strokeWidth: 1.5 };
  // Past a handful, colours alone tell nothing apart.
  const numbered = run.variants.length > PALETTE.length;
  const svg = Plot.plot({
    width,
    height: 300,
    marginTop: 12,
    marginLeft: 44,
    marginRight: 28,
    marginBottom: 44,
    x: {
      type: wide ? "log" : "linear",
      domain: scale.domain(),
      label: `Mean ${plot.metric} of a cell`,
      labelAnchor: "center",
      labelArrow: false,
      tickFormat: tickFormat(plot),
      ticks,
      tickSize: 0,
    },
    y: { domain: [0, 1], grid: true, label: null, tickFormat: ".0%", ticks: 5, tickSize: 0 },
    color: { type: "identity" },
    marks: [
      raced ? Plot.line(curve("retrying"), { ...line, strokeDasharray: "2 4" }) : null,
      Plot.line(paying, line),
      Plot.dot(paying, { ...line, r: 3, fill: "var(--card)", title: "title" }),
      Plot.ruleX(rows, { x: "x", y1: (row) => row.ci[0], y2: (row) => row.ci[1], stroke: colourOf, strokeWidth: 6, strokeOpacity: 0.3 }),
      Plot.dot(rows, { x: "x", y: "value", fill: colourOf, r: numbered ? 8 : 5.5, title: "title" }),
      numbered ? Plot.text(rows, { x: "x", y: "value", text: (_, index) => index + 1, fill: "#fff", fontSize: 10, fontWeight: 700, pointerEvents: "none" }) : null,
    ],
  });
  // The content security policy admits only the page's own stylesheet.
  svg.querySelector("style").remove();
  const legend = rows.map((row, index) => {
    const dot = element("i");
    dot.style.background = colourOf(row);
    return element("span", {}, dot, numbered && `${index + 1}. `, row.label);
  });
  return [svg, element("p", { className: "legend" }, legend)];
}

function course(plot, width) {
  const svg = Plot.plot({
    width,
    height: 260,
    marginLeft: 48,
    marginBottom: 44,
    x: { label: "Tasks", labelAnchor: "center", labelArrow: false, tickSize: 0, ticks: width / TICK_WIDTH, tickFormat: (n) => (n % 1 ? "" : whole(n)) },
    y: { grid: true, label: null, tickSize: 0, ticks: 5, tickFormat: (value) => (value ? tickFormat({ ...plot, kind: "gaps" })(value) : "0") },
    marks: [
      Plot.areaY(plot.rows, { x: "tasks", y1: (row) => row.ci[0], y2: (row) => row.ci[1], fill: PALETTE[0], fillOpacity: 0.25 }),
      Plot.ruleY([0]),
      Plot.ruleY([-plot.margin, plot.margin], { stroke: "var(--muted)", strokeDasharray: "3 3" }),
      Plot.line(plot.rows, { x: "tasks", y: "delta", stroke: PALETTE[0] }),
      Plot.dot(plot.rows, { x: "tasks", y: "delta", fill: PALETTE[0], r: 2.5, title: "title" }),
    ],
  });
  svg.querySelector("style").remove();
  return svg;
}

function figure(plot, width) {
  return element("figure", {},
    element("figcaption", {}, plot.caption, run.stub && " (stub: not a finding)"),
    ({ frontier, course }[plot.kind] ?? intervals)(plot, width),
    plot.note ? element("p", { className: "note" }, plot.note) : null);
}

function drawSection(place, plots) {
  const choices = [...new Set(plots.map((plot) => plot.choice).filter(Boolean))];
  const chooser = element("select", {}, choices.map((name) => new Option(name)));
  const figures = element("div");
  const draw = () => {
    const shown = plots.filter((plot) => !plot.choice || plot.choice === chooser.value);
    const frontiers = shown.filter((plot) => plot.kind === "frontier");
    const width = Math.max(place.clientWidth - FIGURE_PADDING, 240);
    const beside = frontiers.length > 1 && width > 800;
    figures.replaceChildren(
      ...shown.filter((plot) => plot.kind !== "frontier").map((plot) => figure(plot, width)),
      element("div", { className: beside ? "beside" : "" }, frontiers.map((plot) => figure(plot, beside ? (width - FIGURE_PADDING - FIGURE_GAP) / 2 : width))),
    );
  };
  if (choices.length > 1) place.append(element("div", { className: "controls" }, element("label", {}, "Plot ", chooser)));
  place.append(figures);
  chooser.onchange = draw;
  draw();
  let drawnWidth = place.clientWidth;
  addEventListener("resize", () => drawnWidth !== place.clientWidth && (drawnWidth = place.clientWidth) && draw());
}

function drawPlots() {
  for (const place of document.querySelectorAll("[data-plots]")) drawSection(place, run.plots[place.dataset.plots] ?? []);
}
