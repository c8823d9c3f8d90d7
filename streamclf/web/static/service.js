// Workers, streams and rejected messages.
import { $, code, count, duration, el, empty, fill, megabytes, note, quoted, row, shortened, span } from "./dom.js";

const heading = (...names) => el("tr", {}, names.map((name) => el("th", { scope: "col" }, name)));
const table = (names, rows) => el("table", {}, el("thead", {}, heading(...names)), el("tbody", {}, rows));

export function showService(status, rejected) {
  const worker = (w) =>
    row(span(`state ${w.state}`, quoted(w.name), w.state !== "serving" && ` (${w.state})`), count(w.lag), megabytes(w.memory), duration(w.uptime));
  const stream = ([name, waiting]) => row(name, count(waiting), count(status.lengths[name]));
  const snapshot = status.snapshots.at(-1);
  fill(
    $("workers"),
    status.workers.length ? table(["Worker", "Lag", "Memory", "Up"], status.workers.map(worker)) : empty("No workers."),
    table(["Entries of", "Waiting", "Held"], Object.entries(status.backlog).map(stream)),
    note(
      `${megabytes(status.redis_bytes)} in Redis. `,
      snapshot ? `Last snapshot ${duration(status.time - snapshot.time)} ago.` : "No snapshot yet.",
    ),
  );

  const rejection = (r) =>
    el(
      "li",
      {},
      el("p", {}, quoted(r.reason)),
      r.message && el("pre", { dir: "ltr" }, shortened(r.message, 300)),
      note(code(r.code), ` on ${r.stream}, ${duration(status.time - r.time)} ago`, r.id && [", id ", quoted(r.id)]),
    );
  fill($("rejected-count"), status.counters.rejected > 0 && count(status.counters.rejected));
  fill($("rejected"), rejected.length ? el("ul", {}, rejected.map(rejection)) : empty("Nothing has been rejected."));
}

// What a person should do next, if anything.
export function advice(status) {
  const flag = status.model === "default" ? "" : ` --model ${status.model}`;
  const [stalled] = status.stalled;
  if (!status.workers.length) return ["No worker is running. Start one with ", code(`streamclf worker${flag}`)];
  if (Object.keys(status.labels).length < 2) {
    return ["The model needs examples of two labels. Load a file with ", code(`streamclf train${flag} FILE`)];
  }
  if (!stalled) return [];
  return ["The consumer group ", code(stalled.group), ` has held up ${stalled.stream} for ${duration(stalled.seconds)}.`];
}
