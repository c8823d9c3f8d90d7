// Building the page. Strings only ever become text nodes, so that users' text stays text.
import { NONE, percent, shortened } from "./format.js";
import { once } from "./input.js";

export const $ = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

// `key` names what a node stands for, so that `fill` never turns one thing's row into another's.
export function el(tag, { key, ...properties }, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  if (key !== undefined) node.dataset.key = key;
  node.append(...present(children));
  return node;
}

// Give a node these children, changing only what differs: a refresh must not take the focus or swallow a click.
// The children are used up, so each call needs new ones.
export function fill(node, ...children) {
  const fresh = [...el("div", {}, ...children).childNodes];
  while (node.childNodes.length > fresh.length) node.lastChild.remove();
  fresh.forEach((child, n) => (node.childNodes[n] ? update(node.childNodes[n], child) : node.append(child)));
}

function update(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.dataset?.key !== fresh.dataset?.key) return old.replaceWith(fresh);
  if (old instanceof Text) return old.data === fresh.data || (old.data = fresh.data);
  if (old.open) fresh.open = true; // What a person has unfolded stays so.
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const handler of ["onclick", "onchange"]) old[handler] = fresh[handler];
  fill(old, ...fresh.childNodes);
}

export const span = (className, ...children) => el("span", { className }, ...children);
export const note = (...children) => el("p", { className: "note" }, ...children);
export const empty = (...children) => el("p", { className: "empty" }, ...children);
export const error = (...children) => el("p", { className: "error" }, ...children);
export const code = (text) => el("code", {}, text);
export const link = (href, ...children) => el("a", { href }, ...children);
export const option = (value, name = value) => el("option", { key: value, value }, name);

export const button = (name, action, className = "") =>
  el("button", { type: "button", className, onclick: once(action) }, name);
export const actions = (...buttons) => span("actions", ...buttons);

// <bdi> keeps right-to-left text from reordering what stands around it.
export const quoted = (text, className = "") => el("bdi", { className }, text);
export const spelt = (label) => (label === NONE ? "none of these" : String(label));
// A long label wraps at its separators.
export const labelName = (label) =>
  el(
    "bdi",
    {},
    spelt(label)
      .split(/(?<=[_/.:])/)
      .map((part) => [part, el("wbr", {})]),
  );
export const tag = (label) => el("bdi", { className: "tag", title: spelt(label) }, spelt(label));
// One label, or the list that a model of tags has.
export const tags = (labels) =>
  [labels].flat().length ? [labels].flat().map((label, n) => [n > 0 && " ", tag(label)]) : "no tags";

// A request has `text` and `fields`. An example has only `text`, which may be a string, tokens or named fields.
export function parts({ text, fields }) {
  const { text: main, ...named } = {
    ...(text instanceof Object && !Array.isArray(text) ? text : { text: text || null }),
    ...fields,
  };
  return [
    Array.isArray(main) ? main.join(" ") : String(main ?? ""),
    Object.entries(named).filter(([, value]) => value !== null),
  ];
}

// The whole of a request or an example.
export function content(item) {
  const [text, fields] = parts(item);
  const field = ([name, value]) =>
    el("div", { className: "field" }, quoted(name, "note"), el("div", { dir: "auto" }, String(value)));
  return text || fields.length ? [fields.map(field), text && el("div", { dir: "auto" }, text)] : "(a vector)";
}

// The same in a few words.
export function summary(item, most = 40) {
  const [text, fields] = parts(item);
  return (
    shortened([text, ...fields.map(([, value]) => String(value))].filter(Boolean).join(" · "), most) || "(a vector)"
  );
}
export const excerpt = (item) => ["“", quoted(summary(item), "excerpt"), "”"];

export function rate(share) {
  const bar = span("");
  bar.style.width = `${Math.round(100 * (share ?? 0))}%`;
  return span("rate", span("meter", bar), percent(share));
}

export const row = (key, ...cells) =>
  el(
    "tr",
    { key },
    cells.map((cell) => el("td", {}, cell)),
  );
export const table = (names, rows) =>
  el(
    "table",
    {},
    el(
      "thead",
      {},
      el(
        "tr",
        {},
        names.map((name) => el("th", { scope: "col" }, name)),
      ),
    ),
    el("tbody", {}, rows),
  );
