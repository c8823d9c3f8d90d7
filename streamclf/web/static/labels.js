// How each label fares, and which are taken for which.
import { $, count, el, empty, fill, labelName, meter, percent, row, span, tag } from "./dom.js";

const MOST_CONFUSIONS = 50;

let labels = [];
let confusions = [];
let order = { by: "examples", sign: -1 };

const rate = (share) => span("rate", meter(share), percent(share));
const matches = (label) => label.toLowerCase().includes($("label-filter").value.trim().toLowerCase());

function compare(a, b) {
  const [x, y] = [a[order.by], b[order.by]];
  if (x == null || y == null) return (x == null) - (y == null);
  return order.sign * (order.by === "label" ? x.localeCompare(y, undefined, { numeric: true }) : x - y);
}

function draw() {
  const shown = labels.filter(({ label }) => matches(label)).sort(compare);
  fill($("labels"), shown.map((l) => row(labelName(l.label), count(l.examples), rate(l.precision), rate(l.recall))));
  fill($("no-labels"), !shown.length && empty(labels.length ? "No label matches." : "No labels yet."));
  for (const heading of document.querySelectorAll("th[data-by]")) {
    heading.ariaSort = heading.dataset.by !== order.by ? "none" : order.sign > 0 ? "ascending" : "descending";
  }

  const mistakes = confusions.filter((c) => matches(c.label) || matches(c.predicted)).slice(0, MOST_CONFUSIONS);
  const mistake = (c) =>
    el("li", {}, span("pair", tag(c.label), span("note", "→"), tag(c.predicted)), span("number", count(c.count)));
  fill($("confusions"), mistakes.length ? el("ul", {}, mistakes.map(mistake)) : empty("No mistakes on record."));
}

export function showLabels(status) {
  const scores = new Map(Object.entries(status.per_label));
  labels = Object.entries(status.labels).map(([label, examples]) => ({ label, examples, ...scores.get(label) }));
  confusions = status.confusions;
  $("label-filter").hidden = labels.length <= 10 && !$("label-filter").value;
  draw();
}

$("label-filter").oninput = draw;
for (const heading of document.querySelectorAll("th[data-by]")) {
  heading.onclick = () => {
    const { by } = heading.dataset;
    order = { by, sign: by === order.by ? -order.sign : by === "examples" ? -1 : 1 };
    draw();
  };
}
