// How the store's names and numbers read on the page.

const NAMES = { smudge: "smudge cell", platelet: "giant platelet" };

export const SCREENS = { flagged: "Flagged", inconclusive: "Inconclusive", not_flagged: "Not flagged" };
export const STATES = { new: "New", in_review: "In review", signed: "Signed", changed: "Changed since signing" };

export const spaced = (name) => name.replaceAll("_", " ");
export const words = (name) => NAMES[name] ?? spaced(name);
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
export const decimal = (value, digits = 1) => value?.toFixed(digits) ?? "–";
export const interval = (low, high) => (low === null || high - low === 100 ? "" : `${decimal(low)}–${decimal(high)}`);
export const fileName = (path) => path.split("/").slice(-2).join("/");
export const time = (iso) => new Date(iso).toLocaleString("sv", { dateStyle: "short", timeStyle: "short" });

const PLAIN_LETTERS = { ø: "o", ł: "l", đ: "d", ı: "i", ß: "ss", æ: "ae", œ: "oe" };

/** For searching: without case, accents, underscores or spaces. */
export const folded = (text) =>
  text
    .toLowerCase()
    .normalize("NFKD")
    .replace(/[\p{M}\s_]/gu, "")
    .replace(/[øłđıßæœ]/g, (letter) => PLAIN_LETTERS[letter]);
