// Saying what the labels mean, so that the model answers before it has any example.
import { askText, perform } from "./dialogs.js";
import { $, tag } from "./dom.js";
import { plural } from "./format.js";
import { model } from "./model.js";

const LONGEST = 2000;

// Each line is a label, and then perhaps a colon or a tab and its description. `labels describe --file` reads the same.
const typed = () =>
  $("described-text")
    .value.split("\n")
    .filter((line) => line.trim())
    .map((line) => line.match(/^\s*(?:- )?(.*?)\s*(?:(?::\s|:$|：|\t)(.*))?$/s))
    .map(([, label, text = ""]) => ({ label, text: text.trim() }));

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

$("described-text").oninput = () => ($("described-save").disabled = !typed().length);
$("described-save").onclick = async () => {
  const descriptions = typed();
  $("described-save").disabled = true;
  const done = `Described ${plural(descriptions.length, "label")}. Try a text on the overview.`;
  if (await perform({ call: () => send(descriptions), done })) $("described-text").value = "";
  $("described-text").oninput();
};
