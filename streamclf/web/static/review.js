// The review queue. The item in view never changes by itself, so that a key press labels what was read.
import { $, count, el, empty, fill, labelName, meter, note, percent, quoted, ranked, shortened, span, tag } from "./dom.js";

const DIGITS = 9;
const MATCHES = 5;
const UPCOMING = 3;
const MOST_SHOWN = 5000;

const textOf = (item, most) => shortened(item.text, most) || "(a vector)";
const fold = (label) => label.normalize("NFKC").toLowerCase().trim();
const key = (name) => el("kbd", {}, name);

export class Review {
  #api;
  #onLearn;
  #items = []; // The first is in view.
  #settled = new Set(); // Requests that were dealt with here, which a refresh in flight may still list.
  #labels = [];
  #last = null; // The last labelling, to undo.
  #picked = 0; // Among the matches, while a label is being typed.
  #input = $("review-label");

  constructor(api, onLearn) {
    [this.#api, this.#onLearn] = [api, onLearn];
    this.#input.oninput = () => this.#pick(0);
    this.#input.onkeydown = (event) => this.#typing(event);
    addEventListener("keydown", (event) => this.#shortcut(event));
    $("review-skip").onclick = () => this.#rotate(1);
    $("review-dismiss").onclick = () => this.#dismiss();
    $("review-undo").onclick = () => this.#undo();
    $("review-choices").onclick = ({ target }) => this.#label(target.closest("button")?.value);
  }

  show(status, queue) {
    this.#labels = Object.keys(status.labels).sort();
    const listed = new Set(queue.map((item) => item.request));
    const kept = this.#items.filter((item, n) => n === 0 || listed.has(item.request));
    const known = new Set([...this.#settled, ...kept.map((item) => item.request)]);
    this.#items = [...kept, ...queue.filter((item) => !known.has(item.request))];
    fill($("review-count"), status.lengths.review > 0 && count(status.lengths.review));
    this.#draw();
  }

  // The model's guesses, then the other labels if each can have a digit. Or what matches the typing, then that itself.
  #choices() {
    const scores = new Map(ranked(this.#items[0].scores));
    const typed = fold(this.#input.value);
    const labels = [...new Set([...scores.keys(), ...this.#labels])].filter((label) => fold(label).includes(typed));
    labels.sort((a, b) => (fold(b) === typed) - (fold(a) === typed));
    const shown = typed ? MATCHES : labels.length <= DIGITS ? DIGITS : Math.min(scores.size, MATCHES);
    const choices = labels.slice(0, shown).map((label) => ({ label, share: scores.get(label) }));
    const isNew = typed && !labels.some((label) => fold(label) === typed);
    return isNew ? [...choices, { label: this.#input.value.trim(), isNew }] : choices;
  }

  #draw() {
    const [item, ...upcoming] = this.#items;
    $("review").hidden = !item;
    $("review-undo").disabled = !this.#last;
    $("review-skip").disabled = $("review-dismiss").disabled = !item;
    fill($("review-empty"), !item && empty("Nothing to review. Requests that the model doubts will wait here."));
    if (!item) return;
    const typing = Boolean(this.#input.value.trim());
    const choice = ({ label, share, isNew }, n) =>
      el(
        "button",
        { value: label, className: typing && n === this.#picked ? "picked" : "" },
        key(typing ? "↵" : n + 1),
        labelName(label),
        isNew ? span("note", "new label") : share !== undefined && span("rate", meter(share), percent(share)),
      );
    fill($("review-text"), textOf(item, MOST_SHOWN));
    fill($("review-why"), item.via === "sample" && note("Picked at random, to keep the accuracy figure honest."));
    fill($("review-choices"), this.#choices().map(choice));
    $("review-choices").classList.toggle("typing", typing);
    const next = upcoming.slice(0, UPCOMING).map((other) => el("li", {}, quoted(textOf(other, 200), "line")));
    fill($("review-next"), next.length > 0 && [el("h3", {}, "Up next"), el("ul", {}, next)]);
  }

  #shortcut(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
    if (event.target.matches("input, textarea, select")) return event.key === "Escape" && event.target.blur();
    // A key must not label an item that has been scrolled out of sight.
    const { top, bottom } = $("review-card").getBoundingClientRect();
    if (bottom < 0 || top > innerHeight) return;
    const pressed = event.key.toLowerCase();
    const actions = { u: () => this.#undo() };
    if (this.#items.length) {
      this.#choices().forEach(({ label }, n) => (actions[n + 1] = () => this.#label(label)));
      actions.l = actions["/"] = () => this.#input.focus();
      actions.j = () => this.#rotate(1);
      actions.k = () => this.#rotate(-1);
      actions.x = () => this.#dismiss();
    }
    if (!Object.hasOwn(actions, pressed)) return;
    event.preventDefault();
    actions[pressed]();
  }

  #typing(event) {
    if (event.isComposing) return; // This Enter confirms a word in an input method.
    const choices = this.#choices();
    const step = { ArrowDown: 1, ArrowUp: choices.length - 1 }[event.key];
    if (step !== undefined) {
      event.preventDefault();
      this.#pick((this.#picked + step) % choices.length);
    } else if (event.key === "Enter" && this.#input.value.trim()) {
      this.#label(choices[this.#picked]?.label);
    } else if (event.key === "Escape") {
      this.#view(this.#items);
    }
  }

  #pick(n) {
    this.#picked = n;
    this.#draw();
  }

  #view(items) {
    this.#items = items;
    this.#input.value = "";
    this.#input.blur();
    this.#pick(0);
  }

  #rotate(by) {
    this.#view([...this.#items.slice(by), ...this.#items.slice(0, by)]);
  }

  // Move on at once. If the server refuses, the item comes back behind the one that is being read.
  async #settle(action) {
    const [item, ...rest] = this.#items;
    this.#settled.add(item.request);
    this.#view(rest);
    try {
      await action(item);
    } catch (error) {
      this.#say(span("error", "Not saved: ", quoted(textOf(item, 40)), `. ${error.message}`));
      if (error.code === "unknown_request") return;
      this.#settled.delete(item.request);
      this.#items.splice(1, 0, item);
      this.#draw();
    }
  }

  #label(label) {
    if (!label) return;
    this.#last = null;
    this.#settle(async (item) => {
      await this.#api.post("feedback", { request: item.request, label, via: item.via });
      const last = (this.#last = item);
      this.#draw();
      this.#say("Learnt as ", tag(label), ".");
      this.#onLearn();
      const now = item.text && (await this.#api.ask(item.text).catch(() => null));
      if (!now?.label || this.#last !== last) return;
      const before = item.label ? [tag(item.label), ` ${percent(item.confidence)}`] : "nothing";
      this.#say("Learnt. The model said ", before, ", and now says ", tag(now.label), ` ${percent(now.confidence)}.`);
    });
  }

  #dismiss() {
    this.#last = null;
    this.#settle(async (item) => {
      await this.#api.delete(`review/${encodeURIComponent(item.request)}`).catch((error) => {
        if (error.code !== "unknown_request") throw error; // Or someone else has dealt with it.
      });
      this.#say("Dismissed.");
    });
  }

  async #undo() {
    const item = this.#last;
    if (!item) return;
    this.#last = null;
    try {
      await this.#api.post("learn", { op: "forget", id: item.id ?? item.request });
      this.#view([item, ...this.#items]);
      this.#say("Undone. The model has forgotten that label.");
      this.#onLearn();
    } catch (error) {
      this.#say(span("error", error.message));
    }
  }

  #say(...content) {
    fill($("review-outcome"), ...content);
  }
}
