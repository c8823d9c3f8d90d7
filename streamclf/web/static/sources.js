// Who gave the labels, and taking a source's labels out.
import { query } from "./api.js";
import { confirm, dropEntry, perform } from "./dialogs.js";
import { $, actions, button, empty, error, fill, link, quoted, row, span, table } from "./dom.js";
import { erase } from "./example.js";
import { count, percent, plural, total } from "./format.js";
import { model } from "./model.js";

const USUAL_RATE = 0.1; // The model judges only where it is 90% sure, so it may be wrong this often itself.

// Whether a source contradicts the model at least twice as often as the others, and by more than chance explains.
function isCareless({ judged, contradicted }, all) {
  const others = all.judged - judged;
  const rate = (all.contradicted - contradicted + 1) / (others + 1 / USUAL_RATE);
  const expected = rate * judged;
  return contradicted > 2 * expected && contradicted > expected + 3 * Math.sqrt(expected + 1);
}

async function removeSource(source) {
  const words = ["The model forgets every label from ", quoted(source), ", as far back as its log reaches."];
  if (!(await confirm("Remove this source?", words, "Remove"))) return;
  return perform({
    call: () => model.post("forget", { source }),
    doing: "Removing",
    done: (reply) => [
      `Removed ${plural(reply.count, "label")} from `,
      quoted(source),
      ".",
      reply.beyond > 0 &&
        ` ${plural(reply.beyond, "example")} of all sources lie beyond the log, and any of its own among them stay.`,
    ],
    undo: dropEntry,
  });
}

export function showSources() {
  const scores = Object.entries(model.status.sources).map(([name, score]) => ({ name, ...score }));
  const sum = (key) => total(scores.map((score) => score[key]));
  const all = { judged: sum("judged"), contradicted: sum("contradicted") };
  const source = ({ name, examples, judged, contradicted, careless }) =>
    row(
      name,
      [link(`#examples?${query({ source: name })}`, quoted(name)), careless && error("Contradicts unusually often")],
      count(examples),
      judged
        ? [span(careless ? "error" : "", percent(contradicted / judged)), span("note", ` of ${count(judged)}`)]
        : "–",
      model.can("admin") &&
        actions(
          button("Remove", () => removeSource(name)),
          button("Erase", () => erase(() => ({ source: name }), ["every example from ", quoted(name)])),
        ),
    );
  const sources = scores
    .map((score) => ({ ...score, careless: isCareless(score, all) }))
    .sort((a, b) => b.careless - a.careless || b.examples - a.examples);
  fill(
    $("sources"),
    sources.length
      ? table(["Source", "Examples", "Contradicts", ""], sources.map(source))
      : empty("No example names its source."),
  );
}
