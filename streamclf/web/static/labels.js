// How each label fares, which are taken for which, and renaming, merging and retiring them.
import { query } from "./api.js";
import { describeLabel } from "./describe.js";
import { askText, confirm, perform } from "./dialogs.js";
import { $, actions, button, el, empty, fill, labelName, link, note, rate, row, span, spelt, tag } from "./dom.js";
import { NONE, count, folded, matches, plural } from "./format.js";
import { model } from "./model.js";
import { evidence } from "./overview.js";

let order = { by: "examples", sign: -1 };

const wanted = (label) => matches(spelt(label), $("label-filter").value);
const toExamples = (parameters, ...words) =>
  model.can("review") ? link(`#examples?${query(parameters)}`, words) : span("", words);

const oldNames = (label, { aliases }) => Object.keys(aliases).filter((old) => aliases[old] === label);

// The worker refuses to merge unless that is asked for, since this page's list of labels may be old.
function giveNewName(label, to) {
  const names = [label, ...oldNames(label, model.status)];
  return perform({
    call: () => model.post("rename", { label, to, merge: false }),
    done: ["Renamed ", tag(label), " to ", tag(to), "."],
    undo: () => model.post("rename", { label: to, to: label, merge: false, _old_names: names }),
  });
}

async function rename(label) {
  const others = [...new Set([...model.labels, ...Object.keys(model.status.labels)])].filter(
    (other) => other !== label && other !== NONE,
  );
  const words = [
    "Give ",
    tag(label),
    " a new name, or the name of another label to merge it into that. The old name keeps leading to the new.",
  ];
  const typed = await askText("Rename or merge", words, { value: label, verb: "Rename", suggestions: others });
  if (!typed || typed === label) return;
  const to = others.find((other) => other === typed) ?? others.find((other) => folded(other) === folded(typed));
  if (!to) return giveNewName(label, typed);
  const warning = [
    "Everything that ",
    tag(label),
    " has learnt goes to ",
    tag(to),
    ". They cannot be told apart again.",
  ];
  if (await confirm("Merge these labels?", warning, "Merge"))
    return perform({
      call: () => model.post("rename", { label, to }),
      done: ["Merged ", tag(label), " into ", tag(to), "."],
    });
}

async function retire(label) {
  const words = [
    "The model forgets ",
    tag(label),
    ` and its ${plural(model.status.labels[label], "example")}, and never answers with it again. This cannot be undone.`,
  ];
  if (await confirm("Retire this label?", words, "Retire"))
    return perform({ call: () => model.post("retire", { label }), done: ["Retired ", tag(label), "."] });
}

function compare(a, b) {
  const [x, y] = [a[order.by], b[order.by]];
  if (x == null || y == null) return (x == null) - (y == null);
  return order.sign * (order.by === "label" ? x.localeCompare(y, undefined, { numeric: true }) : x - y);
}

function showLabels(labels) {
  const line = ({ label, examples, support, precision, recall }) =>
    row(
      label,
      toExamples({ label }, labelName(label)),
      count(examples),
      count(support ?? 0),
      rate(precision),
      rate(recall),
      model.can("admin") &&
        actions(
          button("Describe", () => describeLabel(label)),
          label !== NONE && button("Rename", () => rename(label)),
          button("Retire", () => retire(label)),
        ),
    );
  const aliases = Object.entries(model.status.aliases).filter(([old]) => wanted(old));
  fill($("label-rows"), labels.sort(compare).map(line));
  fill(
    $("labels-foot"),
    labels.length
      ? note(`${plural(labels.length, "label")}. Precision and recall: ${evidence(model.status)}.`)
      : empty($("label-filter").value ? "No label matches." : "No labels yet."),
    aliases.length > 0 && [
      el("h3", {}, "Old names"),
      aliases.map(([old, now]) =>
        el("p", { className: "alias" }, tag(old), now === null ? " is retired" : [" → ", tag(now)]),
      ),
    ],
  );
  for (const heading of document.querySelectorAll("th[data-by]")) {
    heading.ariaSort = heading.dataset.by !== order.by ? "none" : order.sign > 0 ? "ascending" : "descending";
  }
}

// The status lists only the commonest pairs. Each label's recall tells how many mistakes there are in all.
function showConfusions(labels) {
  const pairs = model.status.confusions.filter((pair) => wanted(pair.label) || wanted(pair.predicted));
  const mistakes = labels.reduce((sum, { support = 0, recall }) => sum + Math.round(support * (1 - (recall ?? 1))), 0);
  const unlisted = pairs.filter((pair) => wanted(pair.label)).reduce((left, pair) => left - pair.count, mistakes);
  const line = ({ label, predicted, count: times }) =>
    el(
      "li",
      { key: JSON.stringify([label, predicted]) },
      toExamples(
        { label, predicted, recent: true },
        span("pair", tag(label), span("note", "→"), tag(predicted)),
        span("number", count(times)),
      ),
    );
  fill(
    $("confusions"),
    pairs.length > 0 && el("ul", {}, pairs.map(line)),
    unlisted > 0
      ? note(`Not listed: ${plural(unlisted, "mistake")}, in rarer pairs or with no answer.`)
      : !pairs.length && empty(model.status.samples ? "No mistakes among the recent samples." : "No samples yet."),
  );
}

function refresh() {
  const scores = new Map(Object.entries(model.status.per_label));
  const labels = Object.entries(model.status.labels)
    .map(([label, examples]) => ({ label, examples, ...scores.get(label) }))
    .filter(({ label }) => wanted(label));
  showLabels(labels);
  showConfusions(labels);
}

$("label-filter").oninput = refresh;
for (const heading of document.querySelectorAll("th[data-by]")) {
  heading.onclick = () => {
    const { by } = heading.dataset;
    order = { by, sign: by === order.by ? -order.sign : ["examples", "support"].includes(by) ? -1 : 1 };
    refresh();
  };
}

export const labels = { refresh };
