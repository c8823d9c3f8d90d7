// The model that the page is about: its last known status, calls to it, and what the signed-in person may do.
import { call } from "./api.js";
import { NONE, labelKey } from "./format.js";

const WORKER_SECONDS = 70; // The server itself gives up on a worker after 60.

// How many entries of the training log the status covers.
export const applied = ({ appended, backlog }) => appended - backlog.train;

export const model = {
  name: null,
  names: [], // Of all the models that this person may use.
  status: null,
  reachable: false, // Whether the last attempt to read the status succeeded.
  me: null,
  refresh: () => {}, // Reads the status now, and not at the next turn.

  path: (path) => `v1/models/${encodeURIComponent(model.name)}/${path}`,
  call: (path, options) => call(model.path(path), options),
  read: (path, signal) => model.call(path, { seconds: WORKER_SECONDS, signal }),
  post: (path, body, signal) => model.call(path, { method: "POST", body, seconds: WORKER_SECONDS, signal }),
  configure: (body) => model.call("settings", { method: "PATCH", body }),
  // Our own questions are not traffic: they stay out of the review queue and the counters.
  ask: (body, signal) => model.post("predict", { ...body, review: false, counted: false }, signal),

  can: (permission) => [permission, "admin"].some((each) => model.me.can.includes(each)),
  // The fields of a message that gives this label, or these tags.
  labelling: (label, source = model.source) => ({ [Array.isArray(label) ? "labels" : "label"]: label, source }),

  get source() {
    return localStorage.source || model.me.name || "dashboard";
  },
  get serving() {
    return model.reachable && model.status.workers.some((worker) => worker.state === "serving");
  },
  // Differs whenever the model's answers may, and whenever it comes back after an outage.
  get version() {
    const { learned, settings } = model.status;
    return JSON.stringify([model.serving, learned, applied(model.status), settings]);
  },
  get tags() {
    return model.status.settings?.method === "tags";
  },
  get isTrained() {
    return Object.keys(model.status.labels).length >= (model.tags ? 1 : 2);
  },
  // What `status.accuracy` measures.
  get score() {
    return model.tags ? "Micro F1" : "Accuracy";
  },
  get takesNewLabels() {
    return !model.status.settings?.allowed_labels.length;
  },
  // The name that a label goes by now, or null if it is retired.
  presentName(label, { aliases } = model.status) {
    return Object.hasOwn(aliases, labelKey(label)) ? aliases[labelKey(label)] : label;
  },
  // Those that can be given, in order.
  get labels() {
    const allowed = () => new Set(model.status.settings.allowed_labels.map((label) => model.presentName(label)));
    const labels = model.takesNewLabels ? Object.keys(model.status.labels) : [...allowed()];
    return labels
      .filter((label) => label !== null && label !== NONE)
      .map(String)
      .sort((a, b) => a.localeCompare(b, undefined, { numeric: true }));
  },
};
