// Draws the texts of an event: folded if they are long, with what is being searched for marked.
import { h } from "./dom.js";
import { count } from "./format.js";

// Text past either of these is folded.
const foldLines = 14,
  foldLength = 1800;
// Long text is cut into pieces, so that the browser lays out only those in view.
const pieceLength = 16384;
// maxMarks bounds the hits that are marked in one event.
export const maxMarks = 1000;

export function badgeIf(shown, text, tone = "") {
  return Boolean(shown) && h(`span.badge.${tone}`, text);
}

export function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export function pretty(text) {
  const parsed = parse(text);
  return typeof parsed === "object" ? JSON.stringify(parsed, null, 2) : text;
}

// fold hides text behind a heading.
export function fold(heading, context, text, style = "code") {
  return text && h("details", h("summary", heading), block(style, text, context));
}

export function block(style, text, context) {
  if (!text) return null;
  text = text.replace(/\n$/, "");
  const lines = text.split("\n", foldLines + 1).length;
  const long = lines > foldLines || text.length > foldLength;
  const content =
    text.length > 4 * pieceLength
      ? pieces(text, context.words).map((piece) => h(".piece", highlight(piece, context)))
      : highlight(text, context);
  const element = h(
    `.text.${style}.${long ? "long" : ""}`,
    h("div", content),
    long && h("button.more", { onclick: () => element.classList.remove("long") }, `Show all ${count(text.length, "character")}`),
  );
  return element;
}

// uncover opens whatever hides an element of a text.
export function uncover(element) {
  element.closest(".text")?.classList.remove("long");
  element.closest(".piece")?.classList.add("laid-out");
  element.closest("details")?.setAttribute("open", "");
}

// pieces cuts after a line where it can, and never within a hit.
function pieces(text, words) {
  const list = [];
  for (let start = 0; start < text.length; ) {
    const piece = text.slice(start, start + pieceLength);
    let end = start + (piece.lastIndexOf("\n") + 1 || piece.length);
    if (words) {
      const near = Math.max(end - words.length + 1, start);
      const straddling = text.slice(near, end + words.length - 1).search(patternOf(words));
      if (straddling >= 0) end = near + straddling + words.length;
    }
    list.push(text.slice(start, end));
    start = end;
  }
  return list;
}

function patternOf(words) {
  return new RegExp(words.replace(/[.*+?^${}()|[\]\\]/g, "\\$&"), "giu");
}

// highlight marks context.words in a text, and takes each mark from context.marksLeft.
export function highlight(text = "", context) {
  if (!context.words) return text;
  const parts = [];
  let from = 0;
  for (const match of text.matchAll(patternOf(context.words))) {
    if (context.marksLeft === 0) break;
    context.marksLeft--;
    parts.push(text.slice(from, match.index), h("mark", match[0]));
    from = match.index + match[0].length;
  }
  return [parts, text.slice(from)];
}
