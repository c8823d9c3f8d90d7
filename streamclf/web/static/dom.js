// Building the page. Strings only ever become text nodes, so that users' text stays text.

export const $ = (id) => document.getElementById(id);

const present = (children) => children.flat().filter((child) => child || child === 0);

export function el(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...present(children));
  return node;
}

// Replace a node's children, unless nothing changed: a refresh should not clear a selection or swallow a click.
export function fill(node, ...children) {
  const fresh = el("div", {}, ...children).childNodes;
  const same = fresh.length === node.childNodes.length && [...fresh].every((n, i) => n.isEqualNode(node.childNodes[i]));
  if (!same) node.replaceChildren(...fresh);
}

export const span = (className, ...children) => el("span", { className }, ...children);
export const note = (...children) => el("p", { className: "note" }, ...children);
export const empty = (...children) => el("p", { className: "empty" }, ...children);
export const code = (text) => el("code", {}, text);

// <bdi> keeps right-to-left text from reordering what stands around it.
export const quoted = (text, className = "") => el("bdi", { className }, text);
// A long label wraps at its separators.
export const labelName = (label) => el("bdi", {}, label.split(/(?<=[_/.:])/).flatMap((part) => [part, el("wbr")]));
export const tag = (label) => el("bdi", { className: "tag", title: label }, label);

export function meter(share) {
  const bar = span("");
  bar.style.width = `${Math.round(100 * (share ?? 0))}%`;
  return span("meter", bar);
}

export const row = (...cells) => el("tr", {}, cells.map((cell) => el("td", {}, cell)));

export const count = (n) => n.toLocaleString("en", { maximumFractionDigits: n < 10 ? 1 : 0 });
export const compact = (n) => n.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const percent = (share, digits = 0) => (share == null ? "–" : `${(100 * share).toFixed(digits)}%`);
export const megabytes = (bytes) => `${count(bytes / 2 ** 20)} MB`;
export const clock = (seconds) => new Date(seconds * 1000).toLocaleTimeString("en-GB");
export const shortened = (text, most) => (text.length > most ? `${text.slice(0, most).toWellFormed()}…` : text);

export function duration(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"]];
  const [size, name] = units.find(([size]) => seconds >= size) ?? [1, "s"];
  return `${Math.max(0, Math.floor(seconds / size))} ${name}`;
}

// Best first. JavaScript would put labels that look like integers in numeric order.
export const ranked = (scores) => Object.entries(scores).sort((a, b) => b[1] - a[1]);
