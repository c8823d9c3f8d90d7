// The box to try a text. What it shows is always the answer to the text that stands in it.
import { composer } from "./compose.js";
import { askLabel } from "./dialogs.js";
import { $, empty, error, fill } from "./dom.js";
import { explained } from "./explanation.js";
import { model } from "./model.js";
import { teachExample } from "./teach.js";

const PAUSE_MS = 250;

const item = composer($("trial-text"), edited);
let timer;
let asking = null; // Aborts the question that is under way.
let answered = null; // The version of the model that gave the answer on show.

function edited() {
  asking?.abort();
  asking = answered = null;
  clearTimeout(timer);
  timer = setTimeout(refreshTrial, PAUSE_MS);
  wait();
}

function wait() {
  $("trial-correct").hidden = true;
  const words = model.serving
    ? model.status.exists
      ? "Asking the model…"
      : "There is no model to ask."
    : model.reachable
      ? "Waiting for a worker…"
      : "Waiting for the server…";
  fill($("trial"), empty(item.read() ? words : "The answer appears as you type, with the words that decided it."));
}

// Ask, unless the answer on show is the one that this model would give.
export async function refreshTrial() {
  const [asked, version] = [item.read(), model.version];
  // A request would make a model that has just been deleted.
  if (!asked || !model.serving || !model.status.exists) {
    answered = null;
    return wait();
  }
  if (asking || answered === version) return;
  const { signal } = (asking = new AbortController());
  const [answer, cause] = await model.ask({ ...asked, explain: true, top: model.tags ? 6 : 3 }, signal).then(
    (found) => [found],
    (found) => [null, found],
  );
  if (signal.aborted) return;
  asking = null;
  answered = cause && cause.status !== 422 ? null : version;
  fill($("trial"), cause ? error(cause.message) : explained(asked, answer));
  $("trial-correct").hidden = !answer || !model.can("learn");
  $("trial-correct").onclick = async () => {
    const label = await askLabel(asked, answer.scores, answer.labels);
    if (label !== undefined) teachExample(asked, label, "correction");
  };
  if (answer && model.version !== version) refreshTrial();
}
