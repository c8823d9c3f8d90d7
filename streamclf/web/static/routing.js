// How much can be automated at each precision, and the policy that decides which answers are given.
import { lineChart } from "./chart.js";
import { perform } from "./dialogs.js";
import { $, actions, button, el, fill, labelName, note, option, row, table, tag } from "./dom.js";
import { percent, plural } from "./format.js";
import { model } from "./model.js";
import { evidence } from "./overview.js";

const target = $("routing-target");
let isEdited = false;

const answers = () => (model.tags ? "tags" : "answers");
const exactly = (share) => `${Number((100 * share).toFixed(2))}%`;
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

function change(name, value, done) {
  const before = model.status.settings[name];
  isEdited = false;
  perform({ call: () => model.configure({ [name]: value }), done, undo: () => model.configure({ [name]: before }) });
}

function policy({ precision, min_confidence }) {
  const { routing } = model.status;
  const floor = min_confidence > 0 && ` No answer is given below a confidence of ${exactly(min_confidence)}.`;
  if (!precision) return ["No target is set.", floor];
  const aim = ["The target is ", el("b", {}, exactly(precision)), " precision. "];
  if (!routing) return [aim, "It applies once a worker has read it.", floor];
  if (!routing.promised)
    return [aim, `With ${plural(routing.samples, "sample")}, the model cannot promise it yet.`, floor];
  if (routing.threshold === null) return [aim, `No confidence reaches it, so no ${answers()} are given.`, floor];
  return [
    aim,
    `No ${answers()} are given below a confidence of ${percent(routing.threshold, 1)}, going by ${plural(routing.samples, "sample")}.`,
    floor,
  ];
}

function forecast(precision) {
  const found = (precision ? [precision] : [0.9, 0.95, 0.99]).map((wanted) =>
    points().find((each) => each.precision >= wanted - 1e-9),
  );
  const shares = found
    .filter(Boolean)
    .map((point) => `${percent(point.share)} at ${percent(point.precision)} precision`);
  return shares.length > 0 && `Of its recent ${answers()}, the model could have given ${shares.join(", ")}.`;
}

function showThresholds({ thresholds }) {
  const without = (label) => Object.fromEntries(Object.entries(thresholds).filter(([other]) => other !== label));
  const remove = (label) =>
    change("thresholds", without(label), [tag(label), " no longer has a threshold of its own."]);
  const line = ([label, least]) =>
    row(label, labelName(label), exactly(least), model.can("admin") && actions(button("Remove", () => remove(label))));
  const lines = Object.entries(thresholds).map(line);
  fill($("thresholds"), lines.length ? table(["Label", "Least confidence", ""], lines) : note("No label has one."));
  fill(
    $("threshold-form").label,
    model.labels.map((label) => option(label)),
  );
}

function refresh() {
  const settings = model.status.settings ?? { precision: 0, thresholds: {} };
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
  showThresholds(settings);
}

target.oninput = () => {
  isEdited = true;
  refresh();
};
$("routing-form").onsubmit = (event) => {
  event.preventDefault();
  change("precision", target.value / 100, `The target is now ${target.value}% precision.`);
};
$("routing-clear").onclick = () => change("precision", 0, "The target is removed.");
$("threshold-form").onsubmit = (event) => {
  event.preventDefault();
  const [label, least] = [event.target.label.value, event.target.least.value];
  change("thresholds", { ...model.status.settings.thresholds, [label]: least / 100 }, [
    tag(label),
    ` now needs a confidence of ${least}%.`,
  ]);
};

export const routing = { refresh };
