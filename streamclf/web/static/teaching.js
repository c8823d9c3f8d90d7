// An upload that is being taught. What is said of it follows the model's status, so it stays true.
import { notify } from "./dialogs.js";
import { el, error, link, note, quoted, rate } from "./dom.js";
import { count, percent, plural, total } from "./format.js";
import { holdLink } from "./holds.js";
import { applied, model } from "./model.js";

// The reply is a line of JSON for each step forward. The last has the outcome.
async function* lines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read()).done;) {
    const whole = (rest + chunk.value).split("\n");
    rest = whole.pop();
    yield* whole.map((line) => JSON.parse(line));
  }
}

const sent = ({ learned = 0, replaced = 0, queued = 0 }) => learned + replaced + queued;

export class Teaching {
  #source;
  #step = { share: 0 };
  #before = model.status;
  #after = null; // The first status that covers all of the rows.

  constructor(source) {
    this.#source = source;
  }

  // Resolves once all rows are in Redis.
  async follow(response, changed) {
    for await (this.#step of lines(response)) changed();
    if ("share" in this.#step) throw new Error("The connection broke off.");
    const undo = model.can("admin") && (() => model.post("forget", { source: this.#source }));
    if (sent(this.#step))
      notify([`Sent ${plural(sent(this.#step), "row")} from `, quoted(this.#source), "."], { undo });
    model.refresh();
  }

  // `reworded` puts a message of the server's in the page's terms.
  outcome(reworded) {
    const { status } = model;
    const { share, problem, appended, queued = 0 } = this.#step;
    const wasRemoved = status.changes.some(({ op, source }) => op === "forget" && source === this.#source);
    if (share !== undefined) return el("p", {}, rate(share));
    if (wasRemoved && !Object.hasOwn(status.sources, this.#source))
      return el("p", {}, "This upload has been taken back.");
    if (problem)
      return [
        error(reworded(problem)),
        sent(this.#step) > 0 &&
          note(`${plural(sent(this.#step), "row")} had been sent, and stay unless their source is removed.`),
      ];
    if (this.#after ?? (applied(status) >= appended && (this.#after = status))) return this.#learnt();
    if (!queued || model.serving) return el("p", {}, "The worker is learning the rows…");
    return el(
      "p",
      {},
      `Queued ${plural(queued, "row")}. They will be learnt when a worker runs, even if you close this page.`,
      queued < sent(this.#step) && ` The other ${count(sent(this.#step) - queued)} are learnt already.`,
    );
  }

  #learnt() {
    const [before, after, rows] = [this.#before, this.#after, sent(this.#step)];
    const { replaced, skipped, queued } = this.#step;
    const growth = ({ number, examples }) =>
      examples - (before.holds.find((hold) => hold.number === number)?.examples ?? 0);
    const grown = after.holds.filter((hold) => growth(hold) > 0);
    const held = Math.min(rows, total(grown.map(growth)));
    // Held examples are the first to leave a full memory, and then nobody knows how many there were.
    // Nor does anybody when rows take the place of held ones with the same ids.
    const hasLostSome = after.evicted > before.evicted || (replaced > 0 && before.held > 0);
    const isUncounted = hasLostSome && (held > 0 || after.holding);
    const remaining = model.status.holds.filter((hold) => grown.some(({ number }) => number === hold.number));
    const isRejected = queued > 0 && after.counters.rejected > before.counters.rejected;
    return [
      el(
        "p",
        {},
        isUncounted || isRejected
          ? `The worker has read ${plural(rows, "row")}`
          : `Learnt ${plural(rows - held, "row")}`,
        replaced > 0 && `, ${count(replaced)} of them in place of examples with the same id`,
        ".",
        skipped > 0 && ` Left out ${plural(skipped, "row")} that the model already knew.`,
        after.accuracy !== null &&
          !after.stale &&
          ` ${model.score} on the last ${plural(after.samples, "sample")}: ${percent(after.accuracy, 1)}.`,
      ),
      (held > 0 || isUncounted) &&
        el(
          "p",
          { className: "banner warning" },
          `Held back ${isUncounted ? "some of the rows" : plural(held, "row")}. `,
          remaining.map((hold) => [hold.explanation, " ", model.can("review") && [holdLink(hold), ". "]]),
          grown.length > 0 && !remaining.length && "None of them is held any more. ",
          link("#history", "See the history."),
        ),
      isRejected && note("Some messages were rejected meanwhile. Overview lists them."),
    ];
  }
}
