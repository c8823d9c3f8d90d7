// Asking before an action, and telling what came of it.
import { $, button, content, el, fill, span } from "./dom.js";
import { freeKey } from "./input.js";
import { model } from "./model.js";
import { LabelPicker } from "./picker.js";

const MOST_NOTICES = 3;
const NOTICE_MS = 10_000;
export const DECLINED = Symbol("declined");

// A notice goes when later ones push it out, or soon if it offers nothing. One that must `stay` waits to be closed.
// `undo` takes back what it tells of, and `offer` is any other button.
export function notify(words, { undo, offer, stay = false } = {}) {
  const close = Object.assign(
    button("×", () => notice.remove(), "close"),
    { ariaLabel: "Close" },
  );
  const undoing = async () => {
    const done = () => ["Undone: ", ...said.childNodes];
    if (await perform({ call: undo, doing: "Undoing", done, failed: "Not undone" })) notice.remove();
  };
  const said = el("p", {}, words);
  const notice = el(
    "div",
    { className: stay ? "notice stay" : "notice" },
    said,
    offer,
    undo && button("Undo", undoing, "plain"),
    close,
  );
  $("notices").append(notice);
  for (const old of [...$("notices").querySelectorAll(".notice:not(.stay)")].slice(0, -MOST_NOTICES)) old.remove();
  if (!undo && !offer && !stay) setTimeout(() => notice.remove(), NOTICE_MS);
  return notice;
}

// Make a change, and say what came of it: done, queued for a worker, refused, or not known.
// `done` and `undo` may be functions of the reply. A call that gives DECLINED did nothing, and nothing is said.
// Undo goes ahead only if `intact` finds what the change touched as it left it, so that no later change is lost.
// Resolves to whether the change was made or queued.
export async function perform({ call, doing = "Saving", done, failed = "Not done", undo, intact = () => true, offer }) {
  const waiting = notify(`${doing}…`, { stay: true });
  const undoing = (reply) => async () => {
    if (!(await intact())) throw new Error("It has been changed again since, and that stays.");
    return undo(reply);
  };
  try {
    const reply = await call();
    if (reply === DECLINED) return false;
    notify(typeof done === "function" ? done(reply) : done, { undo: undo && undoing(reply), offer });
    return true;
  } catch (error) {
    // An undo that needs no reply can be queued behind the change.
    if (error.queued)
      notify("Queued. No worker has answered yet, and the change is made when one does.", {
        undo: undo?.length === 0 && undoing(),
      });
    else notify(span("error", error.unanswered ? "Not confirmed" : failed, ". ", error.message), { stay: true });
    return Boolean(error.queued);
  } finally {
    waiting.remove();
    dispatchEvent(new Event("modelchange"));
    model.refresh();
  }
}

// Takes back exactly the operation that gave this reply, and keeps all that came after it.
export const dropEntry = ({ entry }) => model.post("rollback", { drop: entry });

// The page cannot know which text was erased, so it lets go of all that it quotes.
addEventListener("erasure", () => {
  for (const dialog of document.querySelectorAll("dialog:has(blockquote, .excerpt)")) dialog.close();
  for (const quotation of document.querySelectorAll(".excerpt")) fill(quotation, "…");
});

// Resolves to what `finish` is called with, or to undefined if the dialog is closed.
function open(title, build) {
  return new Promise((resolve) => {
    const dialog = el("dialog", { ariaLabel: title, onclose: () => finish() });
    const finish = (value) => {
      resolve(value);
      dialog.close();
      dialog.remove();
    };
    dialog.append(
      el(
        "div",
        { className: "title" },
        el("h2", {}, title),
        button("Cancel", () => finish(), "plain"),
      ),
    );
    document.body.append(dialog);
    build(dialog, finish);
    dialog.showModal();
  });
}

// For what cannot be undone. The focus starts on Cancel.
export const confirm = (title, words, verb) =>
  open(title, (dialog, finish) =>
    dialog.append(
      el("p", {}, words),
      button(verb, () => finish(true), "danger"),
    ),
  );

export function askText(title, words, { value = "", verb, suggestions = [], maxLength = 256, required = true }) {
  return open(title, (dialog, finish) => {
    const input = el("input", {
      value,
      ariaLabel: title,
      required,
      autofocus: true,
      maxLength,
      autocomplete: "off",
    });
    const list = el(
      "datalist",
      { id: "suggestions" },
      suggestions.map((value) => el("option", { value })),
    );
    const onsubmit = (event) => {
      event.preventDefault();
      finish(input.value.trim() || (required ? undefined : ""));
    };
    input.setAttribute("list", list.id);
    dialog.append(
      el("form", { onsubmit }, el("p", {}, words), input, list, el("button", { className: "primary" }, verb)),
    );
    input.select();
  });
}

export function askLabel(item, scores, ticked) {
  return open(model.tags ? "Choose its tags" : "Choose its label", (dialog, finish) => {
    const [text, box] = [el("blockquote", { tabIndex: 0, autofocus: true }), el("div", {})];
    const picker = new LabelPicker(box, finish);
    const onkeydown = (event) => {
      const key = freeKey(event);
      if (!dialog.isConnected) removeEventListener("keydown", onkeydown);
      else if (key) picker.press(key, event);
    };
    fill(text, content(item));
    picker.offer(scores, ticked);
    dialog.append(text, box);
    addEventListener("keydown", onkeydown);
  });
}
