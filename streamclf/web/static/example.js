// One remembered example in a list, and what can be done to it.
import { latestOnly, query } from "./api.js";
import { askLabel, confirm, perform } from "./dialogs.js";
import { actions, button, content, el, empty, error, excerpt, fill, quoted, span, summary, tags } from "./dom.js";
import { labelKey, plural } from "./format.js";
import { model } from "./model.js";

const SHORT = 240; // Characters. A longer example is folded.
const CHANGED = "That example has been changed or forgotten since.";

export const nameOf = (example) => example.id ?? example.handle;
const contentOf = ({ text, vector }) => ({
  [Array.isArray(text) ? "tokens" : text instanceof Object ? "fields" : "text"]: text,
  vector,
});
const hasLabel = (example, label) =>
  same(...[example.label, label].map((each) => [each].flat().map(labelKey).sort()));
const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

// The example as the model has it now, with its vector. The list may be old, so it is read again before a change.
async function unchanged(example, conditions = { id: nameOf(example) }) {
  const { examples, _fingerprint } = await model.read(`examples?${query(conditions)}`);
  const found = examples.find(
    (each) => each.id === example.id && same(each.text, example.text) && hasLabel(each, example.label),
  );
  if (!found) throw new Error(CHANGED);
  return { ...found, _fingerprint };
}

// Fields that have the worker act only on the very example that was read. A handle alone already ensures that.
const exactly = (found) => ({ id: nameOf(found), _expect: found._fingerprint });

// Takes back an example that this page taught, unless its label has been changed since.
export async function forgetIfLabelled(id, label) {
  const { examples, _fingerprint } = await model.read(`examples?${query({ id })}`);
  if (!examples.some((each) => hasLabel(each, label))) throw new Error(CHANGED);
  return model.post("forget", exactly({ id, _fingerprint }));
}

const teachAgain = (example) =>
  model.post("learn", {
    ...contentOf(example),
    ...model.labelling(example.label, example.source),
    id: example.id,
    via: "correction",
    machine: example.machine,
    _expect: example.id ? "none" : undefined, // Someone may have used its id again.
  });

export function relabel(example, label) {
  const { source } = model;
  return perform({
    call: async () => model.post("relabel", { id: nameOf(await unchanged(example)), ...model.labelling(label) }),
    done: ["Relabelled ", excerpt(example), " as ", tags(label), "."],
    async undo() {
      // An example without an id has got a new handle along with its label.
      const relabelled = exactly(await unchanged({ ...example, label }, { id: example.id, source, newest: true }));
      if (!example.machine || !model.can("learn"))
        return model.post("relabel", { ...relabelled, ...model.labelling(example.label, example.source) });
      await model.post("forget", relabelled); // A machine's label cannot take the place of a person's.
      return teachAgain(example);
    },
  });
}

async function chooseLabel(example) {
  const label = await askLabel(example, {}, [example.label].flat());
  if (label !== undefined) return relabel(example, label);
}

async function forget(example) {
  if (!model.can("learn") && !(await confirm("Forget this example?", "Your key cannot teach it again.", "Forget")))
    return;
  return perform({
    call: async () => model.post("forget", { id: nameOf((example = await unchanged(example))) }),
    done: ["Forgot ", excerpt(example), "."],
    undo: model.can("learn") && (() => teachAgain(example)),
    offer: model.can("admin") && button("Erase", () => erase(() => contentOf(example), excerpt(example)), "plain"),
  });
}

// `which` resolves to the id, the source or the content.
export async function erase(which, what) {
  const words = [
    "This removes ",
    what,
    " from the model and from all of Redis, and refuses the same text from now on. It cannot be undone.",
  ];
  if (!(await confirm("Erase for good?", words, "Erase"))) return false;
  return perform({
    call: async () => model.post("erase", await which()),
    doing: "Erasing",
    done: ({ count, aof }) => [
      count ? `Erased ${plural(count, "example")}.` : "Erased. The model no longer remembered it.",
      aof === "kept" && " Redis's append-only file still holds it, until that is rewritten.",
      " Backups are not changed.",
    ],
  });
}

export function listed(example, verdict, ...offers) {
  const { id, source, held, machine } = example;
  const short = summary(example, SHORT);
  const isLong = short.length > SHORT;
  const buttons = [
    offers,
    button("Relabel", () => chooseLabel(example)),
    button("Forget", () => forget(example)),
    model.can("admin") &&
      button("Erase", () => erase(async () => ({ id: nameOf(await unchanged(example)) }), excerpt(example))),
  ];
  return el(
    "li",
    { key: JSON.stringify([nameOf(example), example.label, short]) },
    isLong ? el("details", {}, el("summary", { dir: "auto" }, short), content(example)) : content(example),
    el(
      "div",
      { className: "about" },
      span(
        "",
        tags(example.label),
        verdict,
        span(
          "note",
          held && " held back",
          machine && " by a machine",
          source && [" from ", quoted(source)],
          id && [" · ", quoted(id)],
        ),
      ),
      actions(buttons),
    ),
  );
}

// Returns a function that fills a box with what only a worker can read.
export function loader(box, path, draw) {
  async function read(signal) {
    if (!model.serving) return empty("Waiting for a worker…");
    box.ariaBusy = true;
    return model.read(path(), signal).then(draw, (cause) =>
      error(
        cause.message,
        " ",
        button("Try again", () => load(), "plain"),
      ),
    );
  }
  const load = latestOnly(read, (nodes) => {
    box.ariaBusy = false;
    fill(box, nodes);
  });
  return load;
}
