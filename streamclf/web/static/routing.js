// How much can be automated at each precision, and the policy that decides which answers are given.
import { lineChart } from "./chart.js";
import { $, actions, button, el, fill, labelName, note, option, row, table, tag } from "./dom.js";
import { exactly, labelKey, percent, plural } from "./format.js";
import { once } from "./input.js";
import { model } from "./model.js";
import { evidence } from "./overview.js";
import { change } from "./policy.js";
import { showRecall } from "./recall.js";

const target = $("routing-target");
let isEdited = false;

const answers = () => (model.tags ? "tags" : "answers");
const points = () => [...model.status.automation].sort((a, b) => a.precision - b.precision);

function propose(precision) {
  [target.value, isEdited] = [Math.round(100 * precision), true];
  refresh();
}

const drawCurve = lineChart($("routing-curve"), {
  series: ["given"],
  x: {
    steps: [0.01, 0.02, 0.05, 0.1, 0.25],
    tick: percent,
    value: (precision) => `at ${percent(precision)} precision`,
  },
  y: { to: 1, step: 0.25, tick: percent, value: percent },
  caption: "The share of the answers that can be given, by how many of them must be right.",
  placeholder: "The curve appears once there are enough samples.",
  chosen: ([precision]) => model.can("admin") && propose(precision),
});

const setTarget = (precision, done) => change({ precision }, done, () => (isEdited = false));

// A threshold that was set under a label's old name acts on the label too, unless that has one of its own.
function thresholdsByLabel() {
  const found = new Map();
  for (const [name, least] of Object.entries(model.status.settings?.thresholds ?? {}).sort()) {
    const label = model.presentName(name) ?? name;
    const other = found.get(labelKey(label));
    const own = labelKey(name) === labelKey(label);
    found.set(labelKey(label), {
      ...(other?.own ? other : { label, least, own }),
      names: [...(other?.names ?? []), name],
    });
  }
  return found;
}

function setThreshold(label, least, done) {
  const names = [...(thresholdsByLabel().get(labelKey(label))?.names ?? [])].filter(
    (name) => labelKey(name) !== labelKey(label),
  );
  const cleared = Object.fromEntries(names.map((name) => [`thresholds.${name}`, null]));
  return change({ ...cleared, [`thresholds.${label}`]: least }, done);
}

function policy({ precision, min_confidence }) {
  const { routing, traffic } = model.status;
  const floor = min_confidence > 0 && ` No answer is given below a confidence of ${exactly(min_confidence)}.`;
  if (!precision) return ["No target is set.", floor];
  const aim = ["The target is ", el("b", {}, exactly(precision)), " precision. "];
  if (!routing) return [aim, "It applies once a worker has read it.", floor];
  if (traffic.changed)
    return [aim, "The requests have changed, so the model is more careful, and cannot promise it until audits come.", floor];
  if (!routing.promised && Object.keys(model.status.settings.recall ?? {}).length)
    return [aim, "The model does not promise it: it has too few samples, or a recall target comes first.", floor];
  if (!routing.promised)
    return [aim, `With ${plural(routing.samples, "sample")}, the model cannot promise it yet.`, floor];
  if (routing.threshold === null) return [aim, `No confidence reaches it, so no ${answers()} are given.`, floor];
  return [
    aim,
    `No ${answers()} are given below a confidence of ${percent(routing.threshold, 1)}, going by ${plural(routing.samples, "sample")}.`,
    floor,
  ];
}

// The curve ends at 99%, and a higher target withholds no less than that does.
function withheld(precision) {
  const point = points().find((each) => each.precision >= precision - 1e-9);
  const last = points().at(-1);
  return point ? `about ${percent(1 - point.share)}` : last && `at least ${percent(1 - last.share)}`;
}

function forecast(precision) {
  if (!points().length) return "There are no recent samples, so it is not known how much a target will withhold.";
  const shares = (precision ? [precision] : [0.9, 0.95, 0.99]).map(
    (wanted) => `${withheld(wanted)} for ${exactly(wanted)} precision`,
  );
  const caution = " It may withhold more while it has too few samples to promise the target.";
  const isPromised = precision === model.status.settings.precision && model.status.routing?.promised;
  return `Of its recent ${answers()}, the model would have withheld ${shares.join(", ")}.${isPromised ? "" : caution}`;
}

function showThresholds() {
  const remove = (label) => setThreshold(label, null, [tag(label), " no longer has a threshold of its own."]);
  const line = ({ label, least }) =>
    row(label, labelName(label), exactly(least), model.can("admin") && actions(button("Remove", () => remove(label))));
  const lines = [...thresholdsByLabel().values()].map(line);
  fill($("thresholds"), lines.length ? table(["Label", "Least confidence", ""], lines) : note("No label has one."));
  fill(
    $("threshold-form").label,
    model.labels.map((label) => option(label)),
  );
}

function refresh() {
  const settings = model.status.settings ?? { precision: 0 };
  if (!isEdited) target.value = settings.precision ? parseFloat(exactly(settings.precision)) : "";
  const proposed = target.value / 100;
  drawCurve(
    points().map((point) => [point.precision, point.share]),
    proposed ? [[proposed, proposed === settings.precision ? "target" : "not saved"]] : [],
  );
  fill($("routing-evidence"), evidence(model.status));
  fill($("routing-policy"), policy(settings));
  fill($("routing-forecast"), forecast(proposed));
  $("routing-clear").disabled = !settings.precision;
  fill(
    $("routing-notes"),
    model.status.notes.map((words) => el("p", { className: "banner warning" }, words)),
  );
  showThresholds();
  showRecall();
}

target.oninput = () => {
  isEdited = true;
  refresh();
};
$("routing-form").onsubmit = once(() =>
  setTarget(target.value / 100, `The target is now ${target.value}% precision. ${forecast(target.value / 100)}`),
);
$("routing-clear").onclick = once(() => setTarget(0, "The target is removed."));
$("threshold-form").onsubmit = once(({ target: { label, least } }) =>
  setThreshold(label.value, least.value / 100, [tag(label.value), ` now needs a confidence of ${least.value}%.`]),
);

export const routing = { refresh };
