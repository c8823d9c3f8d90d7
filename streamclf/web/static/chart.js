// A line chart in SVG, drawn at the size of its box, with the values under the pointer read out above it.
import { el, empty, fill, span } from "./dom.js";

const HEIGHT = 190;
const PAD = { left: 42, right: 8, top: 10, bottom: 24 };

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// The first of `steps` that cuts `length` into at most `parts`.
const stepFor = (length, parts, steps) => steps.find((step) => length / step <= parts) ?? steps.at(-1);
const ROUND = Array.from({ length: 12 }, (_, power) => [1, 2, 5].map((digit) => digit * 10 ** power)).flat();

function ticks(from, to, step) {
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, n) => (first + n) * step);
}

// Returns a function that draws rows of [x, y for each series], and labelled marks at some x.
// Without a pointer it reads out the last row, or shows the caption if there is one.
// The line breaks where rows are over `x.gap` apart. `chosen` gets the row that is clicked.
export function lineChart(box, { series, x, y, placeholder, caption, chosen }) {
  let rows = [];
  let marks = [];
  let pointer = null;
  let read = null;

  function draw() {
    if (rows.length < 2 || rows[0][0] === rows.at(-1)[0]) return fill(box, empty(placeholder));
    if (!box.clientWidth) return; // Its page is hidden.
    const width = box.clientWidth;
    const [left, right] = [x.from ?? rows[0][0], rows.at(-1)[0]];
    const highest = y.to ?? Math.max(1, ...rows.flatMap((row) => row.slice(1)));
    const yStep = y.step ?? stepFor(highest, 4, ROUND);
    const top = Math.ceil(highest / yStep) * yStep;
    const px = (value) => PAD.left + ((value - left) / (right - left)) * (width - PAD.left - PAD.right);
    const py = (value) => HEIGHT - PAD.bottom - (value / top) * (HEIGHT - PAD.top - PAD.bottom);
    const upright = (at, kind) => svg("line", { class: kind, x1: px(at), x2: px(at), y1: py(0), y2: py(top) });
    const text = (content, x, y, anchor) => svg("text", { x, y, "text-anchor": anchor }, content);
    const distance = (row) => Math.abs(px(row[0]) - pointer);
    read = pointer === null ? rows.at(-1) : rows.reduce((a, b) => (distance(b) < distance(a) ? b : a));

    const grid = ticks(0, top, yStep).flatMap((value) => [
      svg("line", { class: "grid", x1: px(left), x2: px(right), y1: py(value), y2: py(value) }),
      text(y.tick(value), PAD.left - 8, py(value) + 4, "end"),
    ]);
    const axis = ticks(left, right, stepFor(right - left, width / 90, x.steps ?? ROUND))
      .filter((value) => px(value) < width - 24)
      .map((value) => text(x.tick(value), px(value), HEIGHT - 5, "middle"));
    const flags = marks.flatMap(([at, label]) => [upright(at, "mark"), text(label, px(at) - 4, py(0) - 6, "end")]);
    const joined = (at) => at > 0 && rows[at][0] - rows[at - 1][0] <= (x.gap ?? Infinity);
    const lines = series.map((_, n) =>
      svg(
        "g",
        { class: `series-${n}` },
        svg("path", { d: rows.map((row, at) => `${joined(at) ? "L" : "M"}${px(row[0])},${py(row[n + 1])}`).join("") }),
        svg("circle", { cx: px(read[0]), cy: py(read[n + 1]), r: 3.5 }),
      ),
    );
    const legend = series.map((name, n) => span(`key series-${n}`, el("b", {}, y.value(read[n + 1])), ` ${name}`));
    const readout = [...legend, span("note", x.value(read[0]))];
    fill(
      box,
      el("p", { className: "legend" }, caption && pointer === null ? span("note", caption) : readout),
      svg(
        "svg",
        { width, height: HEIGHT, role: "img", "aria-label": series.join(" and ") },
        ...[grid, axis, flags, pointer === null ? [] : upright(read[0], "grid"), lines].flat(),
      ),
    );
  }

  function point(at) {
    pointer = at;
    draw();
  }

  box.onpointermove = (event) => point(event.clientX - box.getBoundingClientRect().left);
  box.onclick = (event) => {
    box.onpointermove(event);
    if (read) chosen?.(read);
  };
  box.onpointerleave = () => point(null);
  addEventListener("resize", draw);
  return (newRows, newMarks = []) => {
    [rows, marks] = [newRows, newMarks];
    draw();
  };
}
