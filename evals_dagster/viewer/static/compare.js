"use strict";
// Draws each task that got worse or better, with both answers side by side.

function drawPairs() {
  const place = byId("pairs");
  if (!place) return;
  const data = place.querySelector("script");
  const { names, pairs, views, media } = JSON.parse(data.textContent);
  const isVerdict = ([kind]) => ["passed", "failed", "note", "read", "expected"].includes(kind);

  const side = ({ value, blocks, view, href }, index) => element("div", { className: "side" },
    element("h4", {}, href ? element("a", { href }, names[index]) : names[index], " ", pill(value)),
    blocks.filter((each) => !isVerdict(each)).map(block),
    ownView(views[view], media),
    blocks.some(isVerdict) && element("details", {}, element("summary", {}, "How it was scored"), blocks.filter(isVerdict).map(block)));

  const pair = ({ title, variant, outcome, blocks, view, sides }) => element("article", { className: "pair" },
    element("h3", {}, title, variant && element("small", {}, variant), " ", pill(outcome === "worse" ? "lost" : "won", outcome)),
    element("div", { className: "asked" }, blocks.map(block)),
    ownView(views[view], media),
    element("div", { className: "both" }, sides.map(side)));

  place.replaceChildren(data, ...pairs.map(pair));
}

drawPairs();
addEventListener("redrawn", drawPairs);
