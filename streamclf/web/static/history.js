// What has happened to the model, each with its way back: drift, labels held back, changes, imports and snapshots.
import { DECLINED, confirm, dropEntry, perform } from "./dialogs.js";
import { $, actions, button, el, empty, fill, note, quoted, row, table, tag, tags } from "./dom.js";
import { count, date, megabytes, plural } from "./format.js";
import { describeHolds, readHeld, teachHeld } from "./holds.js";
import { model } from "./model.js";

const MOST_LABELS = 8;
const KINDS = {
  new: "The empty model",
  base: "The start of a new log",
  periodic: "Saved",
  before: "Before a change",
  import: "Imported",
  rollback: "Rolled back",
  drop: "Part of the log taken back",
  forget: "A source removed",
  erase: "After an erasure",
  rebuild: "Rebuilt",
  rescued: "Rescued from a worker",
};

// Asks first, since it also takes out whatever was learnt after the snapshot.
async function goBack(name) {
  const snapshot = (await model.call("status")).snapshots.find((each) => each.name === name);
  const when = snapshot
    ? `as it was on ${date(snapshot.time)}, after ${plural(snapshot.learned, "message")}`
    : "as it was";
  const words = `The model returns to the state ${when}, without anything that it has learnt since. Erased texts stay erased. It is saved first, so you can return to now.`;
  return (await confirm("Go back to this snapshot?", words, "Go back"))
    ? model.post("rollback", { snapshot: name })
    : DECLINED;
}

async function undoDrift() {
  if (await confirm("Take back this switch?", "The model returns to what these labels meant before.", "Take it back"))
    return perform({ call: () => model.post("undo_drift", {}), done: "The switch is taken back." });
}

const item = (key, words, action, more) =>
  el(
    "li",
    { key },
    el("div", { className: "about" }, el("div", {}, words), model.can("admin") && actions(action)),
    more,
  );

function describeDrift({ labels, became = {} }) {
  const moves = Object.entries(became).map(([old, now]) =>
    el("p", {}, "What was ", tag(old), now === null ? " now fits no label." : [" is now ", tag(now), "."]),
  );
  const rest = (moves.length || labels.length) - MOST_LABELS;
  return [
    moves.length
      ? moves.slice(0, MOST_LABELS)
      : el("p", {}, "A change of meaning in ", labels.length ? tags(labels.slice(0, MOST_LABELS)) : "some labels"),
    rest > 0 && el("p", {}, `And ${plural(rest, "other label")}.`),
  ];
}

function showAlerts({ drifts, held, holding }) {
  const last = drifts.findLast((drift) => drift.followed && !drift.undone);
  const drift = (each) =>
    item(
      each.at,
      [
        describeDrift(each),
        note(
          `After ${plural(each.at, "message")}. `,
          each.undone
            ? "The old meaning is back."
            : each.followed
              ? "The model switched to follow it."
              : "Reported, and not followed.",
        ),
      ],
      each === last && button("Take it back", undoDrift),
    );
  const withheld = [
    el("p", {}, `Held back: ${plural(held, "label")}`),
    note("They are remembered, but not taught. ", holding && "More are still arriving."),
  ];
  const alerts = [
    ...(held ? [item("held", withheld, button("Teach them", teachHeld), el("section", { id: "held" }, describeHolds()))] : []),
    ...drifts.toReversed().map(drift),
  ];
  fill(
    $("alerts"),
    alerts.length
      ? el("ul", { className: "examples" }, alerts)
      : empty("No change of meaning has been found, and no label is held back."),
  );
}

const changeAt = (entry) => model.status.changes.find((change) => change.entry === entry);

function describe({ op, label, to, merged, source, drop, count = 0 }) {
  return (
    {
      rename: () => [merged ? "Merged " : "Renamed ", tag(label), merged ? " into " : " to ", tag(to)],
      retire: () => ["Retired ", tag(label)],
      forget: () => [`Removed ${plural(count, "label")} from `, quoted(source)],
      erase: () => (source ? ["Erased all that came from ", quoted(source)] : "Erased a text"),
      teach_held: () => `Taught ${plural(count, "label")} that had been held back`,
      undo_drift: () => "Took back a switch of meaning",
      rebuild: () => "Rebuilt with other settings",
      rollback: () => (changeAt(drop) ? ["Undone: ", describe(changeAt(drop))] : KINDS[drop ? "drop" : "rollback"]),
    }[op]?.() ?? op
  );
}

function showChanges({ changes }) {
  const takeBack = async (change) =>
    (await confirm("Take this back?", [describe(change), ". Everything that came after it stays."], "Take it back")) &&
    perform({ call: () => dropEntry(change), doing: "Undoing", done: ["Undone: ", describe(change), "."] });
  const line = (change) =>
    item(
      change.entry,
      [el("p", {}, describe(change)), note(date(parseInt(change.entry) / 1000))],
      ["forget", "teach_held"].includes(change.op) &&
        !changes.some(({ drop }) => drop === change.entry) &&
        button("Take it back", () => takeBack(change)),
    );
  fill(
    $("changes"),
    changes.length
      ? el("ul", { className: "examples" }, changes.toReversed().map(line))
      : empty("No label has been renamed or retired, and no source removed."),
  );
}

// A snapshot that an operation made goes by the name of that operation.
function describeSnapshot({ kind, job }) {
  const change = job && kind !== "before" && model.status.changes.find((each) => each.job === job);
  return change ? describe(change) : (KINDS[kind] ?? kind);
}

function showSnapshots({ snapshots }) {
  const back = (name) =>
    perform({
      call: () => goBack(name),
      doing: "Going back",
      done: "The model is back at that snapshot.",
      undo: (reply) => goBack(reply.undo),
    });
  const line = ({ name, kind, time, learned, size, job, switch: isChange }, n) => {
    const before = isChange && snapshots[n - 1]?.kind === "before" && snapshots[n - 1];
    const ways = actions(
      before && button("Take it back", () => back(before.name)),
      button("Go back", () => back(name)),
    );
    return row(
      name,
      [el("p", {}, describeSnapshot({ kind, job })), note(date(time))],
      count(learned),
      megabytes(size),
      model.can("admin") && ways,
    );
  };
  fill(
    $("snapshots"),
    snapshots.length
      ? table(["Snapshot", "Messages", "Size", ""], snapshots.map(line).reverse())
      : empty("No snapshots yet."),
  );
}

export const history = {
  refresh() {
    readHeld(() => showAlerts(model.status));
    showAlerts(model.status);
    showChanges(model.status);
    showSnapshots(model.status);
  },
};
