// What has happened to the model, each with its way back: drift, labels held back, imports and snapshots.
import { DECLINED, confirm, perform } from "./dialogs.js";
import { $, actions, button, el, empty, fill, note, row, table, tags } from "./dom.js";
import { count, date, megabytes, plural } from "./format.js";
import { model } from "./model.js";

const MOST_LABELS = 8;
const KINDS = {
  new: "The empty model",
  base: "The start of a new log",
  periodic: "Saved",
  before: "Before a change",
  import: "Imported",
  rollback: "Rolled back",
  drop: "Labels dropped",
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
  const words = `The model returns to the state ${when}, without anything that it has learnt since. It is saved first, so you can return to now.`;
  return (await confirm("Go back to this snapshot?", words, "Go back"))
    ? model.post("rollback", { snapshot: name })
    : DECLINED;
}

async function irreversibly(path, title, words, verb, done) {
  if (await confirm(title, words, verb)) perform({ call: () => model.post(path, {}), done });
}

function showAlerts({ drifts, held, holding }) {
  const last = drifts.findLast((drift) => drift.followed && !drift.undone);
  const undoDrift = () =>
    irreversibly(
      "undo_drift",
      "Take back this switch?",
      "The model returns to what these labels meant before.",
      "Take it back",
      "The switch is taken back.",
    );
  const teachHeld = () =>
    irreversibly(
      "teach_held",
      "Teach these labels?",
      "They were held back because they would have harmed the model. Teach them only if you know that they are right.",
      "Teach them",
      "The labels are taught.",
    );
  const alert = (key, words, action) =>
    el("li", { key }, el("div", { className: "about" }, el("div", {}, words), model.can("admin") && actions(action)));
  const drift = (each) =>
    alert(
      each.at,
      [
        el(
          "p",
          {},
          "A change of meaning in ",
          tags(each.labels.slice(0, MOST_LABELS)),
          each.labels.length > MOST_LABELS && ` and ${count(each.labels.length - MOST_LABELS)} more`,
        ),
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
    ...(held ? [alert("held", withheld, button("Teach them", teachHeld))] : []),
    ...drifts.toReversed().map(drift),
  ];
  fill(
    $("alerts"),
    alerts.length
      ? el("ul", { className: "examples" }, alerts)
      : empty("No change of meaning has been found, and no label is held back."),
  );
}

function showSnapshots({ snapshots }) {
  const back = (name) =>
    perform({
      call: () => goBack(name),
      doing: "Going back",
      done: "The model is back at that snapshot.",
      undo: (reply) => goBack(reply.undo),
    });
  const line = ({ name, kind, time, learned, size, switch: isChange }, n) => {
    const before = isChange && snapshots[n - 1]?.kind === "before" && snapshots[n - 1];
    const ways = actions(
      before && button("Take it back", () => back(before.name)),
      button("Go back", () => back(name)),
    );
    return row(
      name,
      [el("p", {}, KINDS[kind] ?? kind), note(date(time))],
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
    showAlerts(model.status);
    showSnapshots(model.status);
  },
};
