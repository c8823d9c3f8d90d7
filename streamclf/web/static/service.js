// Workers, streams and rejected messages.
import { latestOnly } from "./api.js";
import { $, code, el, empty, error, fill, note, quoted, row, span, table } from "./dom.js";
import { count, duration, megabytes, plural, shortened } from "./format.js";
import { model } from "./model.js";

const MOST_REJECTIONS = 20;

function rejections(listed) {
  const { time, counters } = model.status;
  const rejection = (r) =>
    el(
      "li",
      {},
      el("p", {}, quoted(r.reason)),
      r.message && el("pre", { dir: "ltr" }, shortened(r.message, 300)),
      note(code(r.code), ` on ${r.stream}, ${duration(time - r.time)} ago`, r.id && [", id ", quoted(r.id)]),
    );
  if (!listed.length)
    return empty(counters.rejected ? "The rejected messages are no longer kept." : "Nothing has been rejected.");
  return [
    el("ul", {}, listed.map(rejection)),
    counters.rejected > listed.length && note(`The newest ${listed.length} of ${count(counters.rejected)}.`),
  ];
}

const showRejections = latestOnly(
  () => model.call(`rejected?limit=${MOST_REJECTIONS}`).then(rejections, (cause) => error(cause.message)),
  (nodes) => fill($("rejected"), nodes),
);

export function showService() {
  const { status } = model;
  const worker = (w) =>
    row(
      w.name,
      span(`state ${w.state}`, quoted(w.name), w.state !== "serving" && ` (${w.state})`),
      count(w.lag),
      w.memory ? megabytes(w.memory) : "–",
      duration(w.uptime),
    );
  const stream = ([name, waiting]) => row(name, name, count(waiting), count(status.lengths[name]));
  const snapshot = status.snapshots.at(-1);
  const unknown = Object.entries(status.unknown_fields ?? {}).map(([name, times], n) => [
    n > 0 && ", ",
    code(name),
    ` (${plural(times, "time")})`,
  ]);
  fill(
    $("workers"),
    status.workers.length
      ? table(["Worker", "Lag", "Peak memory", "Up"], status.workers.map(worker))
      : empty("No workers."),
    table(["Stream", "Messages waiting", "Entries kept"], Object.entries(status.queued).map(stream)),
    note(
      `${megabytes(status.redis_bytes)} in Redis. `,
      snapshot ? `Last snapshot ${duration(status.time - snapshot.time)} ago.` : "No snapshot yet.",
    ),
    unknown.length > 0 && note("Senders use fields that are ignored: ", unknown, "."),
  );
  fill($("rejected-count"), status.counters.rejected > 0 && count(status.counters.rejected));
  if (model.can("review")) showRejections();
}
