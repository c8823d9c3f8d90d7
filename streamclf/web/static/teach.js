// Teaching examples that are typed one by one.
import { composer } from "./compose.js";
import { askLabel, perform } from "./dialogs.js";
import { $, excerpt, tags } from "./dom.js";
import { forgetIfLabelled } from "./example.js";
import { randomName } from "./format.js";
import { composing } from "./input.js";
import { model } from "./model.js";

export function teachExample(item, label, via) {
  const id = `typed-${randomName()}`;
  return perform({
    call: () => model.post("learn", { ...item, ...model.labelling(label), id, via }),
    done: ["Learnt ", excerpt(item), " as ", tags(label), "."],
    undo: () => forgetIfLabelled(id, label),
  });
}

const typed = composer($("typed-text"), () => ($("typed-label").disabled = !typed.read()));

async function labelTyped() {
  const item = typed.read();
  const label = item ? await askLabel(item) : undefined;
  if (label === undefined) return;
  $("typed-text").readOnly = $("typed-label").disabled = true;
  if (await teachExample(item, label, "sample")) typed.clear();
  [$("typed-text").readOnly, $("typed-label").disabled] = [false, !typed.read()];
  $("typed-text").focus();
}

$("typed-label").onclick = labelTyped;
$("typed-text").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || composing(event)) return;
  event.preventDefault();
  $("typed-label").click();
};
