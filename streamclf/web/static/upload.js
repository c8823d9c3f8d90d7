// A file: confirming its columns, then teaching the model its rows or having them labelled.
// The server keeps nothing between steps, so each step sends the file again.
import { call, latestOnly, query, request } from "./api.js";
import { notify } from "./dialogs.js";
import { $, el, error, fill, note, option, quoted, rate, tag } from "./dom.js";
import { count, date, percent, plural } from "./format.js";
import { model } from "./model.js";

const ROLES = { "": "not used", text: "Text", field: "Field", label: "Label", id: "Id", vector: "Vector" };
const OPTIONS = [
  "encoding",
  "sheet",
  "separator",
  "format",
  "header",
  "quotes",
  "quote",
  "tag_separator",
  "none",
  "label_all",
  "skip_unlabelled",
];
const MOST_LABELS = 12;

const form = $("upload");
let file = null;
let roles = null; // Of each column, once the person has changed any. Until then the server infers them.
let columns = [];
let checked = null;

const used = (columns) => Object.fromEntries(columns.filter(({ role }) => role).map(({ key, role }) => [key, role]));
const teaching = () => form.purpose.value === "learn";

// The reader's errors name the flags of `streamclf train`. Here each is a control of the same name.
const inPageTerms = (reason) =>
  reason
    .replace(/, by name or number/, "")
    .replace(
      /(?<=^|\s)--(?:no-)?([a-z][a-z-]+)/g,
      (_, name) => `“${name[0].toUpperCase()}${name.slice(1).replace("-", " ")}”`,
    );

function address(step, more) {
  const values = new FormData(form);
  const layout = Object.fromEntries(OPTIONS.map((name) => [name, values.get(name) || undefined]));
  const parameters = {
    name: file.name,
    layout: JSON.stringify({ ...layout, labelled: teaching() }),
    roles: roles && JSON.stringify(roles),
    ...more,
  };
  return model.path(`files/${step}?${query(parameters)}`);
}

const inspect = (signal) =>
  call(address("check"), { method: "POST", body: file, signal }).catch((cause) => ({ problem: cause.message }));

// A file in which no label is found is probably meant to be labelled.
async function inspectNew(signal) {
  const asExamples = await inspect(signal);
  if (
    signal.aborted ||
    !teaching() ||
    asExamples.columns?.some(({ role }) => role === "label") ||
    !model.can("predict") ||
    model.labels.length < 2
  )
    return asExamples;
  form.purpose.value = "predict";
  const asRequests = await inspect(signal);
  if (signal.aborted || !asRequests.problem) return asRequests;
  form.purpose.value = "learn";
  return asExamples;
}

const check = latestOnly((signal, inspecting = inspect) => {
  checked = null;
  $("upload-start").disabled = true;
  fill($("upload-progress"));
  fill($("upload-verdict"), note("Reading the file…"));
  return inspecting(signal);
}, showChecked);

function assign(column, role) {
  const isSingle = role === "id" || (role === "label" && !model.tags);
  const others = Object.entries(roles ?? used(columns)).filter(
    ([key, other]) => key !== column && !(isSingle && other === role),
  );
  roles = Object.fromEntries(role ? [...others, [column, role]] : others);
}

function showColumns() {
  const offered = Object.entries(ROLES).filter(([role]) => teaching() || !["label", "id"].includes(role));
  const menu = ({ key, name }) =>
    el(
      "select",
      { ariaLabel: `Use of ${name}`, onchange: (event) => assign(key, event.target.value) },
      offered.map(([role, words]) => option(role, words)),
    );
  const headings = columns.map((column) => el("th", { scope: "col" }, quoted(column.name), menu(column)));
  const line = (_, n) =>
    el(
      "tr",
      {},
      columns.map(({ cells, role }) => el("td", { dir: "auto", className: role ? "" : "unused" }, cells[n])),
    );
  fill(
    $("preview"),
    columns.length > 0 &&
      el("table", {}, el("thead", {}, el("tr", {}, headings)), el("tbody", {}, columns[0].cells.map(line))),
  );
  $("preview")
    .querySelectorAll("select")
    .forEach((select, n) => (select.value = columns[n].role));
}

function showChecked(result) {
  const { problem, rows, labels, notes = [] } = (checked = result);
  columns = result.columns ?? [];
  roles &&= used(columns);
  showColumns();
  const named = labels?.slice(0, MOST_LABELS).map((label) => [" ", tag(label)]);
  const found = labels
    ? [`${plural(rows, "row")} and ${plural(labels.length, "label")}:`, named, labels.length > MOST_LABELS && " …"]
    : `${plural(rows ?? 0, "row")}.`;
  fill(
    $("upload-verdict"),
    problem ? error(inPageTerms(problem)) : [el("p", {}, found), notes.map((each) => note(inPageTerms(each)))],
  );
  $("file-options").open ||= Boolean(
    problem && OPTIONS.some((name) => new RegExp(`--(no-)?${name.replace("_", "-")}`).test(problem)),
  );
  refresh();
}

function refresh() {
  const waits = !teaching() && !model.serving;
  $("upload-start").disabled = !checked || Boolean(checked.problem) || waits;
  fill($("upload-start"), waits ? "Waiting for a worker…" : teaching() ? "Teach these rows" : "Label and download");
}

// The reply is a line of JSON for each step forward. The last has the outcome.
async function* lines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read()).done;) {
    const whole = (rest + chunk.value).split("\n");
    rest = whole.pop();
    yield* whole.map((line) => JSON.parse(line));
  }
}

async function teachRows() {
  const source = `${file.name.slice(0, 80)}, ${date(Date.now() / 1000)}`;
  for await (const step of lines(await request(address("learn", { source }), { method: "POST", body: file }))) {
    if (step.share !== undefined) {
      fill(
        $("upload-progress"),
        el("p", {}, rate(step.share)),
        model.status.accuracy !== null && note(`${model.score} so far: ${percent(model.status.accuracy, 1)}`),
      );
      continue;
    }
    const { learned = 0, replaced = 0, queued = 0, problem } = step;
    const remedy = ["Whatever it taught has the source ", quoted(source), ", which can be removed under Examples."];
    if (problem) return [error(inPageTerms(problem)), note(remedy)];
    const words = queued
      ? `Queued ${plural(queued, "row")}. They will be learnt when a worker runs.`
      : `Learnt ${plural(learned + replaced, "row")}${replaced ? `, ${count(replaced)} of them in place of examples with the same id` : ""}.`;
    notify(words, { undo: model.can("admin") && (() => model.post("forget", { source })) });
    await model.refresh();
    const { accuracy, samples, stale } = model.status;
    return el(
      "p",
      {},
      words,
      !queued &&
        accuracy !== null &&
        !stale &&
        ` ${model.score} on the last ${plural(samples, "sample")}: ${percent(accuracy, 1)}.`,
    );
  }
  throw new Error("The connection broke off.");
}

async function labelRows() {
  const response = await request(address("predict"), { method: "POST", body: file });
  const { labelled, rows, name } = JSON.parse(response.headers.get("Streamclf-Summary"));
  const download = el(
    "a",
    { href: URL.createObjectURL(await response.blob()), download: name, className: "primary" },
    "Download again",
  );
  download.click();
  const rest = rows > labelled && " The label is empty where the model gave no answer.";
  return [el("p", {}, `Labelled ${count(labelled)} of ${plural(rows, "row")}, in `, quoted(name), ".", rest), download];
}

form.onsubmit = (event) => event.preventDefault();
$("upload-start").onclick = async () => {
  $("file").disabled = form.inert = true;
  fill($("upload-progress"), note("Sending the file…"));
  const outcome = await (teaching() ? teachRows() : labelRows()).then(
    (nodes) => ((form.hidden = true), nodes),
    (cause) =>
      error(
        inPageTerms(cause.message),
        teaching() && !cause.status && " Some rows may have been learnt: see the sources under Examples.",
      ),
  );
  $("file").disabled = form.inert = false;
  fill($("upload-progress"), outcome);
};

form.onchange = ({ target }) => {
  if (target.name) roles = null; // The columns themselves may differ now.
  check();
};

function open(chosen) {
  if (!chosen || $("file").disabled) return;
  [file, roles, $("file").value] = [chosen, null, ""];
  form.reset();
  form.purpose.value = model.can("learn") ? "learn" : "predict";
  form.hidden = $("file-options").open = false;
  fill($("file-name"), quoted(file.name));
  fill($("preview"));
  check(inspectNew);
}

$("file").onchange = () => open($("file").files[0]);

// A file can be dropped on any page.
const hasFile = (event) => event.dataTransfer.types.includes("Files");
addEventListener("dragover", (event) => {
  if (!hasFile(event)) return;
  event.preventDefault();
  document.body.classList.add("dragging");
});
addEventListener("dragleave", () => document.body.classList.remove("dragging"));
addEventListener("drop", (event) => {
  if (!hasFile(event)) return;
  event.preventDefault();
  document.body.classList.remove("dragging");
  if (!model.status || !(model.can("learn") || model.can("predict"))) return;
  location.hash = "files";
  open(event.dataTransfer.files[0]);
});
addEventListener("beforeunload", (event) => form.inert && event.preventDefault());

export const files = { refresh };
