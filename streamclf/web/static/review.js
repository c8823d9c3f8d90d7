// The review card: one request at a time, the keys that act on it, and what became of each decision.
import { Decisions } from "./decisions.js";
import { notify } from "./dialogs.js";
import { $, content, empty, excerpt, fill, note, quoted, span, tags } from "./dom.js";
import { count, percent, plural } from "./format.js";
import { freeKey, once } from "./input.js";
import { model } from "./model.js";
import { LabelPicker } from "./picker.js";

const LINE_PX = 24;

const decisions = new Decisions((decision) => (decision ? report(decision) : draw()));
const picker = new LabelPicker($("review-choices"), (label) => decisions.decide(label));
const commands = [
  { key: "ArrowLeft", button: $("review-back"), run: () => decisions.back() },
  { key: "ArrowRight", button: $("review-skip"), run: () => decisions.skip() },
  { key: "Delete", button: $("review-dismiss"), run: () => decisions.decide() },
  { key: "Undo", button: $("review-undo"), run: () => decisions.undo() },
];
let shown = null;
let latest = null; // The request of the last decision or Undo. Only its progress is told.

function draw() {
  const { lost, counts, busy } = decisions;
  const item = lost ? null : decisions.item; // One that is lost may have been erased, so it is not shown.
  if (!item) picker.withdraw();
  else if (item !== shown || $("review-text").inert) present(item);
  if (item || lost || !busy) shown = item; // The last one stays, dimmed, until the next has come.
  if (!shown) fill($("review-text"));
  $("review").hidden = !shown;
  $("review-text").inert = !item;
  $("review-back").disabled = !decisions.skipped.length;
  $("review-skip").disabled = !decisions.item;
  $("review-dismiss").disabled = !item || item.via === "audit"; // Leaving out hard ones would flatter the model.
  $("review-undo").disabled = !decisions.history.length;
  fill($("review-count"), counts?.waiting > 0 && count(counts.waiting));
  fill($("review-empty"), !shown && empty(whyEmpty(decisions)));
  fill(
    $("review-others"),
    shown && counts.with_others > 0 && `Other reviewers have ${plural(counts.with_others, "request")}. `,
    !model.serving && counts?.queued > 0 && `Queued for a worker: ${plural(counts.queued, "label")}.`,
  );
}

function whyEmpty({ lost, counts }) {
  if (lost) return "Someone else has taken this one, dealt with it or erased it. Skip to go on.";
  if (!counts || counts.waiting > counts.with_others) return "Fetching the next request…";
  return counts.with_others
    ? `Nothing to review: other reviewers have the remaining ${plural(counts.with_others, "request")}.`
    : "Nothing to review. Requests that the model doubts will wait here.";
}

function present(item) {
  const text = $("review-text");
  $("review").hidden = false;
  fill(text, content(item));
  text.scrollTop = 0;
  if (shown && text.getBoundingClientRect().top < 0) $("review-card").scrollIntoView();
  fill(
    $("review-why"),
    text.scrollHeight > text.clientHeight + 1 && note("This is a long one. Scroll the text to read all of it."),
    item.cut && note("Only its beginning was kept."),
    item.id !== item.request && note("Its id is ", quoted(item.id), "."),
    item.via === "audit" && note("This is an audit. It was drawn at random, and the model's answer is not shown."),
    item.via === "sample" && note("Picked at random, to keep the accuracy figure honest."),
  );
  picker.offer(item.scores, item.labels ?? []);
}

function told({ item, label, state, reason, previous }) {
  const what = [excerpt(item), label !== undefined && [" as ", tags(label)]];
  const failed = (start, end = "") => span("error", start, what, `. ${reason}${end}`);
  return {
    saving: () => ["Saving ", what, "…"],
    offline: () => failed("Not confirmed yet: ", " Trying again…"),
    dismissed: () => ["Dismissed ", what, "."],
    queued: () => ["Queued ", what, model.serving ? "." : ". It will be learnt when a worker runs."],
    learnt: () => [
      "Learnt ",
      what,
      ".",
      previous && [
        " It replaced the example with the id ",
        quoted(item.id),
        ": ",
        excerpt(previous),
        " as ",
        tags(previous.label),
        ".",
      ],
    ],
    refused: () => failed("Not saved: "),
    undoing: () => ["Undoing ", what, "…"],
    undone: () => [
      "Undone: ",
      what,
      ". It is back in the queue",
      previous ? ", and the example that it replaced is back in the model." : ".",
    ],
    kept: () => failed("Not undone: "),
  }[state]();
}

// News of an earlier decision gets a notice of its own, if it is news that must not be missed.
function report(decision) {
  const { item, state, reason, previous } = decision;
  if (state === "saving" || state === "undoing") latest = item;
  if (item === latest || state === "offline") fill($("review-outcome"), told(decision));
  else if (reason || (state === "learnt" && previous)) notify(told(decision), { stay: true });
  if (state === "learnt" || state === "undone") model.refresh();
  if (state === "learnt" && item === latest && !model.tags && model.can("predict")) tellNewAnswer(decision);
  draw();
}

async function tellNewAnswer(decision) {
  const { text, fields } = decision.item;
  const now = (text || fields) && (await model.ask({ text: text || undefined, fields }).catch(() => null));
  if (!now?.label || decision.item !== latest || decision.state !== "learnt") return;
  fill($("review-outcome"), told(decision), " The model now says ", tags(now.label), ` ${percent(now.confidence)}.`);
}

// A key must not act on a text that has been scrolled out of sight.
function inSight() {
  const { top, bottom } = $(shown ? "review-text" : "review-card").getBoundingClientRect();
  return Math.min(bottom, innerHeight) - Math.max(top, 0) >= LINE_PX && !document.querySelector("dialog[open]");
}

addEventListener("keydown", (event) => {
  const key = freeKey(event);
  if (!key || !inSight()) return;
  const command = commands.find((each) => each.key === key);
  if (!command) return picker.press(key, event);
  event.preventDefault();
  if (!command.button.disabled) command.run();
});
for (const { button, run } of commands)
  button.onclick = once((event) => {
    if (event.detail) button.blur(); // Enter should then save tags, and not press this again.
    return run();
  });

export const review = { refresh: () => void decisions.refresh(), leave: () => decisions.release() };
