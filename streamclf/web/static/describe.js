// Saying what the labels mean, so that the model answers before it has any example.
import { askText, perform } from "./dialogs.js";
import { $, tag } from "./dom.js";
import { plural } from "./format.js";
import { model } from "./model.js";

const LONGEST = 2000;

const typed = () => $("described-text").value;
// The server reads the box as `labels describe --file` reads a file. Its messages call it by this name.
const read = (text) => model.post("files/descriptions?name=The%20list", new Blob([text]));

async function send(descriptions) {
  const receipts = await model.post("describe", descriptions);
  const at = receipts.findIndex(({ status }) => status === "rejected");
  if (at >= 0) throw new Error(`${descriptions[at].label}: ${receipts[at].reason}`);
}

export async function describeLabel(label) {
  const value = Object.hasOwn(model.status.descriptions, label) ? model.status.descriptions[label] : "";
  const words = ["What does ", tag(label), " stand for? This counts most while it has few examples."];
  const text = await askText("Describe", words, { value, verb: "Save", maxLength: LONGEST, required: false });
  if (text !== undefined) await perform({ call: () => send([{ label, text }]), done: ["Described ", tag(label), "."] });
}

$("described-text").oninput = () => ($("described-save").disabled = !typed().trim());
$("described-save").onclick = async () => {
  $("described-save").disabled = true;
  const call = async () => {
    const descriptions = await read(typed());
    await send(descriptions);
    return descriptions.length;
  };
  const done = (count) => `Described ${plural(count, "label")}. Try a text on the overview.`;
  if (await perform({ call, done })) $("described-text").value = "";
  $("described-text").oninput();
};
