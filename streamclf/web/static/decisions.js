// One reviewer's dealings with the server. They are made one at a time and in order, so Undo means the last decision.
import { pause } from "./api.js";
import { randomName } from "./format.js";
import { model } from "./model.js";

const RETRY_MS = 1500;
const AUDIT_EVERY = 5; // Requests, at least.
const LOOKS_MS = [30, 100, 300, 1000]; // Between looks at a label's outcome. The last repeats.

// A decision is { item, label, state }. Its label is undefined for a dismissal. Its state is one of:
// saving, offline, dismissed, queued, learnt, refused, undoing, undone.
export class Decisions {
  item = null; // What this reviewer has claimed and is shown.
  lost = false; // Whether that claim has gone to someone else since.
  counts = null;
  history = []; // What can be undone, oldest first.
  skipped = []; // Requests, oldest first.
  #changed;
  #reviewer = sessionStorage.reviewer ?? randomName();
  #released = null; // The request that was in view when the reviewer left the page.
  #queued = [];
  #chain = Promise.resolve();
  #sinceAudit = 0; // Requests that have been shown.
  #tasks = 0;
  #unsaved = 0;

  // `changed` is called with a decision whose state has changed, or with none when the item or the counts have.
  constructor(changed) {
    this.#changed = changed;
    // The name is stored only between pages: a reload keeps its claim, and a duplicated tab is another reviewer.
    delete sessionStorage.reviewer;
    addEventListener("pagehide", () => {
      sessionStorage.reviewer = this.#reviewer;
      this.#release();
    });
    addEventListener("erasure", () => {
      for (const { item, previous } of this.history)
        for (const quoted of [item, previous ?? {}]) Object.assign(quoted, { text: "…", fields: null });
    });
    addEventListener("beforeunload", (event) => this.#unsaved && event.preventDefault());
  }

  get busy() {
    return this.#tasks > 0;
  }

  // Renew the claim, or take an item if there is none. The item in view never changes by itself.
  async refresh() {
    if (this.busy) return;
    await this.#inOrder(async () => {
      const { item } = this;
      if (!item) return this.#claim(this.#released);
      this.counts = await this.#call("claim", { holding: item.request });
      this.lost = this.item === item && !this.counts.request;
    });
  }

  // Give the item to the other reviewers, once everything before is saved.
  release() {
    this.#released = this.#leave()?.request;
    return this.#inOrder(() => this.#release());
  }

  skip() {
    const { request } = this.#leave();
    this.skipped = [...this.skipped.filter((other) => other !== request), request].slice(-1000);
    this.#inOrder(() => this.#claim());
  }

  back() {
    const first = this.skipped.pop();
    this.#leave();
    this.#inOrder(() => this.#claim(first));
  }

  decide(label) {
    const decision = { item: this.#leave(), label };
    this.history.push(decision);
    this.skipped = this.skipped.filter((other) => other !== decision.item.request);
    this.#save(async () => {
      const body = label === undefined ? {} : { ...model.labelling(label), via: decision.item.via };
      try {
        await this.#insist(decision, () => model.call(this.#path(decision), { method: "PUT", body }));
        if (!decision.withdrawn) this.#set(decision, label === undefined ? "dismissed" : "queued");
        if (label !== undefined && this.#queued.push(decision) === 1) this.#awaitOutcomes();
      } catch (error) {
        this.#refuse(decision, error.message);
      }
      await this.#claim(decision.state === "refused" ? decision.item.request : null);
    });
    this.#set(decision, "saving");
  }

  undo() {
    const decision = this.history.pop();
    const [shown, place] = [this.#leave(), this.history.length];
    decision.withdrawn = true;
    const undone = this.#save(async () => {
      try {
        if (!decision.reason) await this.#reopen(decision);
        this.#set(decision, "undone");
        await this.#claim(decision.item.request);
      } catch (error) {
        if (decision.state === "undone") return;
        if (error.status !== 409) this.history.splice(place, 0, decision); // It can be tried again.
        decision.withdrawn = false;
        this.#changed({ ...decision, state: "kept", reason: error.message });
        await this.#claim(shown?.request);
      }
    });
    this.#set(decision, "undoing");
    return undone;
  }

  #path = ({ item }) => `reviewers/${this.#reviewer}/decisions/${encodeURIComponent(item.request)}`;
  #call = (path, body) => model.call(`reviewers/${this.#reviewer}/${path}`, { method: "POST", body });
  #release = () =>
    model.call(`reviewers/${this.#reviewer}/claim`, { method: "DELETE", keepalive: true }).catch(() => {});
  #outcome = (decision) =>
    model.call(this.#path(decision)).catch((error) => ({ status: error.status === 409 ? "unknown" : "queued" }));
  #reopen = (decision) =>
    this.#insist(decision, () => model.call(this.#path(decision), { method: "DELETE", seconds: 70 }));

  #leave() {
    const { item } = this;
    [this.item, this.lost] = [null, false];
    return item;
  }

  async #claim(first) {
    this.#released = null;
    const audit = this.#sinceAudit >= AUDIT_EVERY - 1;
    this.counts = await this.#call("claim", { first, skipped: this.skipped, audit });
    if (this.counts.item) this.#sinceAudit = this.counts.item.via === "audit" ? 0 : this.#sinceAudit + 1;
    if (this.#tasks === 1) this.item = this.counts.item; // Or an Undo has come meanwhile, and will claim its own.
  }

  // A claim that fails is tried again by the next refresh.
  #inOrder(task) {
    this.#tasks++;
    this.#changed();
    this.#chain = this.#chain
      .then(task)
      .catch(() => {})
      .then(() => {
        this.#tasks--;
        this.#changed();
      });
    return this.#chain;
  }

  #save(task) {
    this.#unsaved++;
    return this.#inOrder(task).then(() => this.#unsaved--);
  }

  // With no answer, nobody knows whether a call was carried out. These are safe to repeat, so repeat until one comes.
  async #insist(decision, call) {
    for (;;) {
      try {
        return await call();
      } catch (error) {
        if (!error.unanswered) throw error;
        this.#changed({ ...decision, state: "offline", reason: error.message });
        await pause(RETRY_MS);
      }
    }
  }

  async #awaitOutcomes() {
    for (let looks = 0; this.#queued.length; looks++) {
      await pause(LOOKS_MS[looks] ?? LOOKS_MS.at(-1));
      const [decision] = this.#queued;
      const outcome = decision.withdrawn ? {} : await this.#outcome(decision);
      if (decision.state !== "undone" && (decision.withdrawn || outcome.status === "queued")) continue;
      this.#queued.shift();
      looks = -1;
      if (decision.withdrawn || outcome.status === "unknown") continue;
      if (outcome.status === "rejected") {
        this.#refuse(decision, outcome.reason);
        this.#save(() => this.#reopen(decision).then(() => this.item ?? this.#claim(decision.item.request)));
      } else {
        this.#set(Object.assign(decision, { previous: outcome.previous }), "learnt");
      }
    }
  }

  #refuse(decision, reason) {
    this.history = this.history.filter((other) => other !== decision);
    this.#set(Object.assign(decision, { reason }), "refused");
  }

  #set(decision, state) {
    decision.state = state;
    this.#changed(decision);
  }
}
