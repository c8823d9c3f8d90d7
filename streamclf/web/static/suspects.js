// The remembered examples that the others contradict.
import { $, actions, button, el, empty, note, tags } from "./dom.js";
import { listed, loader, nameOf, relabel } from "./example.js";
import { count, percent, plural } from "./format.js";
import { model } from "./model.js";

const PAGE = 25;
const MOST_SUSPECTS = 1000;

let suspects = PAGE;

// The suspects whose labels were found right. Only this browser knows, since the model has nothing to learn from that.
const kept = {
  key: (suspect) => JSON.stringify([nameOf(suspect), suspect.label]),
  read: () => JSON.parse(localStorage[`kept:${model.name}`] ?? "[]"),
  write(keys) {
    localStorage[`kept:${model.name}`] = JSON.stringify(keys.slice(-MOST_SUSPECTS));
    showSuspects();
  },
};

function doubted(list) {
  if (!list.length) return empty("No remembered example is contradicted by the others.");
  const hidden = new Set(kept.read());
  const open = list.filter((each) => !hidden.has(kept.key(each)));
  const suspect = (each) =>
    listed(
      each,
      [" → ", tags(each.suggested), ` ${percent(each.confidence)}`],
      button("Accept", () => relabel(each, each.suggested), "plain"),
      button("Keep", () => kept.write([...hidden, kept.key(each)]), "plain"),
    );
  const more = () => {
    suspects += PAGE;
    showSuspects();
  };
  const isAll = list.length < suspectsAsked();
  const keptCount = list.length - open.length;
  return [
    el("ul", { className: "examples" }, open.map(suspect)),
    el(
      "div",
      { className: "about" },
      note(isAll ? `That is all ${plural(list.length, "suspect")}.` : `These are the likeliest ${count(list.length)}.`),
      actions(
        keptCount > 0 && button(`Show ${count(keptCount)} kept`, () => kept.write([])),
        !isAll && list.length < MOST_SUSPECTS && button("More", more),
      ),
    ),
  ];
}

const suspectsAsked = () => Math.min(MOST_SUSPECTS, suspects + kept.read().length);

export const showSuspects = loader($("suspects"), () => `suspects?limit=${suspectsAsked()}`, doubted);
