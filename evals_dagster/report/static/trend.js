// Each variant's figures from run to run.

function drawTrend(place) {
  const data = place.querySelector("script");
  const points = JSON.parse(data.textContent);
  const runs = [...new Set(points.map((point) => point.run))];
  const labels = [...new Set(points.map((point) => point.label))];
  const colour = d3.scaleOrdinal(labels, PALETTE);
  // The score of a task's only check repeats its pass rate.
  const metrics = [...new Set(points.flatMap((point) => Object.keys(point.metrics)))]
    .filter((name) => points.some((point) => point.metrics[name] && point.metrics[name].value !== point.pass_rate));
  const SPENT = Object.assign(Object.create(null), {
    tokens: ["Mean tokens for a cell", ",.0f"],
    cost: ["Mean cost of a cell", "$,.2~r"],
    seconds: ["Mean seconds for a cell", ",.2~r"],
  });
  // Few runs have labels, so only the scorer's rates can be followed from one to the next.
  const rate = points.some((point) => point.corrected != null) ? "The scorer's pass rate, not corrected by labels" : "Pass rate";
  const FIGURES = [
    { caption: `${rate}, with its 95% interval`, value: (p) => p.pass_rate, ci: (p) => p.ci, format: ".0%", domain: [0, 1] },
    ...d3.sort(metrics, (name) => name in SPENT).map((name) => ({
      caption: SPENT[name]?.[0] ?? name,
      format: SPENT[name]?.[1] ?? ".3~r",
      value: (p) => p.metrics[name]?.value,
      ci: (p) => p.metrics[name]?.ci,
    })),
  ];

  const isPartial = (point) => point.invalid + point.missing > 0;

  function restsOn(point) {
    if (!isPartial(point)) return "";
    const size = point.n ? ` on ${point.n} ${point.unit}${point.n === 1 ? "" : "s"}` : "";
    return `${size}; ${point.invalid} invalid and ${point.missing} missing cells`;
  }

  function legend() {
    return element("p", { className: "legend" }, ...labels.map((label) => {
      const dot = element("i");
      dot.style.background = colour(label);
      return element("span", {}, dot, label);
    }));
  }

  function figure({ caption, value, ci, format, domain }, width) {
    const known = points.filter((point) => value(point) != null);
    // Variants stand side by side within a run, so that their intervals do not hide each other.
    const step = Math.min(0.4 / labels.length, (9 * runs.length) / width);
    const x = (point) => runs.indexOf(point.run) + step * (labels.indexOf(point.label) - (labels.length - 1) / 2);
    const stroke = (point) => colour(point.label);
    const title = (point) => `${point.label}\n${point.run}, ${point.at.slice(0, 10)}\n${d3.format(format)(value(point))}${restsOn(point)}`;
    const every = Math.ceil((runs.length * (7 * d3.max(runs, (run) => Math.min(run.length, 24)) + 24)) / width);
    const svg = Plot.plot({
      width,
      height: domain ? 300 : 200,
      marginLeft: 64,
      x: { domain: [-0.5, runs.length - 0.5], label: null, tickSize: 0, ticks: d3.range(0, runs.length, every), tickFormat: (index) => runs[index].slice(-24) },
      y: { domain, zero: true, nice: true, grid: true, label: null, tickSize: 0, ticks: 5, tickFormat: d3.format(format) },
      color: { type: "identity" },
      marks: [
        Plot.ruleX(new Set(points.filter((p) => p.changed.length).map((p) => runs.indexOf(p.run) - 0.5)), { stroke: "var(--muted)", strokeDasharray: "3 3" }),
        Plot.ruleX(known.filter(ci), { x, y1: (p) => ci(p)[0], y2: (p) => ci(p)[1], stroke, strokeWidth: 6, strokeOpacity: 0.3 }),
        Plot.ruleX(domain ? known.filter((p) => p.range_with_invalid) : [], { x, y1: (p) => p.range_with_invalid[0], y2: (p) => p.range_with_invalid[1], stroke, strokeWidth: 1 }),
        Plot.line(known.filter((p) => !isPartial(p)), { x, y: value, z: "label", stroke, strokeWidth: 1.5 }),
        Plot.dot(known, { x, y: value, stroke, fill: (p) => (isPartial(p) ? "none" : stroke(p)), r: 4.5, title }),
      ],
    });
    // The content security policy admits only the page's own stylesheet.
    svg.querySelector("style").remove();
    return element("figure", {}, element("figcaption", {}, caption), svg, legend());
  }

  const shown = FIGURES.filter(({ value }) => points.some((point) => value(point) != null));
  // The first has the whole width, and the others share it.
  const columns = Math.max(Math.min(Math.floor(place.clientWidth / 360), shown.length - 1), 1);
  const within = (parts) => Math.max((place.clientWidth + 16) / parts - 50, 240);
  const others = element("div", { className: "small-plots" }, shown.slice(1).map((each) => figure(each, within(columns))));
  others.style.setProperty("--columns", columns);
  place.replaceChildren(data, ...shown.slice(0, 1).map((each) => figure(each, within(1))), others);
}

for (const name of ["DOMContentLoaded", "resize", "redrawn"]) addEventListener(name, () => drawTrend(byId("trend")));
