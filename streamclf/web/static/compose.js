// Typing an item: a text, and any named fields.
import { $, button, el, fill, option } from "./dom.js";
import { model } from "./model.js";

// A field that is typed as a number or a truth value is sent as one, as a program would send it.
const typed = (value) => (/^(-?(0|[1-9]\d{0,14})(\.\d+)?|true|false)$/.test(value) ? JSON.parse(value) : value);

// Adds the means to name fields after a textarea. `read()` gives the item, or null while it is blank.
export function composer(textarea, changed = () => {}) {
  const rows = el("div", { className: "fields" });
  const add = () => {
    const inputs = ["Field", "Value"].map((name) =>
      el("input", { placeholder: name, ariaLabel: name, autocapitalize: "none", oninput: changed }),
    );
    const remove = () => {
      line.remove();
      changed();
    };
    const line = el("div", {}, inputs, Object.assign(button("×", remove, "close"), { ariaLabel: "Remove this field" }));
    rows.append(line);
    fill(
      $("field-names"),
      model.status.fields.map((name) => option(name)),
    );
    inputs[0].setAttribute("list", "field-names");
    inputs[0].focus();
  };
  textarea.after(rows, button("Add a field", add, "plain add-field"));
  textarea.oninput = changed;

  return {
    read() {
      const pairs = [...rows.children].map(({ children: [name, value] }) => [name.value.trim(), value.value.trim()]);
      const fields = pairs.filter((pair) => pair.every(Boolean)).map(([name, value]) => [name, typed(value)]);
      const text = textarea.value.trim() ? textarea.value : undefined;
      return text || fields.length ? { text, fields: fields.length ? Object.fromEntries(fields) : undefined } : null;
    },
    clear() {
      textarea.value = "";
      for (const line of rows.children) line.children[1].value = "";
    },
  };
}
