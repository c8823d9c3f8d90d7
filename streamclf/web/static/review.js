// The review card: one request at a time, the keys that act on it, and what became of each decision.
import { Decisions } from "./decisions.js";
import { notify } from "./dialogs.js";
import { $, content, empty, excerpt, fill, note, once, quoted, span, tags } from "./dom.js";
import { count, percent, plural } from "./format.js";
import { model } from "./model.js";
import { LabelPicker, shortcutKey } from "./picker.js";

const LINE_PX = 24;

const decisions = new Decisions((decision) => (decision ? report(decision) : draw()));
const ready = () => decisions.item && !decisions.lost;
const picker = new LabelPicker($("review-choices"), (label) => ready() && decisions.decide(label));
const commands = {
  j: () => decisions.item && decisions.skip(),
  k: () => decisions.item && decisions.back(),
  x: () => ready() && decisions.decide(),
  u: () => decisions.undo(),
};
let shown = null;
let latest = null; // The request of the last decision or Undo. Only its progress is told.

function draw() {
  const { item, lost, counts, busy } = decisions;
  if (item && item !== shown) present(item);
  if (item || !busy) shown = item; // The last one stays, dimmed, until the next has come.
  $("review").hidden = !shown;
  $("review").inert = !item;
  $("review-choices").inert = lost;
  $("review-skip").disabled = !item;
  $("review-dismiss").disabled = !ready();
  $("review-undo").disabled = !decisions.history.length;
  fill($("review-count"), counts?.waiting > 0 && count(counts.waiting));
  fill($("review-lost"), lost && "Someone else has taken this one, or dealt with it. Skip to go on.");
  fill($("review-empty"), !shown && empty(whyEmpty(counts)));
  fill(
    $("review-others"),
    shown && counts.with_others > 0 && `Other reviewers have ${plural(counts.with_others, "request")}. `,
    !model.serving && counts?.queued > 0 && `Queued for a worker: ${plural(counts.queued, "label")}.`,
  );
}

function whyEmpty(counts) {
  if (counts?.with_others)
    return `Nothing to review: other reviewers have the remaining ${plural(counts.with_others, "request")}.`;
  return !counts || counts.waiting
    ? "Fetching the next request…"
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
  const key = shortcutKey(event);
  if (!key || !inSight()) return;
  if (Object.hasOwn(commands, key)) commands[key]();
  else if (!ready() || !picker.shortcut(key)) return;
  event.preventDefault();
});
// After a click, Enter should save tags and not press that button again.
$("review-card").addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
$("review-skip").onclick = commands.j;
$("review-dismiss").onclick = once(commands.x);
$("review-undo").onclick = commands.u;

export const review = { refresh: () => void decisions.refresh(), leave: () => decisions.release() };
