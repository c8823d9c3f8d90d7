// The state in the header, and the banners: what is wrong, and what to do about it.
import { $, code, el, fill, link } from "./dom.js";
import { clock, count, duration, plural } from "./format.js";
import { model } from "./model.js";

const RECENT_MESSAGES = 5000; // An older drift is left to the history.
const DEFAULT_REDIS = "redis://localhost:6379";

const shellWord = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
const banner = (tone, ...words) => el("p", { className: `banner ${tone}` }, words);

function show(state, name, banners) {
  $("live").className = `state ${state}`;
  fill($("live"), name);
  fill($("banner"), banners);
  document.body.classList.toggle("outdated", state === "down");
}

function startWorker() {
  const { redis } = model.me;
  if (!redis) return "Ask whoever runs this server to start one.";
  const options = [
    model.name !== "default" && ["--model", model.name],
    redis !== DEFAULT_REDIS && ["--redis-url", redis],
  ];
  return ["Start one with ", code(["streamclf", "worker", ...options.filter(Boolean).flat()].map(shellWord).join(" "))];
}

export function showHealth() {
  const { workers, holding, held, holds, stalled, drifts, learned, problem, exists, lengths } = model.status;
  const isAbsent = !exists && !lengths.train && !lengths.predict;
  const history = link("#history", "See the history.");
  const drift = drifts.findLast((each) => !each.undone);
  const untrained = !model.isTrained && !isAbsent && model.can("learn") && location.hash !== "#files";
  const banners = [
    problem && banner("down", problem),
    isAbsent &&
      banner(
        "warning",
        "There is no model ",
        code(model.name),
        ": it has been deleted, or was never made. ",
        model.can("learn") && link("#files", "Teaching it makes a new one."),
      ),
    !workers.length &&
      banner(
        "warning",
        "No worker is serving this model. Labels and requests are queued until one is. ",
        startWorker(),
      ),
    workers.length > 0 &&
      !model.serving &&
      banner("warning", "A worker is starting. Labels and requests are queued until it is ready."),
    holding &&
      banner(
        "warning",
        held ? `Labels are being held back: ${count(held)} so far. ` : "Labels are being held back. ",
        holds.filter((hold) => hold.ongoing).map((hold) => `${hold.explanation} `),
        history,
      ),
    model.status.traffic.changed &&
      !["", "#overview"].includes(location.hash) &&
      banner(
        "warning",
        "The requests are unlike those that the model was measured on. ",
        link("#overview", "See what is new."),
      ),
    drift &&
      learned - drift.at < RECENT_MESSAGES &&
      banner(
        "warning",
        drift.followed
          ? "Labels changed their meaning, and the model has switched to follow them. "
          : "Labels seem to have changed their meaning. The model has not followed. ",
        history,
      ),
    stalled.map((each) =>
      banner(
        "warning",
        "The consumer group ",
        code(each.group),
        ` has held up ${each.stream} for ${duration(each.seconds)}.`,
      ),
    ),
    untrained &&
      banner(
        "",
        `The model needs examples of ${model.tags ? "a tag" : "two labels"}, and knows ${plural(Object.keys(model.status.labels).length, "label")}. `,
        link("#files", "Teach it from a file, or type some."),
        model.can("admin") && [" With no examples yet, ", link("#files", "describe the labels.")],
      ),
  ];
  if (problem) show("waiting", "Problem", banners);
  else if (isAbsent) show("waiting", "No model", banners);
  else if (model.serving) show("serving", "Live", banners);
  else show("waiting", workers.length ? "Starting" : "No worker", banners);
}

export function showOutage(error) {
  const since = model.status && ` What is shown dates from ${clock(model.status.time)}.`;
  const again = error.status === 401 && [
    " ",
    el("a", { href: "", onclick: () => (location.reload(), false) }, "Sign in again."),
  ];
  show(
    "down",
    error.status === 401 ? "Signed out" : error.unanswered ? "Offline" : "Error",
    banner("down", error.message, since, again),
  );
}

export const showChecking = () => show("down", "Checking…", []);
export const showNoModel = () => show("waiting", "No model", banner("", "There is no model that you may use yet."));
