// The box to try a text: the answer, the words that decided it, and the nearest examples.
import { $, el, empty, fill, labelName, meter, note, percent, quoted, ranked, shortened, span, tag } from "./dom.js";

const PAUSE_MS = 250;
const FAINTEST = 0.2; // Of the strongest word's weight. Nearly every word has some.
const ABSTENTIONS = {
  untrained: "The model has yet to see two labels.",
  unknown: "The model knows none of these words.",
  unsure: "No label reaches the minimum confidence.",
};

// Spans count code points, and a pair's overlaps its words', so the weights are summed for each character.
function highlighted(text, { supporting, opposing }) {
  const characters = [...text];
  const weights = characters.map(() => 0);
  for (const { weight, spans } of [...supporting, ...opposing]) {
    for (const [start, stop] of spans) for (let at = start; at < stop; at++) weights[at] += weight;
  }
  const strongest = weights.reduce((most, weight) => Math.max(most, Math.abs(weight)), 0);
  const starts = [...weights.keys()].filter((at) => weights[at] !== weights[at - 1]);
  return starts.map((start, n) => {
    const [run, weight] = [characters.slice(start, starts[n + 1]).join(""), weights[start]];
    if (Math.abs(weight) <= FAINTEST * strongest) return run;
    const mark = el("mark", { className: weight > 0 ? "for" : "against", title: weight.toFixed(2) }, run);
    mark.style.setProperty("--strength", `${Math.round(10 + (35 * Math.abs(weight)) / strongest)}%`);
    return mark;
  });
}

function answered(text, { label, abstain, scores, explanation }) {
  const score = ([name, share]) =>
    el("li", { className: name === label ? "answer" : "" }, labelName(name), span("rate", meter(share), percent(share)));
  const neighbour = (n) =>
    el("li", {}, quoted(shortened(n.text, 160) || "(a vector)", "line"), tag(n.label), span("number", n.similarity.toFixed(2)));
  const { neighbours = [], unknown = [] } = explanation ?? {};
  const words = explanation && highlighted(text, explanation);
  return [
    abstain && el("p", { className: "abstention" }, el("b", {}, "No answer. "), ABSTENTIONS[abstain]),
    (!abstain || abstain === "unsure") && el("ul", { className: "scores" }, ranked(scores).map(score)),
    words?.some((run) => run instanceof Node) && [
      el("h3", {}, "Deciding words", span("note", el("mark", { className: "for" }, "for"), " ", el("mark", { className: "against" }, "against"))),
      el("p", { className: "words", dir: "auto" }, words),
    ],
    unknown.length > 0 && note("Never seen: ", quoted(shortened(unknown.join(", "), 200))),
    neighbours.length > 0 && [el("h3", {}, "Nearest examples"), el("ul", { className: "neighbours" }, neighbours.slice(0, 3).map(neighbour))],
  ].flat();
}

// Returns a function that asks again, for when the model has changed.
export function startTrial(api) {
  const [input, output] = [$("trial-text"), $("trial")];
  let timer;
  let latest = 0;

  async function ask() {
    const [text, turn] = [input.value, ++latest];
    const content = !text.trim()
      ? empty("The answer appears as you type, with the words that decided it.")
      : await api.ask(text, { explain: true }).then(
          (answer) => answered(text, answer),
          (error) => el("p", { className: "error" }, error.message),
        );
    if (turn === latest) fill(output, content);
  }

  input.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(ask, PAUSE_MS);
  };
  ask();
  return ask;
}
