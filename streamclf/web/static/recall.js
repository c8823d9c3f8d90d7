// Recall targets, and one label's precision against its recall.
import { latestOnly } from "./api.js";
import { lineChart } from "./chart.js";
import { $, actions, button, fill, labelName, note, option, row, table, tag } from "./dom.js";
import { estimate, exactly, labelKey, percent } from "./format.js";
import { once } from "./input.js";
import { model } from "./model.js";
import { change } from "./policy.js";

const RELOAD_SECONDS = 60; // A curve is much work for a worker.

const form = $("recall-form");
const NO_CURVE = { label: null, rows: [] };
let curve = NO_CURVE;

const targets = () => Object.entries(model.status.settings?.recall ?? {});
const targetOf = (label) => targets().find(([name]) => labelKey(model.presentName(name) ?? name) === labelKey(label));

const drawCurve = lineChart($("recall-curve"), {
  series: ["precision"],
  x: { from: 0, steps: [0.1, 0.25], tick: percent, value: (recall) => `at ${percent(recall)} recall` },
  y: { to: 1, step: 0.25, tick: percent, value: percent },
  caption: "How many of the answers with this label are right, by how many of its texts are found.",
  placeholder: "The curve appears once this label has been checked often enough, while a worker runs.",
  chosen: ([recall]) => (form.recall.value = Math.min(99, Math.max(1, Math.round(100 * recall)))),
});

function draw() {
  const target = targetOf($("recall-label").value);
  drawCurve(curve.rows, target ? [[target[1], "target"]] : []);
}

const loadCurve = latestOnly(
  (signal, label) => model.read(`recall_curve?${new URLSearchParams({ label })}`, signal).catch(() => []),
  (points) => {
    curve.rows = points.map((point) => [point.recall, point.precision]).sort((a, b) => a[0] - b[0]);
    draw();
  },
);

function line([name, target]) {
  const label = model.presentName(name) ?? name;
  const score = Object.entries(model.status.per_label).find(([other]) => labelKey(other) === labelKey(label))?.[1];
  const remove = () => change({ [`recall.${name}`]: null }, [tag(label), " no longer has a recall target."]);
  const measured = score?.recall == null ? "unknown" : estimate(score.recall, score.recall_interval);
  return row(name, labelName(label), exactly(target), measured, model.can("admin") && actions(button("Remove", remove)));
}

export function showRecall() {
  const lines = targets().map(line);
  fill($("recall-targets"), lines.length ? table(["Label", "Target", "Recall", ""], lines) : note("No label has a target."));
  fill(
    $("recall-label"),
    model.labels.map((label) => option(label)),
  );
  const [label, { time, learned }] = [$("recall-label").value, model.status];
  const isOld = label !== curve.label || (learned !== curve.learned && time - curve.time > RELOAD_SECONDS);
  if (label && isOld && model.serving && model.can("review")) {
    curve = { ...curve, label, time, learned };
    loadCurve(label);
  }
  draw();
}

$("recall-label").onchange = () => {
  curve = NO_CURVE;
  showRecall();
};
form.onsubmit = once(() => {
  const [label, wanted] = [$("recall-label").value, form.recall.value];
  const name = targetOf(label)?.[0] ?? label;
  return change({ [`recall.${name}`]: wanted / 100 }, ["The model will aim to find ", `${wanted}% of `, tag(label), "."]);
});
