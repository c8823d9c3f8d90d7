// An answer, the words that decided it, and the nearest examples.
import { el, labelName, note, parts, quoted, rate, span, summary, tags } from "./dom.js";
import { percent, ranked, shortened } from "./format.js";

const FAINTEST = 0.2; // Of the strongest word's weight. Nearly every word has some.
const ABSTENTIONS = {
  untrained: "The model has yet to see two labels.",
  unknown: "The model knows none of these words.",
  unsure: "The model is not sure enough for its routing policy.",
  out_of_scope: "The text seems to fit none of the labels.",
};

// Spans count code points, and a pair's overlaps its words', so the weights are summed for each character.
// Evidence without spans, as for a number, is about the whole value.
function weighed(text, evidence) {
  const weights = Array.from(text, () => 0);
  for (const { weight, spans } of evidence) {
    for (const [start, stop] of spans.length ? spans : [[0, weights.length]]) {
      for (let at = start; at < Math.min(stop, weights.length); at++) weights[at] += weight;
    }
  }
  return weights;
}

function highlighted(text, weights, strongest) {
  const characters = [...text];
  const starts = [...weights.keys()].filter((at) => weights[at] !== weights[at - 1]);
  return starts.map((start, n) => {
    const [run, weight] = [characters.slice(start, starts[n + 1]).join(""), weights[start]];
    if (Math.abs(weight) <= FAINTEST * strongest) return run;
    const mark = el("mark", { className: weight > 0 ? "for" : "against", title: weight.toFixed(2) }, run);
    mark.style.setProperty("--strength", `${Math.round(10 + (35 * Math.abs(weight)) / strongest)}%`);
    return mark;
  });
}

function decidingWords(item, { supporting, opposing }) {
  const [text, fields] = parts(item);
  const values = [...fields, ["text", text]].map(([name, value]) => [name, String(value)]).filter(([, value]) => value);
  const weights = values.map(([name, value]) =>
    weighed(
      value,
      [...supporting, ...opposing].filter((each) => (each.field ?? "text") === name),
    ),
  );
  const strongest = weights.flat().reduce((most, weight) => Math.max(most, Math.abs(weight)), 0);
  const line = ([name, value], n) =>
    el(
      "div",
      { className: name === "text" ? "" : "field" },
      name !== "text" && quoted(name, "note"),
      el("div", { dir: "auto" }, highlighted(value, weights[n], strongest)),
    );
  const key = span(
    "note",
    el("mark", { className: "for" }, "for"),
    " ",
    el("mark", { className: "against" }, "against"),
  );
  return strongest > 0 && [el("h3", {}, "Deciding words", key), el("div", { className: "words" }, values.map(line))];
}

export function explained(item, { label, labels, abstain, scores, familiarity, explanation }) {
  const given = labels ?? [label];
  const score = ([name, share]) =>
    el("li", { className: given.includes(name) ? "answer" : "" }, labelName(name), rate(share));
  const neighbour = (n) =>
    el("li", {}, quoted(summary(n, 160), "line"), tags(n.label), span("number", n.similarity.toFixed(2)));
  const { neighbours = [], unknown = [], scorers = {} } = explanation ?? {};
  const pushes = Object.entries(scorers).map(([name, push]) => `${name} ${push < 0 ? "" : "+"}${push.toFixed(2)}`);
  return [
    abstain && el("p", { className: "abstention" }, el("b", {}, "No answer. "), ABSTENTIONS[abstain]),
    !abstain && !given.length && el("p", { className: "abstention" }, el("b", {}, "No tag applies.")),
    !["untrained", "unknown"].includes(abstain) && el("ul", { className: "scores" }, ranked(scores).map(score)),
    explanation && decidingWords(item, explanation),
    pushes.length > 0 && note(`What decided against the runner-up, in log-odds: ${pushes.join(", ")}.`),
    unknown.length > 0 && note("Never seen: ", quoted(shortened(unknown.join(", "), 200))),
    familiarity != null &&
      abstain !== "untrained" &&
      note(`More familiar than ${percent(familiarity)} of recent samples.`),
    neighbours.length > 0 && [
      el("h3", {}, "Nearest examples"),
      el("ul", { className: "neighbours" }, neighbours.slice(0, 3).map(neighbour)),
    ],
  ];
}
