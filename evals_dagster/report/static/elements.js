"use strict";
// What the scripts of report.html and of the view share. Text enters a page only as text nodes, never as markup.

const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat()) if (child != null && child !== false) node.append(child);
  return node;
}

const orDash = (format) => (value) => (value == null ? "–" : format(value));
const whole = orDash(d3.format(",.0f"));
const tenths = orDash(d3.format(",.1f"));
const dollars = d3.format("$,.2~r");
const threeDigits = orDash(d3.format(",.3~r"));

const TONES = { pass: "good", won: "good", fail: "bad", lost: "bad", invalid: "warn", damaged: "warn", running: "busy", unreachable: "warn" };
const pill = (word, text = word) => element("span", { className: `pill ${TONES[word] ?? "open"}` }, text);

// Characters that take no room, or pass for a space. Joiners stay where emoji and scripts need them.
const UNSEEN = /((?![\t\n ]|\r\n|(?<=[^\0-\u024f])[\u200c\u200d\ufe0e\ufe0f\u3000\u{e0020}-\u{e007f}]|\ufe0f\u20e3|(?<=\p{Extended_Pictographic})\ufe0f)[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}])/u;

function revealed(text) {
  return text.split(UNSEEN).map((part, index) => {
    if (index % 2 === 0) return part;
    const code = `U+${part.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
    // A control character does nothing in a page, so it can stay for whoever copies the text. Others can reorder it.
    const isControl = /\p{Cc}/u.test(part);
    const mark = element("span", { className: "unseen", title: "An invisible character" }, isControl ? part : code);
    if (isControl) mark.dataset.code = code;
    return mark;
  });
}

// The variants' colours, in every plot.
const PALETTE = ["#3b6fd4", "#e08a1e", "#1f9e89", "#c8507e", "#8662d0", "#8f6a45", "#49a7d8", "#87982a", "#d5533f", "#7b8494"];
