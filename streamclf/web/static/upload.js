// A file: confirming its columns, then teaching the model its rows or having them labelled.
// The server keeps nothing between steps, so each step sends the file again.
import { call, latestOnly, query, request } from "./api.js";
import { $, el, error, fill, note, option, quoted, tags } from "./dom.js";
import { count, date, plural } from "./format.js";
import { once } from "./input.js";
import { model } from "./model.js";
import { Teaching } from "./teaching.js";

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
let taught = null; // The last upload, while its outcome is on show.

const used = (columns) => Object.fromEntries(columns.filter(({ role }) => role).map(({ key, role }) => [key, role]));
const teaching = () => form.purpose.value === "learn";

// The reader's messages name the flags of `streamclf train`. Most have a control of the same name here.
const FLAGS = [...OPTIONS, ...Object.keys(ROLES).filter(Boolean)].map((name) => name.replace("_", "-"));
const FLAG = new RegExp(`(?<=^|\\s)--(no-)?(${FLAGS.join("|")})(?![\\w-])`, "g");
const control = (flag) => `“${flag[0].toUpperCase()}${flag.slice(1).replace("-", " ")}”`;
const inPageTerms = (reason) =>
  reason
    .replace(", by name or number", "")
    .replace("--none ''", "tick “Blank means none”")
    .replace("pass --skip-", "tick --skip-")
    .replace("pass --no-", "set --no-")
    .replace(FLAG, (_, no, flag) => control(flag) + (no ? " to no" : ""));

function address(step, more) {
  const values = new FormData(form);
  const layout = Object.fromEntries(OPTIONS.map((name) => [name, values.get(name) || undefined]));
  const parameters = {
    name: file.name,
    layout: JSON.stringify({ ...layout, ...(values.has("blank_is_none") && { none: "" }), labelled: teaching() }),
    roles: roles && JSON.stringify(roles),
    ...more,
  };
  return model.path(`files/${step}?${query(parameters)}`);
}

// Until the person has chosen, the server also guesses whether the file is to be taught or labelled.
const check = latestOnly((signal, either_purpose) => {
  checked = taught = null;
  $("upload-start").disabled = true;
  fill($("upload-progress"));
  fill($("upload-verdict"), note("Reading the file…"));
  return call(address("check", { either_purpose }), { method: "POST", body: file, signal }).catch((cause) => ({
    problem: cause.message,
  }));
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

const warning = (...words) => el("p", { className: "banner warning" }, words);
const some = (labels) => [tags(labels.slice(0, MOST_LABELS)), labels.length > MOST_LABELS && " …"];

function aboutLabels({ rows, labels, new_labels, under_new_labels }) {
  const mostAreKnown = 2 * under_new_labels > rows;
  if (!(model.isTrained || mostAreKnown) || !new_labels.length) return null;
  const allAreNew = new_labels.length === labels.length;
  if (!allAreNew && !mostAreKnown) return note("New to this model: ", some(new_labels));
  return warning(
    allAreNew ? "All of these labels are new to this model. " : ["New to this model: ", some(new_labels), ". "],
    mostAreKnown && `It has ${count(under_new_labels)} of these texts under other labels. `,
    "Is the right column used as the label?",
  );
}

function aboutKnownRows({ rows, known, known_from }) {
  if (known === null) return note("No worker has answered, so it cannot be said whether the model knows these rows.");
  return (
    known > 0 &&
    warning(
      known === rows
        ? "The model already knows all of these rows"
        : `The model already knows ${count(known)} of these rows`,
      known_from.map((source, n) => [n ? " and “" : ", from “", quoted(source), "”"]),
      ". They are not taught again.",
      known < rows && model.status.evicted > 0 && " Its memory is full, so it may have learnt the others too.",
    )
  );
}

function verdict(result) {
  const { problem, lacks_label, rows, labels, notes } = result;
  if (problem) return error(inPageTerms(problem));
  if (lacks_label)
    return el(
      "p",
      {},
      "Choose “Label” above the column that holds the labels. ",
      !model.isTrained &&
        "If this file has none, the model must first be taught from another before it can label this one.",
    );
  return [
    el("p", {}, plural(rows, "row"), labels ? [` and ${plural(labels.length, "label")}: `, some(labels)] : "."),
    labels && [aboutLabels(result), aboutKnownRows(result)],
    notes.map((each) => note(inPageTerms(each))),
  ];
}

function showChecked(result) {
  const { problem, labelled, guessed } = (checked = result);
  columns = result.columns ?? [];
  roles = roles || guessed ? used(columns) : null;
  if (labelled !== undefined) form.purpose.value = labelled ? "learn" : "predict";
  showColumns();
  fill($("upload-verdict"), verdict(result));
  const flags = [...(problem ?? "").matchAll(FLAG)].map(([, , flag]) => flag.replace("-", "_"));
  $("file-options").open ||= flags.some((flag) => OPTIONS.includes(flag));
  refresh();
}

// What keeps the file from being used, other than its own faults.
function obstacle() {
  if (teaching()) return checked?.known > 0 && checked.known === checked.rows && "Nothing new to teach";
  if (!model.serving) return "Waiting for a worker…";
  return !model.isTrained && "The model must be taught before it can label";
}

function refresh() {
  $("upload-by").hidden = !teaching();
  $("upload-start").disabled = !checked?.rows || Boolean(obstacle());
  fill($("upload-start"), obstacle() || (teaching() ? "Teach these rows" : "Label and download"));
  if (taught) fill($("upload-progress"), taught.outcome(inPageTerms));
}

async function teachRows() {
  const source = `${file.name.slice(0, 80)}, ${date(Date.now() / 1000)}`;
  const machine = $("upload-machine").checked;
  const response = await request(address("learn", { source, machine }), { method: "POST", body: file });
  await (taught = new Teaching(source)).follow(response, refresh);
}

async function labelRows() {
  const response = await request(address("predict"), { method: "POST", body: file });
  const { labelled, rows, name, notes } = JSON.parse(response.headers.get("Streamclf-Summary"));
  const download = el(
    "a",
    { href: URL.createObjectURL(await response.blob()), download: name, className: "primary" },
    "Download again",
  );
  download.click();
  const rest = rows > labelled && " The label is empty where the model gave no answer.";
  fill(
    $("upload-progress"),
    el("p", {}, `Labelled ${count(labelled)} of ${plural(rows, "row")}, in `, quoted(name), ".", rest),
    notes.filter((each) => !checked.notes.includes(each)).map((each) => note(inPageTerms(each))),
    download,
  );
}

form.onsubmit = (event) => event.preventDefault();
$("upload-start").onclick = once(async () => {
  $("file").disabled = form.inert = true;
  fill($("upload-progress"), note("Sending the file…"));
  try {
    await (teaching() ? teachRows() : labelRows());
    form.hidden = true;
  } catch (cause) {
    const isUnknown = teaching() && (taught || cause.unanswered);
    taught = null;
    fill(
      $("upload-progress"),
      error(inPageTerms(cause.message), isUnknown && " The rows may have been learnt: see the sources under Examples."),
    );
  }
  $("file").disabled = form.inert = false;
});

form.onchange = ({ target }) => {
  if (target.id === "upload-machine") return;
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
  check(model.can("learn") && model.can("predict"));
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
