// The dashboard: chooses the model, and keeps every panel fresh while the page is visible.
import { call, modelApi } from "./api.js";
import { $, el, fill } from "./dom.js";
import { showLabels } from "./labels.js";
import { showOverview } from "./overview.js";
import { Review } from "./review.js";
import { advice, showService } from "./service.js";
import { startTrial } from "./trial.js";

const REFRESH_MS = 2000;
const pause = () => new Promise((resolve) => setTimeout(resolve, REFRESH_MS));

function announce(state, content) {
  fill($("banner"), content);
  $("banner").className = state;
  $("live").className = `state ${state}`;
  fill($("live"), { serving: "Live", starting: "No worker", down: "Offline" }[state]);
}

async function listModels() {
  for (;;) {
    try {
      return await call("");
    } catch (error) {
      announce("down", error.message);
      await pause();
    }
  }
}

// The cookie has taken the token's place, so keep it out of the address bar.
const address = new URL(location);
address.searchParams.delete("token");
history.replaceState(null, "", address);

const models = await listModels();
const model = address.searchParams.get("model") ?? models[0];
document.title = `${model} · streamclf`;
fill($("model"), [...new Set([...models, model])].map((name) => el("option", { value: name }, name)));
$("model").value = model;
$("model").onchange = () => (location.search = new URLSearchParams({ model: $("model").value }));

const api = modelApi(model);
const review = new Review(api, startTrial(api));

async function refresh() {
  const paths = ["status", "throughput", "review", "rejected?limit=20"];
  const [status, throughput, queue, rejected] = await Promise.all(paths.map(api.get));
  document.querySelector("main").hidden = false;
  announce(status.workers.length ? "serving" : "starting", advice(status));
  showOverview(status, throughput);
  review.show(status, queue);
  showLabels(status);
  showService(status, rejected);
}

for (;;) {
  if (!document.hidden) await refresh().catch((error) => announce("down", error.message));
  await pause();
}
