// Keeps a name in a right-to-left script, or one with direction controls, from reordering the text around it.

const CONTROL = /(\p{Bidi_Control})/gu;
// The blocks that Unicode sets aside for right-to-left scripts.
const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]/u;
// A sentence does not mark its names, so each word stands for one. The sentence's punctuation is no part of it.
const LETTER = String.raw`[^\s,;:()[\]"'=]`;
const WORD = `${LETTER}+(?<![.?!])`;
// Right-to-left words with only a space between them are one name or comment, and would read backwards if parted.
const RIGHT_TO_LEFT_WORD = `(?=${LETTER}*${RIGHT_TO_LEFT.source})${WORD}`;
const NAME = new RegExp(`(${RIGHT_TO_LEFT_WORD}(?: ${RIGHT_TO_LEFT_WORD})*|${WORD})`, "gu");

const escape = (control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, "0")}`;

function element(tag, ...content) {
  const made = document.createElement(tag);
  made.append(...content);
  return made;
}

export const canReorder = (text) => RIGHT_TO_LEFT.test(text) || text.search(CONTROL) >= 0;

/** Each control gets a box of its own, where it has no effect. It shows as an escape, and is copied as itself. */
export const boxControls = (text) =>
  text.split(CONTROL).map((part, at) => {
    if (at % 2 === 0) return part;
    const box = element("span", part);
    box.dataset.control = escape(part);
    return box;
  });

/** One element that reads left to right, in which each right-to-left name is isolated. */
export function isolatedWords(text) {
  const parts = text.split(NAME).map((part) => (canReorder(part) ? element("bdi", ...boxControls(part)) : part));
  return Object.assign(element("span", ...parts), { dir: "ltr" });
}

/** The same for places that take only a string, such as a tooltip, the window's title or a chart. */
export function plainText(text) {
  if (!canReorder(text)) return text;
  const isolate = (name) => (RIGHT_TO_LEFT.test(name) ? `\u2068${name}\u2069` : name);
  return `\u200e${text.replace(CONTROL, escape).replace(NAME, isolate)}`;
}
