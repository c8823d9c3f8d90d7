// Making and deleting models, and the keys that give access to them.
import { call, latestOnly, query } from "./api.js";
import { confirm, notify, perform } from "./dialogs.js";
import { $, actions, button, code, el, empty, error, fill, link, note, quoted, row, span, table } from "./dom.js";
import { date } from "./format.js";
import { once } from "./input.js";
import { model } from "./model.js";

const modelPath = (name) => `v1/models/${encodeURIComponent(name)}`;

async function makeModel(name, method) {
  if (/^\.{0,2}$/.test(name)) throw new Error("A web address cannot hold that name. Choose another.");
  if ((await call(`${modelPath(name)}/status`)).exists) throw new Error("There is a model of that name already.");
  await call(`${modelPath(name)}/settings`, { method: "PATCH", body: { method } });
  location.assign(`?${query({ model: name })}#files`);
}

async function deleteModel(name) {
  const words = ["This deletes ", quoted(name), " with all its examples, queues and snapshots. It cannot be undone."];
  if (!(await confirm("Delete this model?", words, "Delete"))) return;
  const deleted = await perform({
    call: () => call(modelPath(name), { method: "DELETE" }),
    doing: "Deleting",
    done: ["Deleted ", quoted(name), "."],
  });
  if (deleted && name === model.name && location.search) location.assign("./#admin");
}

async function revoke({ id, name }) {
  if (
    !(await confirm(
      "Revoke this key?",
      ["Whoever uses ", quoted(name || id), " is refused at once. It cannot be undone."],
      "Revoke",
    ))
  )
    return;
  fill($("new-key"));
  return perform({
    call: () => call(`v1/keys/${id}`, { method: "DELETE" }),
    done: ["Revoked ", quoted(name || id), "."],
  });
}

function keyTable(keys) {
  const line = (key) =>
    row(
      key.id,
      [
        el("p", {}, quoted(key.name || key.id), " ", code(key.pattern)),
        note(`${key.can.join(", ")} · ${date(key.created)}`),
      ],
      actions(button("Revoke", () => revoke(key))),
    );
  return keys.length ? table(["Key", ""], keys.map(line)) : empty("No keys yet.");
}

const showKeys = latestOnly(
  () => call("v1/keys").then(keyTable, (cause) => error(cause.message)),
  (nodes) => fill($("keys"), nodes),
);

function submitted(form, action) {
  form.onsubmit = once(() =>
    action(new FormData(form)).then(
      () => form.reset(),
      (cause) =>
        notify(span("error", cause.unanswered ? "Not confirmed. " : "Not done. ", cause.message), { stay: true }),
    ),
  );
}

submitted($("model-form"), (values) => makeModel(values.get("name").trim(), values.get("method")));
submitted($("key-form"), async (values) => {
  const body = { name: values.get("name").trim(), pattern: values.get("pattern").trim(), can: values.getAll("can") };
  const { key } = await call("v1/keys", { method: "POST", body });
  fill($("new-key"), el("p", { className: "banner" }, "Copy the key now. It is not shown again: ", code(key)));
  showKeys();
});

let listed = null;

function refresh() {
  if (model.me.administrator) showKeys();
  if (listed === model.names) return;
  listed = model.names;
  const line = (name) =>
    row(name, link(`?${query({ model: name })}`, quoted(name)), actions(button("Delete", () => deleteModel(name))));
  fill($("models"), model.names.length ? table(["Model", ""], model.names.map(line)) : empty("No models yet."));
}

export const admin = { refresh, leave: () => fill($("new-key")) };
