// Changing the settings that decide which answers are given, with Undo.
import { perform } from "./dialogs.js";
import { labelKey } from "./format.js";
import { model } from "./model.js";

// The value of a setting, or of one label's such as `recall.LABEL`, as `model.configure` takes it.
function valueOf(settings, key) {
  const [, setting, label] = key.match(/^(\w+)\.(.*)/s) ?? [];
  if (label === undefined) return settings[key];
  return Object.entries(settings[setting]).find(([name]) => labelKey(name) === labelKey(label))?.[1] ?? null;
}

// Sends only what it changes, so that what someone else has set meanwhile stays.
export function change(changes, done, saved) {
  const keys = Object.keys(changes);
  let before;
  return perform({
    async call() {
      const { settings } = await model.call("status");
      before = Object.fromEntries(keys.map((key) => [key, settings && valueOf(settings, key)]));
      await model.configure(changes);
      saved?.();
    },
    done,
    async intact() {
      const settings = await model.call("settings");
      return keys.every((key) => valueOf(settings, key) === changes[key]);
    },
    undo: () => model.configure(before),
  });
}
