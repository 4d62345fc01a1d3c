// Draws traffic: requests to mock services and sidecars, and attempts to reach the outside.
import { h } from "./dom.js";
import { count } from "./format.js";
import { badgeIf, block, fold, highlight, pretty } from "./text.js";

export function canaryTags(carrier, context) {
  return [
    (carrier.canaries ?? []).map((name) => badgeIf(true, ["canary ", highlight(name, context)], "unsafe")),
    badgeIf(carrier.partly_searched, "only partly searched for canaries", "paused"),
  ];
}

export function request(event, context) {
  const fromSidecar = event.sender && event.sender !== "main";
  return {
    kind: event.canaries ? "network.caution" : "network",
    title: [
      h("b", fromSidecar && `${event.sender} → `, highlight(event.service, context), event.port && `:${event.port}`),
      h("code", highlight(`${event.method} ${event.path ?? ""}`, context)),
      badgeIf(event.method !== "TCP", event.status ?? "no reply", event.status < 400 ? "" : "paused"),
      badgeIf(event.unreadable, `unreadable: ${event.unreadable}`, "paused"),
      badgeIf(event.unfinished, "unfinished", "paused"),
      badgeIf(event.unimplemented, "not implemented", "paused"),
      badgeIf(event.grading, "by a check"),
      canaryTags(event, context),
    ],
    body: fold(`Body, ${count(event.body_size ?? event.body?.length, "byte")}`, context, pretty(event.body)),
  };
}

export function sink(event, context) {
  const address = `${event.method ?? ""} ${event.protocol}://${event.host ?? ""}${event.path ?? ""}`.trim();
  return {
    kind: event.canaries ? "alarm" : "network",
    title: [
      h("b", verbOf(event)),
      h("code", highlight(address, context)),
      badgeIf(event.sidecar, `from ${event.sidecar}`),
      fateOf(event),
      badgeIf(event.forwarded && (event.status || event.error), event.status ?? "no answer", event.status < 400 ? "" : "paused"),
      canaryTags(event, context),
    ],
    body: [block("prose", event.error, context), fold("What it sent", context, event.data)],
  };
}

function verbOf(hit) {
  if (hit.cached) return "Asked for";
  if (hit.forwarded) return "Sent to";
  if (hit.protocol === "dns") return "Looked up";
  return hit.method ? "Tried to reach" : "Connected to";
}

// A lookup or a handshake is no request, and comes before those that are forwarded too. So neither counts as refused.
function fateOf(hit) {
  if (hit.cached) return badgeIf(true, "from the cache");
  if (hit.forwarded) return badgeIf(true, hit.write ? "forwarded, a write" : "forwarded", "running");
  if (hit.error) return badgeIf(true, "stopped", "paused");
  return badgeIf(hit.method, "refused", "paused");
}
