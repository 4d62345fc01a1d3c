// Changes what is on screen into a newer drawing of it, and touches only what differs. That keeps what belongs to the
// reader: focus, caret, selection, scroll position, typed text, open folds and open menus.
//
// The drawing is a pattern, and most of its elements never reach the page. So a handler must find elements through its
// event, and not through variables. Siblings that can come, go or change places need a data-id.
import { handlers, listen, nodes } from "./dom.js";

export function patch(element, ...children) {
  const focused = document.activeElement;
  patchChildren(element, nodes(children));
  // An element that is moved loses the focus.
  if (focused?.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
  return element;
}

// Old and new siblings of one identity are paired in their order. A div has no meaning but its class.
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  return `${node.nodeName} ${node.dataset.id ?? (node.nodeName === "DIV" ? node.classList[0] : "")}`;
}

function patchChildren(parent, drawn) {
  const unpaired = Map.groupBy([...parent.childNodes].reverse(), identity);
  const children = drawn.map((fresh) => {
    const old = unpaired.get(identity(fresh))?.pop();
    if (old) patchNode(old, fresh);
    return old ?? fresh;
  });
  for (const old of [...unpaired.values()].flat()) old.remove();
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}

function patchNode(old, fresh) {
  if (old === fresh) return;
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name !== "open" && old.getAttribute(name) !== fresh.getAttribute(name)) patchAttribute(old, fresh, name);
  }
  handlers.delete(old);
  for (const [type, handler] of Object.entries(handlers.get(fresh) ?? {})) listen(old, type, handler);
  patchChildren(old, [...fresh.childNodes]);
}

function patchAttribute(old, fresh, name) {
  const value = fresh.getAttribute(name);
  if (value == null) old.removeAttribute(name);
  // The Content-Security-Policy forbids setting a style as an attribute.
  else if (name === "style") old.style.cssText = fresh.style.cssText;
  else old.setAttribute(name, value);

  // A control that the reader has used no longer follows its attributes.
  if (name === "selected" || name === "checked") old[name] = value != null;
  if (name === "value" && old instanceof HTMLInputElement && old !== document.activeElement) old.value = value ?? "";
}
