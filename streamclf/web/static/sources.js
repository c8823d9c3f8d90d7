// Who gave the labels, and taking a source's labels out.
import { query } from "./api.js";
import { confirm, perform } from "./dialogs.js";
import { $, actions, button, empty, fill, link, quoted, row, span, table } from "./dom.js";
import { erase } from "./example.js";
import { count, percent, plural } from "./format.js";
import { model } from "./model.js";

async function removeSource(source) {
  const words = ["The model forgets every label from ", quoted(source), ", as far back as its log reaches."];
  if (!(await confirm("Remove this source?", words, "Remove"))) return;
  perform({
    call: () => model.post("forget", { source }),
    doing: "Removing",
    done: (reply) => [
      `Removed ${plural(reply.count, "label")} from `,
      quoted(source),
      ".",
      reply.beyond > 0 &&
        ` ${plural(reply.beyond, "example")} of all sources lie beyond the log, and any of its own among them stay.`,
    ],
    undo: (reply) => model.post("rollback", { drop: reply.entry }),
  });
}

export function showSources() {
  const source = ([name, { examples, judged, contradicted }]) =>
    row(
      name,
      link(`#examples?${query({ source: name })}`, quoted(name)),
      count(examples),
      judged ? [percent(contradicted / judged), span("note", ` of ${count(judged)}`)] : "–",
      model.can("admin") &&
        actions(
          button("Remove", () => removeSource(name)),
          button("Erase", () => erase(() => ({ source: name }), ["every example from ", quoted(name)])),
        ),
    );
  const sources = Object.entries(model.status.sources).sort((a, b) => b[1].examples - a[1].examples);
  fill(
    $("sources"),
    sources.length
      ? table(["Source", "Examples", "Contradicts", ""], sources.map(source))
      : empty("No example names its source."),
  );
}
