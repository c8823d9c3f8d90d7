// The page of remembered examples: searching them, beside the suspects and the sources.
import { query } from "./api.js";
import { $, actions, button, el, empty, excerpt, fill, note, option, quoted, spelt } from "./dom.js";
import { erase, listed, loader } from "./example.js";
import { count, plural } from "./format.js";
import { once } from "./input.js";
import { model } from "./model.js";
import { showSources } from "./sources.js";
import { showSuspects } from "./suspects.js";

const PAGE = 25;
const PAUSE_MS = 200;

const form = $("example-search");
const conditions = () => Object.fromEntries(new FormData(form));
let offset = 0;
let loaded = null; // The state of the model when the lists were read.
let timer;

// A confusion counts samples, of which the memory may have lost some.
function missing(total) {
  const { label, predicted, recent, ...others } = conditions();
  const pair = model.status.confusions.find((each) => each.label === label && each.predicted === predicted);
  const applies = recent && pair?.count > total && !Object.values(others).some(Boolean);
  return (
    applies &&
    ` Of the ${plural(pair.count, "sample")} with this mistake, the model no longer remembers ${count(pair.count - total)}.`
  );
}

function found({ examples, total, next }) {
  if (!examples.length && offset) return void turnTo(offset - PAGE); // The last one on this page has gone.
  if (!examples.length)
    return empty(model.status.remembered ? "No remembered example matches." : "No examples yet.", missing(0));
  const place = `${count(offset + 1)} to ${count(offset + examples.length)} of ${plural(total, "remembered example")}, newest first.`;
  return [
    el(
      "ul",
      { className: "examples" },
      examples.map((example) => listed(example)),
    ),
    el(
      "div",
      { className: "about" },
      note(place, missing(total)),
      actions(
        offset > 0 && button("Newer", () => turnTo(offset - PAGE)),
        next != null && button("Older", () => turnTo(next)),
      ),
    ),
  ];
}

const showExamples = loader(
  $("example-list"),
  () => `examples?${query({ ...conditions(), offset, limit: PAGE, newest: true })}`,
  found,
);

function turnTo(start) {
  offset = Math.max(0, start);
  showExamples();
}

function offer(select, all, values, chosen = select.value, named = spelt) {
  fill(
    select,
    option("", all),
    [...new Set([...values, chosen])].filter(Boolean).map((value) => option(value, named(value))),
  );
  select.value = chosen;
}

function showFilters(parameters) {
  const { labels, sources, holds } = model.status;
  for (const [name, all, values] of [
    ["label", "Any label", labels],
    ["predicted", "Any answer", labels],
    ["source", "Any source", sources],
  ]) {
    offer(form[name], all, Object.keys(values).sort(), parameters && (parameters.get(name) ?? ""));
  }
  const numbers = holds.map((hold) => String(hold.number));
  offer(form.hold, "Any hold, or none", numbers, parameters && (parameters.get("hold") ?? ""), (n) => `Hold ${n}`);
  form.hold.hidden = form.hold.length < 2;
}

// The log's length changes at once, but the status may lag an entry behind in what has been learnt.
const state = ({ appended, counters, backlog, learned }) =>
  `${appended - counters.summaries} ${backlog.train > 1 && learned}`;

// The lists do not move under the pointer when others teach the model. They say that it has changed.
function refresh() {
  showFilters();
  showSources();
  if (loaded?.serving !== model.serving) {
    loaded = { serving: model.serving, state: state(model.status) };
    showExamples();
    showSuspects();
  }
  $("examples-reload").hidden = loaded.state === state(model.status);
}

function enter(parameters) {
  showFilters(parameters);
  for (const name of ["held", "recent"]) form[name].checked = parameters.has(name);
  for (const name of ["words", "id"]) form.elements[name].value = parameters.get(name) ?? "";
  [offset, loaded] = [0, null];
  fill($("example-list"), empty("Searching…"));
  fill($("suspects"), empty("Searching…"));
}

form.oninput = () => {
  history.replaceState(null, "", `#examples?${query(conditions())}`);
  $("example-list").ariaBusy = true;
  clearTimeout(timer);
  timer = setTimeout(turnTo, PAUSE_MS, 0);
};
form.onsubmit = (event) => event.preventDefault();
$("examples-reload").onclick = () => {
  loaded = null;
  refresh();
};
$("erase-form").onsubmit = once(async ({ target }) => {
  const [by, value] = [target.by.value, target.what.value.trim()];
  const what = by === "id" ? ["every text that has had the id ", quoted(value)] : excerpt({ text: value });
  if (await erase(() => ({ [by]: value }), what)) target.what.value = "";
});
addEventListener("modelchange", () => (loaded = null));
addEventListener("erasure", () => {
  loaded = null;
  for (const list of ["example-list", "suspects"]) fill($(list), empty("Searching…"));
});

export const examples = { enter, refresh };
