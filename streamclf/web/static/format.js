// Values as people read them. Numbers are rounded as `streamclf status` rounds them.

export const NONE = "__none__"; // The label for "none of these".

export const count = (n) => n.toLocaleString("en", { maximumFractionDigits: n < 10 ? 1 : 0 });
export const compact = (n) => n.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const percent = (share, digits = 0) => (share == null ? "–" : `${(100 * share).toFixed(digits)}%`);
export const exactly = (share) => `${Number((100 * share).toFixed(2))}%`;
export const range = ([low, high]) => `${percent(low)} to ${percent(high)}`;
export const estimate = (share, interval) => percent(share) + (interval ? ` (${range(interval)})` : "");
export const megabytes = (bytes) =>
  `${(bytes / 1e6).toLocaleString("en", { minimumFractionDigits: 1, maximumFractionDigits: 1 })} MB`;
export const clock = (seconds) => new Date(seconds * 1000).toLocaleTimeString("en-GB");
export const date = (seconds) =>
  new Date(seconds * 1000).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" });
export const shortened = (text, most) => (text.length > most ? `${text.slice(0, most).toWellFormed()}…` : text);
export const total = (counts) => Object.values(counts).reduce((a, b) => a + b, 0);

export function duration(seconds) {
  const units = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
  ];
  const [size, name] = units.find(([size]) => seconds >= size) ?? [1, "s"];
  return `${Math.max(0, Math.floor(seconds / size))} ${name}`;
}

// Best first. JavaScript would put labels that look like integers in numeric order.
export const ranked = (scores) => Object.entries(scores).sort((a, b) => b[1] - a[1]);

// What the spellings of one label share. Going by way of upper case folds ß and the like, as the server does.
export const labelKey = (label) =>
  String(label).normalize("NFKC").toUpperCase().toLowerCase().replaceAll("ς", "σ").normalize("NFKC").trim();

// What people type for a label: "Card arrival" for card_arrival.
export const folded = (label) =>
  String(label)
    .normalize("NFKC")
    .toLowerCase()
    .replace(/[\s_\-./:]+/g, " ")
    .trim();
const bare = (text) =>
  folded(text)
    .normalize("NFD")
    .replace(/[\u0300-\u036f]/g, "")
    .normalize("NFC");
export const matches = (label, typed) =>
  bare(typed)
    .split(" ")
    .every((word) => bare(label).includes(word));

export const randomName = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
