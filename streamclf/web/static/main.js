// The dashboard: chooses the model and the page, and keeps that page fresh while it is visible.
import { admin } from "./admin.js";
import { call, pause } from "./api.js";
import { askText, notify } from "./dialogs.js";
import { $, fill, option, span } from "./dom.js";
import { examples } from "./examples.js";
import { showChecking, showHealth, showNoModel, showOutage } from "./health.js";
import { history as historyPage } from "./history.js";
import { once } from "./input.js";
import { labels } from "./labels.js";
import { model } from "./model.js";
import { overview } from "./overview.js";
import { routing } from "./routing.js";
import "./teach.js";
import { files } from "./upload.js";

const REFRESH_MS = 2000;
const PATIENCE = { seconds: 5 }; // Past this, what is shown is no longer live.

// A page has `refresh()`, and may have `enter(parameters)` and `leave()`.
const PAGES = { overview, files, examples, labels, routing, history: historyPage, admin };
let page = null;
let signingOut = false;

// The cookie has taken the token's place, so keep it out of the address bar.
const address = new URL(location);
address.searchParams.delete("token");
history.replaceState(null, "", address);

async function insist(path) {
  for (;;) {
    try {
      return await call(path, PATIENCE);
    } catch (error) {
      showOutage(error);
      await pause(REFRESH_MS);
    }
  }
}

function listModels(names) {
  if ($("model").value === model.name && names.join() === model.names.join()) return; // There may be thousands.
  model.names = names;
  fill(
    $("model"),
    [...new Set([...names, model.name])].filter(Boolean).map((name) =>
      Object.assign(option(name, names.includes(name) ? name : `${name} (none)`), {
        defaultSelected: name === model.name,
      }),
    ),
  );
}

function route() {
  const [wanted, parameters] = location.hash.slice(1).split("?");
  const tabs = [...$("pages").children].filter((tab) => !tab.hidden);
  const current = tabs.find((tab) => tab.hash === `#${wanted}`) ?? tabs[0];
  for (const tab of $("pages").children) {
    tab.ariaCurrent = tab === current ? "page" : null;
    $(`${tab.hash.slice(1)}-page`).hidden = tab !== current;
  }
  scrollTo(0, 0);
  page?.leave?.();
  page = PAGES[current?.hash.slice(1)];
  page?.enter?.(new URLSearchParams(parameters));
  draw();
}

function draw() {
  if (!model.name) showNoModel();
  else if (model.reachable) showHealth();
  page?.refresh();
}

const lastErasure = ({ changes }) => changes.findLast(({ op }) => op === "erase")?.entry;

// An answer counts unless a later one has come first. Waiting for the latest alone would starve on a slow line.
let [asked, answered] = [0, 0];
model.refresh = async () => {
  const turn = ++asked;
  const reading = Promise.all([call("v1/models", PATIENCE), model.name && model.call("status", PATIENCE)]);
  const [result, error] = await reading.then(
    (both) => [both],
    (cause) => [null, cause],
  );
  if (turn < answered || signingOut) return;
  answered = turn;
  model.reachable = !error;
  if (error) return showOutage(error);
  const isErasure = model.status && lastErasure(result[1]) !== lastErasure(model.status);
  model.status = result[1];
  if (isErasure) dispatchEvent(new Event("erasure"));
  listModels(result[0]);
  onhashchange = route;
  try {
    if (page) draw();
    else route();
  } catch (fault) {
    showOutage(fault); // Or the page would stand still under "Live".
    reportError(fault);
  }
};

$("model").onchange = () =>
  location.assign(`?${new URLSearchParams({ model: $("model").value })}${location.hash.split("?")[0]}`);
$("sign-out").onclick = once(async () => {
  signingOut = true;
  await Promise.race([page?.leave?.(), pause(1000 * PATIENCE.seconds)]); // Releasing a request needs the session.
  try {
    await call("session", { method: "DELETE" });
    location.reload();
  } catch (error) {
    signingOut = false;
    notify(span("error", "You are still signed in. ", error.message));
  }
});
$("source").onclick = async () => {
  const words =
    "The labels that you give carry this name as their source, so that they can be found and removed together.";
  localStorage.source =
    (await askText("Your name", words, { value: model.source, verb: "Save" })) ?? localStorage.source ?? "";
  fill($("source"), `Labelling as ${model.source}`);
};
document.onvisibilitychange = () => {
  if (document.hidden || !model.status) return;
  showChecking();
  model.refresh();
};

model.me = await insist("v1/me");
const names = await insist("v1/models");
model.name = address.searchParams.get("model") ?? names[0] ?? model.me.model;
listModels(names);
document.title = [model.name, "streamclf"].filter(Boolean).join(" · ");
$("api").search = model.name ? new URLSearchParams({ model: model.name }) : "";
fill($("source"), `Labelling as ${model.source}`);
for (const node of document.querySelectorAll("[data-needs]")) {
  const needs = node.dataset.needs.split(" ");
  node.hidden = needs[0] === "administrator" ? !model.me.administrator : !needs.some(model.can);
}
for (const tab of $("pages").children) tab.hidden ||= !model.name && tab.hash !== "#admin";

for (;;) {
  if (!document.hidden) await model.refresh();
  await pause(REFRESH_MS);
}
