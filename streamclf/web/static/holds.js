// Labels that the model holds back: why, with a few of their examples, and teaching them all the same.
import { confirm, dropEntry, perform } from "./dialogs.js";
import { el, excerpt, link, note, tags } from "./dom.js";
import { plural } from "./format.js";
import { model } from "./model.js";

const MOST_HOLDS = 5;
const MOST_EXAMPLES = 3;

const newestHolds = () => model.status.holds.toReversed().slice(0, MOST_HOLDS);
let examplesOf = new Map(); // The newest few, by the hold's number.
let read = null; // The holds as they were when those were asked for.

export const holdLink = ({ number }) =>
  Object.assign(link(`#examples?hold=${number}`, "See their examples"), { className: "plain" });

// Calls `then` if there are new examples to show.
export async function readHeld(then) {
  const state = JSON.stringify(model.status.holds);
  if (!model.serving || !model.can("review") || read === state) return;
  read = state;
  const newest = async ({ number }) => {
    const path = `examples?hold=${number}&newest=true&limit=${MOST_EXAMPLES}`;
    return [number, (await model.read(path).catch(() => ({ examples: [] }))).examples];
  };
  const found = await Promise.all(newestHolds().map(newest));
  if (read !== state) return;
  examplesOf = new Map(found);
  then();
}

export function describeHolds({ linked = true } = {}) {
  const older = model.status.holds.length - MOST_HOLDS;
  const describe = (hold) =>
    el(
      "div",
      { className: "hold" },
      el("p", {}, `Hold ${hold.number}: ${plural(hold.examples, "label")}. ${hold.explanation}`),
      (examplesOf.get(hold.number) ?? []).map((each) =>
        el("p", { className: "alias" }, excerpt(each), " as ", tags(each.label)),
      ),
      linked && model.can("review") && holdLink(hold),
    );
  return [newestHolds().map(describe), older > 0 && note(`And ${plural(older, "older hold")}, listed under Examples.`)];
}

// The call teaches all that is held, which must be no more than what the person has agreed to.
async function teachOnly(shown) {
  const { holds } = await model.call("status");
  if (!holds.length) throw new Error("No label is held back any more.");
  if (holds.some((hold) => !shown.some(({ number }) => number === hold.number)))
    throw new Error("Other labels have been held back meanwhile. Look at those first.");
  return model.post("teach_held", {});
}

export async function teachHeld() {
  const shown = model.status.holds;
  const words = [describeHolds({ linked: false }), "Teach them only if you know that all of them are right."];
  if (await confirm("Teach these labels?", words, "Teach them"))
    return perform({
      call: () => teachOnly(shown),
      done: (reply) => `Taught ${plural(reply.count, "label")} that had been held back.`,
      undo: dropEntry,
    });
}

for (const event of ["erasure", "modelchange"]) addEventListener(event, () => ([examplesOf, read] = [new Map(), null]));
