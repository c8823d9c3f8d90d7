// Choosing a label, or for a model of tags several: by digit, by click, or by typing part of its name.
// Any letter starts the typing, and the box then keeps the focus until the item is done or Escape is pressed.
import { el, fill, labelName, note, rate, span, spelt } from "./dom.js";
import { NONE, count, folded, matches, ranked } from "./format.js";
import { composing } from "./input.js";
import { model } from "./model.js";

const DIGITS = 9;

export class LabelPicker {
  #choose;
  #hasItem = false; // Between two items it takes what is typed, and gives no label.
  #scores = new Map();
  #numbered = []; // Fixed for each item, so that a digit keeps its meaning while the item is read.
  #ticked = new Set();
  #showAll = false;
  #picked = 0; // Among the matches, while a label is being typed.
  #list = el("div", { className: "choices" });
  #foot = el("div", { className: "choices-foot" });
  #input = el("input", {
    placeholder: "Type to find a label, or to add one",
    ariaLabel: "Find or add a label",
    autocomplete: "off",
    autocapitalize: "none",
    maxLength: 256,
  });

  // `choose` gets a label, or a list of them for a model of tags.
  constructor(box, choose) {
    this.#choose = (label) => this.#hasItem && choose(label);
    box.append(el("label", { className: "find" }, el("kbd", {}, "L"), this.#input), this.#list, this.#foot);
    box.onclick = (event) => event.detail && event.target.closest("button")?.blur(); // Or Enter would press it again.
    this.#input.oninput = () => this.#pick(0);
    this.#input.onkeydown = (event) => this.#typing(event);
  }

  // Start on an item: the model's `scores` for it, and the tags that it has already. What was typed ahead stays.
  offer(scores = {}, ticked = []) {
    const known = new Set(model.labels);
    this.#scores = new Map(ranked(scores).filter(([label]) => known.has(label)));
    this.#ticked = new Set(model.tags ? [...ticked, ...this.#ticked] : []);
    const likely = new Set([...this.#ticked, ...this.#scores.keys()]);
    this.#numbered = [...(known.size <= DIGITS ? new Set([...likely, ...known]) : likely)];
    [this.#hasItem, this.#showAll, this.#list.scrollTop] = [true, !this.#numbered.length, 0];
    this.#pick(0);
  }

  // The item has gone, and so does all that was entered for it.
  withdraw() {
    if (!this.#hasItem) return;
    this.#hasItem = false;
    this.#ticked.clear();
    this.#input.blur();
    this.#clearTyping();
  }

  // Act on a key that was pressed outside any input.
  press(key, event) {
    const label = key === "0" ? NONE : /^[1-9]$/.test(key) && this.#numbered[key - 1];
    if (/^[l/]$/i.test(key)) this.#input.focus();
    else if (/^\p{L}$/u.test(key) || (label && this.#typed))
      return this.#input.focus(); // The key goes into the box.
    else if (label) this.#hasItem && this.#give(label);
    else if (key === "Enter") this.#enter();
    else return;
    event.preventDefault();
  }

  get #typed() {
    return this.#input.value.trim();
  }

  // The best matches first, and last the typing itself as a new label, unless a label is spelt nearly so.
  #matches() {
    const typed = folded(this.#typed);
    const tests = [
      (label) => label === this.#typed,
      (label) => [folded(label), folded(spelt(label))].includes(typed) || label === model.presentName(this.#typed),
      (label) => label !== NONE && folded(label).startsWith(typed),
      (label) => folded(label).startsWith(`l${typed}`), // Its first letter only opened the box.
      (label) => label !== NONE && matches(label, typed),
    ];
    const all = [...new Set([...this.#numbered, ...model.labels, NONE])];
    const [same, alike, ...partial] = tests.map((test) => all.filter(test));
    const isNew = model.takesNewLabels && !same.length && !alike.length;
    return [...new Set([same, alike, ...partial, isNew ? this.#typed : []].flat())];
  }

  // A digit or a click unticks a tag again. Typing it only ever ticks it.
  #give(label) {
    if (!model.tags || label === NONE) return this.#choose(model.tags ? [] : label);
    if (this.#typed || !this.#ticked.delete(label)) this.#ticked.add(label);
    if (!this.#numbered.includes(label)) this.#numbered.push(label);
    this.#clearTyping();
  }

  #enter() {
    const label = this.#typed && this.#matches()[this.#picked];
    if (label) this.#give(label);
    else if (model.tags && !this.#typed) this.#choose([...this.#ticked]);
    if (this.#typed) this.#input.select(); // It gave no label, so further typing starts afresh.
  }

  #typing(event) {
    if (composing(event)) return;
    const found = this.#typed ? this.#matches().length : 0;
    const step = { ArrowDown: 1, ArrowUp: found - 1 }[event.key];
    if (step !== undefined && found) this.#pick((this.#picked + step) % found);
    else if (event.key === "Enter") this.#enter();
    else if (event.key === "Escape" && this.#typed) this.#clearTyping();
    else return;
    event.preventDefault();
    this.#list.querySelector(".picked")?.scrollIntoView({ block: "nearest" });
  }

  #clearTyping() {
    this.#input.value = "";
    this.#pick(0);
  }

  #pick(n) {
    this.#picked = n;
    this.#draw();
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
          onclick: () => this.#give(label),
        },
        el("kbd", {}, picked ? "↵" : digit),
        labelName(label),
        !known.has(label) ? span("note", "new label") : this.#scores.has(label) && rate(this.#scores.get(label)),
      );
    };
    const footer = (key, name, onclick, className = "") =>
      el("button", { type: "button", className, onclick }, key && el("kbd", {}, key), name);
    const expand = () => {
      this.#showAll = true;
      this.#draw();
    };
    this.#list.inert = this.#foot.inert = !this.#hasItem;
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
