import { h } from "./dom.js";
import { count, number } from "./format.js";

// pager says which rows of a list are shown, and calls go with the first row of another page. growing means that the
// total is not final.
export function pager({ from, total, size, noun, growing }, go) {
  if (total === 0) return null;
  const whole = `${growing ? "at least " : ""}${count(total, noun)}`;
  if (total <= size && from === 0) return h(".pager", h("span.muted", whole));
  const lastPage = total - 1 - ((total - 1) % size);
  const step = (text, key, enabled, to) => h("button", { disabled: !enabled, "data-key": key, onclick: () => go(to) }, text);
  return h(
    ".pager",
    step("Previous", "[", from > 0, Math.min(Math.max(from - size, 0), lastPage)),
    h("span.muted", from < total && `${number(from + 1)}–${number(Math.min(from + size, total))} of `, whole),
    step("Next", "]", from + size < total, from + size),
  );
}
