// Builds elements. Text only ever becomes a text node, so nothing from a task or an agent can be markup.

const controlCharacters = /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g;

// visible spells out control characters and direction overrides, as the terminal commands do.
export function visible(text) {
  return String(text)
    .replaceAll("\r\n", "\n")
    .replace(controlCharacters, (c) => {
      const code = c.charCodeAt(0);
      return code < 256 ? "\\x" + code.toString(16).padStart(2, "0") : "\\u" + code.toString(16).padStart(4, "0");
    });
}

// h("a.big", {href}, ...children) makes an element. Children that are null, undefined or false are left out.
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return populate(document.createElement(tag || "div"), classes, rest);
}

export function svg(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return populate(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, rest);
}

function populate(element, classes, rest) {
  element.classList.add(...classes.filter(Boolean));
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name === "style") {
      for (const [property, setting] of Object.entries(value)) element.style.setProperty(property, setting);
    } else if (name.startsWith("on")) {
      listen(element, name.slice(2), value);
    } else if (value === true) {
      element.setAttribute(name, "");
    } else {
      element.setAttribute(name, name === "title" ? visible(value) : value);
    }
  }
  element.append(...nodes(rest));
  return element;
}

// An element's handlers are kept apart from it, so that patch can swap them.
export const handlers = new WeakMap();

export function listen(element, type, handler) {
  handlers.set(element, { ...handlers.get(element), [type]: handler });
  element.addEventListener(type, callHandler);
}

function callHandler(event) {
  handlers.get(event.currentTarget)?.[event.type]?.(event);
}

export function nodes(children) {
  return children
    .flat(Infinity)
    .filter((c) => c != null && c !== false && c !== "")
    .map((c) => (c instanceof Node ? c : new Text(visible(c))));
}

export function fill(element, ...children) {
  element.replaceChildren(...nodes(children));
  return element;
}

// own looks up only an object's own keys, since a key that a user chose may be "constructor".
export function own(object, key) {
  return object && Object.hasOwn(object, key) ? object[key] : undefined;
}

export function card(title, aside, ...body) {
  return h("section.card", { "data-id": typeof title === "string" && title }, h("header", h("h2", title), aside), body);
}

// table takes headings and rows of cells. A heading that ends in # is over numbers. ids, if given, names each
// row for patch.
export function table(headings, rows, ids) {
  const kind = (i) => (headings[i].endsWith("#") ? ".num" : "");
  const name = (i) => headings[i].replace(/#$/, "");
  const cells = (row) => row.map((cell, i) => h("td" + kind(i), { "data-name": name(i) }, cell));
  return h(
    ".scroll",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          headings.map((_, i) => h("th" + kind(i), name(i))),
        ),
      ),
      h(
        "tbody",
        rows.map((row, i) => h("tr", { "data-id": ids?.[i] }, cells(row))),
      ),
    ),
  );
}

// choice takes options as [value, text]. An address may select a value that is not among them, which is then added.
export function choice(label, offered, selected, onchange) {
  const isSelected = (value) => String(value) === String(selected ?? "");
  const options = offered.some(([value]) => isSelected(value)) ? offered : [...offered, [selected, selected]];
  return h(
    "select",
    { "aria-label": label, "data-id": label, onchange: (e) => onchange(e.target.value) },
    options.map(([value, text]) => h("option", { value, "data-id": value, selected: isSelected(value) }, text)),
  );
}

const typingPause = 200;
const typingTimers = new WeakMap();

// searchBox calls onsearch with the text, without the spaces round it, when the reader pauses or presses Enter. Escape
// empties the box. With a pause of Infinity, it waits for Enter.
export function searchBox(label, value, onsearch, pause = typingPause) {
  // The box may have been patched by the time that the pause ends, so the search goes to whichever handler it has then.
  const settle = (box, delay) => {
    clearTimeout(typingTimers.get(box));
    if (delay === Infinity) return;
    const timer = setTimeout(() => box.isConnected && box.dispatchEvent(new Event("settle")), delay);
    typingTimers.set(box, timer);
  };
  const onkeydown = (e) => {
    if (e.key === "Escape") e.target.value = "";
    if (e.key === "Escape" || e.key === "Enter") settle(e.target, 0);
  };
  return h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    "data-id": label,
    spellcheck: "false",
    autocapitalize: "off",
    value,
    oninput: (e) => settle(e.target, e.target.value === "" ? 0 : pause),
    onkeydown,
    onsettle: (e) => onsearch(e.target.value.trim()),
  });
}

// facts takes [name, value] pairs, and leaves out those with no value.
export function facts(pairs) {
  return h(
    "dl.facts",
    pairs
      .filter((p) => p && p[1] != null && p[1] !== "" && p[1] !== false)
      .map(([name, value]) => [h("dt", name), h("dd", value)]),
  );
}
