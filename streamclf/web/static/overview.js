// The headline figures and the two charts.
import { lineChart } from "./chart.js";
import { $, clock, compact, count, el, fill, note, percent, plural } from "./dom.js";

const drawAccuracy = lineChart($("accuracy"), {
  series: ["right"],
  x: { from: 0, tick: compact, value: (n) => `after ${plural(n, "example")}` },
  y: { to: 1, step: 0.25, tick: percent, value: (share) => percent(share, 1) },
  caption: "Each example is predicted before it is learnt.",
  placeholder: "The curve appears after the first few examples.",
});

const drawThroughput = lineChart($("throughput"), {
  series: ["answered", "learnt"],
  x: { steps: [5, 15, 30, 60, 120, 300, 600, 1800, 3600, 21600, 86400], tick: clock, value: (t) => `at ${clock(t)}` },
  y: { tick: compact, value: count },
  placeholder: "Measuring…",
});

const figure = (name, value, detail) => el("div", {}, el("dt", {}, name), el("dd", {}, el("b", {}, value), note(detail)));
const total = (counts) => Object.values(counts).reduce((a, b) => a + b, 0);

export function showOverview(status, throughput) {
  const { samples, counters, workers } = status;
  const examples = total(status.labels); // `learned` also counts what was replaced or forgotten.
  fill(
    $("figures"),
    figure("Accuracy", percent(status.accuracy, 1), samples ? `last ${plural(samples, "sample")}` : "no samples yet"),
    figure("Examples learnt", count(examples), plural(Object.keys(status.labels).length, "label")),
    figure("Requests answered", count(counters.answered), plural(counters.abstained, "abstention")),
    figure("Backlog", count(total(status.backlog)), plural(workers.length, "worker")),
  );
  drawAccuracy(status.curve, status.drifts.filter((drift) => !drift.undone).map((drift) => [drift.at, "drift"]));
  drawThroughput(throughput.map((step) => [step.time, step.answered, step.trained]));
}
