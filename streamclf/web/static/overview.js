// The first page: the headline figures, review, trying a text, the charts and the service.
import { latestOnly } from "./api.js";
import { lineChart } from "./chart.js";
import { $, el, fill, note, quoted, tag } from "./dom.js";
import { clock, compact, count, percent, plural, range, shortened, total } from "./format.js";
import { model } from "./model.js";
import { review } from "./review.js";
import { showService } from "./service.js";
import { refreshTrial } from "./trial.js";

const FEW_SAMPLES = 100;

const drawAccuracy = lineChart($("accuracy"), {
  series: ["score"],
  x: { from: 0, tick: compact, value: (n) => `after ${plural(n, "message")}` },
  y: { to: 1, step: 0.25, tick: percent, value: (share) => percent(share, 1) },
  caption: "Each sample is predicted before it is learnt.",
  placeholder: "The curve appears after the first few examples.",
});

const drawThroughput = lineChart($("throughput"), {
  series: ["answered", "learnt"],
  x: {
    steps: [5, 15, 30, 60, 120, 300, 600, 1800, 3600, 21600, 86400],
    gap: 10,
    tick: clock,
    value: (t) => `at ${clock(t)}`,
  },
  y: { tick: compact, value: count },
  placeholder: "Measuring…",
});

const showThroughput = latestOnly(
  () => model.call("throughput").catch(() => []),
  (steps) => drawThroughput(steps.map((step) => [step.time, step.answered, step.trained])),
);

const figure = (name, value, detail, className = "") =>
  el("div", { className }, el("dt", {}, name), el("dd", {}, el("b", {}, value), note(detail)));

// What the accuracy, and every figure that comes with it, rests on.
export function evidence({ samples, stale, age, basis, traffic }) {
  if (!samples && traffic.changed) return "unknown: the requests have changed, and need audits";
  if (!samples && basis.echoing) return "unknown: the labels only repeat the model's answers";
  if (!samples && !age && basis.requests_since) return "unknown: nobody has checked an answer lately";
  if (!samples) return age ? `no recent samples: the last ${plural(age, "label")} were no fair test` : "no samples yet";
  const labels = basis.kind === "audits" ? plural(basis.audits, "audit") : plural(samples, "sample");
  const what = basis.kind === "machine" ? `agreement with a machine, on ${labels}` : labels;
  if (stale && basis.requests_since > age) return `out of date: ${what}, then ${count(basis.requests_since)} requests`;
  if (stale) return `out of date: ${what}, then ${count(age)} labels that were no fair sample`;
  return basis.kind === "machine" ? what : samples < FEW_SAMPLES ? `only ${what}` : `last ${what}`;
}

function showTraffic({ changed, explanation, words, examples }) {
  $("traffic-card").hidden = !changed;
  fill(
    $("traffic"),
    el("p", {}, explanation),
    words.length > 0 && el("p", {}, "New words:", ...words.map((word) => [" ", tag(word)])),
    el(
      "ul",
      {},
      examples.map((text) => el("li", {}, quoted(shortened(text, 300)))),
    ),
  );
}

function refresh() {
  const { status } = model;
  const { counters, workers, labels, held } = status;
  const examples = total(labels); // `learned` also counts what was replaced or forgotten.
  const known = [plural(Object.keys(labels).length, "label"), held > 0 && `${count(held)} held back`]
    .filter(Boolean)
    .join(", ");
  fill($("accuracy-title"), model.score);
  fill(
    $("figures"),
    figure(
      model.score,
      percent(status.accuracy, 1),
      [status.accuracy_interval && `${range(status.accuracy_interval)}, `, evidence(status)],
      status.stale ? "stale" : "",
    ),
    figure(model.tags ? "Tags learnt" : "Examples learnt", count(examples), known),
    figure("Requests answered", count(counters.answered), plural(counters.abstained, "abstention")),
    figure("Backlog", count(total(status.queued)), `messages, for ${plural(workers.length, "worker")}`),
  );
  fill($("basis"), status.learned > 0 && status.basis.explanation);
  showTraffic(status.traffic);
  drawAccuracy(
    status.curve,
    status.drifts.filter((drift) => !drift.undone).map((drift) => [drift.at, "drift"]),
  );
  showThroughput();
  showService();
  if (model.can("review")) review.refresh();
  if (model.can("predict")) refreshTrial();
}

export const overview = { refresh, leave: () => model.can("review") && review.leave() };
