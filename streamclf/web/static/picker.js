// Choosing a label, or for a model of tags several: by digit, by click, or by typing part of its name.
import { composing, el, fill, labelName, note, once, rate, span, spelt } from "./dom.js";
import { NONE, count, folded, matches, ranked } from "./format.js";
import { model } from "./model.js";

const DIGITS = 9;
const DOUBLE_TAP_MS = 350;

export class LabelPicker {
  #choose;
  #scores = new Map();
  #numbered = []; // Fixed for each item, so that a digit keeps its meaning while the item is read.
  #ticked = new Set();
  #showAll = false;
  #picked = 0; // Among the matches, while a label is being typed.
  #chosenAt = -Infinity;
  #list = el("div", { className: "choices" });
  #foot = el("div", { className: "choices-foot" });
  input = el("input", {
    placeholder: "Find a label, or add one",
    ariaLabel: "Find or add a label",
    autocomplete: "off",
    autocapitalize: "none",
    maxLength: 256,
  });

  // `choose` gets a label, or a list of them for a model of tags.
  constructor(box, choose) {
    this.#choose = choose;
    box.append(el("label", { className: "find" }, el("kbd", {}, "L"), this.input), this.#list, this.#foot);
    this.input.oninput = () => this.#pick(0);
    this.input.onkeydown = (event) => this.#typing(event);
  }

  // Start on an item: the model's `scores` for it, and the tags that it has already.
  offer(scores = {}, ticked = []) {
    const known = new Set(model.labels);
    this.#scores = new Map(ranked(scores).filter(([label]) => known.has(label)));
    this.#ticked = new Set(model.tags ? ticked : []);
    const likely = new Set([...this.#ticked, ...this.#scores.keys()]);
    this.#numbered = [...(known.size <= DIGITS ? new Set([...likely, ...known]) : likely)];
    this.#showAll = false;
    this.#clear();
  }

  // Act on a key that was pressed outside any input. Returns whether it meant something here.
  shortcut(key) {
    const label = key === "0" ? NONE : /^[1-9]$/.test(key) && this.#numbered[key - 1];
    if (key === "l" || key === "/") this.input.focus();
    else if (label && !this.#typed) this.#give(label);
    else if (key === "enter" && model.tags) this.#choose([...this.#ticked]);
    else return false;
    return true;
  }

  get #typed() {
    return this.input.value.trim();
  }

  // The best matches first, and last the typing itself as a new label, unless a label is spelt nearly so.
  #matches() {
    const typed = folded(this.#typed);
    const all = [...new Set([...this.#numbered, ...model.labels, ...(model.tags ? [] : [NONE])])];
    const renamed = Object.entries(model.status.aliases ?? {}).find(([old]) => folded(old) === typed)?.[1];
    const rank = (label) =>
      label === this.#typed
        ? 0
        : label === renamed || folded(spelt(label)) === typed
          ? 1
          : label === NONE
            ? 4
            : folded(label).startsWith(typed)
              ? 2
              : 3;
    const found = all
      .filter((label) => rank(label) < 2 || matches(spelt(label), typed))
      .sort((a, b) => rank(a) - rank(b));
    const isNew = model.takesNewLabels && !found.some((label) => rank(label) < 2);
    return isNew ? [...found.filter((label) => label !== NONE), this.#typed] : found;
  }

  #give(label) {
    if (!model.tags || label === NONE) {
      this.#clear();
      return this.#choose(model.tags ? [] : label);
    }
    if (!this.#ticked.delete(label)) this.#ticked.add(label);
    if (!this.#numbered.includes(label)) this.#numbered.push(label);
    this.#clear();
  }

  #typing(event) {
    if (composing(event)) return;
    const found = this.#typed ? this.#matches() : [];
    const step = { ArrowDown: 1, ArrowUp: found.length - 1 }[event.key];
    if (step !== undefined && found.length) this.#pick((this.#picked + step) % found.length);
    else if (event.key === "Enter" && found.length) this.#give(found[this.#picked] ?? found[0]);
    else if (event.key === "Escape" && this.#typed) this.#clear();
    else return;
    event.preventDefault();
    this.#list.querySelector(".picked")?.scrollIntoView({ block: "nearest" });
  }

  #clear() {
    this.input.value = "";
    this.input.blur();
    this.#list.scrollTop = 0;
    this.#pick(0);
  }

  #pick(n) {
    this.#picked = n;
    this.#draw();
  }

  #clicked(action) {
    return once((event) => {
      if (event.pointerType === "touch" && !model.tags && event.timeStamp - this.#chosenAt < DOUBLE_TAP_MS) return;
      this.#chosenAt = event.timeStamp;
      if (event.detail) event.currentTarget.blur(); // Or a later Enter would press it again.
      action();
    });
  }

  #draw() {
    const typing = Boolean(this.#typed);
    const known = new Set([...model.labels, NONE]);
    const others = model.labels.filter((label) => !this.#numbered.includes(label));
    const shown = typing ? this.#matches() : [...this.#numbered, ...(this.#showAll ? others : [])];
    const choice = (label, n) => {
      const picked = typing && n === this.#picked;
      const digit = !typing && n < Math.min(DIGITS, this.#numbered.length) ? n + 1 : "";
      return el(
        "button",
        {
          key: label,
          type: "button",
          className: picked ? "picked" : "",
          ariaPressed: model.tags ? this.#ticked.has(label) : null,
          onclick: this.#clicked(() => this.#give(label)),
        },
        el("kbd", {}, picked ? "↵" : digit),
        labelName(label),
        !known.has(label) ? span("note", "new label") : this.#scores.has(label) && rate(this.#scores.get(label)),
      );
    };
    const footer = (key, name, action, className = "") =>
      el("button", { type: "button", className, onclick: this.#clicked(action) }, key && el("kbd", {}, key), name);
    const expand = () => {
      this.#showAll = true;
      this.#draw();
    };
    fill(this.#list, shown.map(choice), typing && !shown.length && note("No allowed label matches."));
    fill(
      this.#foot,
      footer("0", model.tags ? "No tag applies" : "None of these", () => this.#give(NONE)),
      !typing && !this.#showAll && others.length > 0 && footer("", `All ${count(model.labels.length)} labels`, expand),
      model.tags &&
        footer("↵", `Save ${count(this.#ticked.size)} ticked`, () => this.#choose([...this.#ticked]), "primary"),
    );
  }
}

// The key that was pressed, in lower case, unless it was typed into something or belongs to the browser.
export function shortcutKey(event) {
  if (composing(event) || event.ctrlKey || event.metaKey || event.altKey || event.repeat || event.defaultPrevented)
    return null;
  if (event.target.matches("input, textarea, select")) {
    if (event.key === "Escape") event.target.blur();
    return null;
  }
  return event.key === "Enter" && event.target.matches("button, a, summary") ? null : event.key.toLowerCase();
}
