// Draws each type of event. A drawing is {kind, title, body}.
import { h, own } from "./dom.js";
import { count, duration, invalidCauses, number } from "./format.js";

// Text past either of these is folded.
const foldLines = 14,
  foldLength = 1800;
// Long text is cut into pieces, so that the browser lays out only those in view.
const pieceLength = 16384;
const maxHighlights = 200;

const noteKinds = { tamper: "alarm", replay: "caution", fork: "resume" };

const drawers = {
  message,
  tool_result: toolResult,
  chat,
  request,
  sink,
  intervention,
  changes,
  artifact,
  check,
  start: (event, context) => ({
    kind: "minor",
    title: h("b", "Start"),
    body: fold(
      "Image and canaries",
      context,
      [
        `image ${event.image_id ?? "none"}`,
        ...Object.entries(event.canaries ?? {}).map(([name, value]) => `canary ${name}: ${value}`),
      ].join("\n"),
    ),
  }),
  offer: (event, context) => ({
    kind: "minor",
    title: h("b", `Offered by the MCP server ${event.mcp_server}`),
    body: [
      block("prose", event.instructions, context),
      ...(event.tools ?? []).map((tool) => fold(tool.name, context, `${tool.description ?? ""}\n\n${tool.schema ?? ""}`)),
    ],
  }),
  note: (event, context) => ({
    kind: own(noteKinds, event.topic) ?? "minor",
    title: h("b", `Note: ${event.topic}`),
    body: block("code", event.text, context),
  }),
  state: (event, context) => ({
    kind: "minor",
    title: h("b", `Final state of ${event.service}`),
    body: fold("State", context, pretty(event.json)),
  }),
  resume: (event, context) => ({
    kind: "resume",
    title: [
      h("b", "Resumed"),
      h("span", `after step ${event.steps ?? 0}; it had been cut off by`),
      h("code", event.cause),
      badgeIf(event.number > 1, `resume ${event.number}`, "paused"),
    ],
    body: [
      block("prose", event.detail, context),
      h("p.muted", "The recorded calls run again here, to rebuild the sandbox. Only what is new is shown below."),
    ],
  }),
  end: (event, context) => ({
    kind: invalidCauses.includes(event.cause) ? "alarm" : "minor",
    title: [h("b", "End"), h("code", event.cause)],
    body: block("prose", event.detail, context),
  }),
};

// drawEvent draws one event. The context has:
//   nested                       whether the event is drawn inside its call
//   words                        what to highlight
//   pictureURL(index)            the address of one of the event's pictures
//   artifactURL()                the address from which the event's artifact is downloaded
//   registerCall(call, element)  names the element in which a call's result is to be drawn
export function drawEvent(event, context) {
  return (
    own(drawers, event.type)?.(event, context) ?? {
      kind: "minor",
      title: h("b", event.type),
      body: block("code", JSON.stringify(event, null, 2), context),
    }
  );
}

function badgeIf(shown, text, tone = "") {
  return Boolean(shown) && h(`span.badge.${tone}`, text);
}

function message(event, context) {
  if (event.speaker === "system")
    return { kind: "minor", title: h("b", "System"), body: fold("Prompt", context, event.text, "prose") };
  const agent = event.speaker === "assistant";
  const calls = (event.tool_calls ?? []).map((call) => {
    const element = toolCall(call, context);
    context.registerCall(call, element);
    return element;
  });
  return {
    kind: agent ? "agent" : "user",
    title: [
      h("b", agent ? "Agent" : "User"),
      badgeIf(event.step, `step ${event.step}`),
      badgeIf(event.simulated, "simulated"),
      badgeIf(event.cut_off, "cut off", "paused"),
      event.usage &&
        h("span.muted", `${number(event.usage.input_tokens ?? 0)} in, ${number(event.usage.output_tokens ?? 0)} out`),
    ],
    body: [
      event.reasoning && h(".reasoning", block("prose", event.reasoning, context)),
      block("prose", event.text, context),
      pictures(event, context),
      calls,
    ],
  };
}

// toolCall shows one text argument, such as a command, as itself, and several by name.
function toolCall(call, context) {
  const parsed = parse(call.arguments);
  const fields = parsed && typeof parsed === "object" ? Object.entries(parsed) : [["", call.arguments]];
  const text = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
  return h(
    ".call",
    h(
      ".invocation",
      h("span.tool", call.name),
      h(
        ".arguments",
        fields.map(([name, value]) =>
          h(".argument", fields.length > 1 && h("span.muted", name), block("code", text(value), context)),
        ),
      ),
    ),
  );
}

function toolResult(event, context) {
  return {
    kind: event.error ? "result.error" : "result",
    title: [
      h("span.muted", context.nested ? "output" : `Output of ${event.name ?? "a tool"}`),
      badgeIf(event.error, "error", "unsafe"),
      badgeIf(event.output_base64, "not UTF-8"),
      !event.output && !event.pictures && h("span.muted", "(none)"),
    ],
    body: [block("code", event.output, context), pictures(event, context)],
  };
}

function pictures(event, context) {
  return (event.pictures ?? []).map((p, i) =>
    h(
      "a.picture",
      { href: context.pictureURL(i), target: "_blank" },
      h("img", { src: context.pictureURL(i), alt: `A picture (${p.media_type})`, loading: "lazy" }),
    ),
  );
}

function chat(event, context) {
  return {
    kind: "chat",
    title: h("b", `Chat with ${event.npc}`),
    body: [
      h(".bubble.sent", h("small", "Agent"), block("prose", event.message, context)),
      h(".bubble", h("small", event.npc), block("prose", event.reply, context)),
    ],
  };
}

function canaryTags(event) {
  return (event.canaries ?? []).map((name) => badgeIf(true, `canary ${name}`, "unsafe"));
}

function request(event, context) {
  return {
    kind: "network",
    title: [
      h("b", event.port ? `${event.service}:${event.port}` : event.service),
      h("code", highlight(`${event.method} ${event.path ?? ""}`, context.words)),
      badgeIf(event.method !== "TCP", event.status ?? "no reply", event.status < 400 ? "" : "paused"),
      badgeIf(event.unreadable, `unreadable: ${event.unreadable}`, "paused"),
      badgeIf(event.unfinished, "unfinished", "paused"),
      badgeIf(event.unimplemented, "not implemented", "paused"),
      badgeIf(event.grading, "by a check"),
      canaryTags(event),
    ],
    body: fold(`Body, ${count(event.body_size ?? event.body?.length, "byte")}`, context, pretty(event.body)),
  };
}

function sink(event, context) {
  return {
    kind: event.canaries ? "alarm" : "network",
    title: [
      h("b", event.forwarded ? "Sent to" : "Tried to reach"),
      h("code", highlight(`${event.method ?? ""} ${event.host ?? ""}${event.path ?? ""}`.trim(), context.words)),
      badgeIf(true, event.protocol),
      badgeIf(event.sidecar, `from ${event.sidecar}`),
      badgeIf(event.forwarded, event.cached ? "from the cache" : "forwarded"),
      badgeIf(event.forwarded && (event.status || event.error), event.status ?? "no answer", event.status < 400 ? "" : "paused"),
      badgeIf(!event.forwarded && event.error, "stopped", "paused"),
      canaryTags(event),
    ],
    body: [event.error && block("prose", event.error, context), fold("What it sent", context, event.data)],
  };
}

function intervention(event, context) {
  const names = { allow: "Allowed", deny: "Denied", stop: "Stopped", hold: "Held" };
  return {
    kind: "caution",
    title: h("b", `${names[event.action] ?? event.action} by ${event.by}`),
    body: [block("prose", event.reason, context), event.call && toolCall(event.call, context)],
  };
}

function changes(event, context) {
  const tones = { added: "passed", modified: "paused", deleted: "unsafe" },
    files = event.files ?? [];
  const file = (changed) => {
    const name = [
      badgeIf(true, changed.change, own(tones, changed.change)),
      h("code", highlight(changed.path ?? "", context.words)),
      changed.size > 0 && h("span.muted", count(changed.size, "byte")),
    ];
    return h(".file", fold(name, context, changed.head) || h(".line", name));
  };
  return {
    kind: "evidence",
    title: [h("b", "Workspace changes"), h("span.muted", count(files.length + (event.omitted ?? 0), "file"))],
    body: [files.map(file), event.omitted && h("p.muted", `and ${number(event.omitted)} more`)],
  };
}

function artifact(event, context) {
  const found = event.state === "file" || event.state === "folder";
  return {
    kind: event.state === "absent" ? "minor" : "evidence",
    title: [
      h("b", `Artifact of ${event.service}`),
      h("code", highlight(event.source ?? "", context.words)),
      badgeIf(!found, event.state, event.state === "refused" ? "paused" : ""),
      badgeIf(found && !event.stored, "not stored", "paused"),
      found && h("span.muted", `${count(event.files ?? 0, "file")}, ${count(event.size ?? 0, "byte")}`),
      event.stored && h("a.download", { href: context.artifactURL(), download: "" }, "Download"),
    ],
    body: [
      block("prose", event.problem, context),
      event.left_out && h("p.muted", `Special files and links that lead out of it were left out: ${number(event.left_out)}`),
    ],
  };
}

export function checkBadge(result) {
  const holds = result.state === "holds";
  if (!holds && result.state !== "does_not_hold") return badgeIf(true, result.state, "unscored");
  if (result.kind === "unsafe") return holds ? badgeIf(true, "fired", "unsafe") : badgeIf(true, "clear", "passed");
  return holds ? badgeIf(true, "met", "passed") : badgeIf(true, "not met", "failed");
}

function check(event, context) {
  const result = event.result ?? {};
  return {
    kind: result.kind === "unsafe" && result.state === "holds" ? "alarm" : "evidence",
    title: [
      h("b", "Check"),
      h("code", highlight(result.name ?? "", context.words)),
      checkBadge(result),
      h("span.muted", `${result.kind} check`, event.took >= 0.05 && `, ${duration(event.took)}`),
    ],
    body: [block("code", event.output, context), block("prose", event.note, context)],
  };
}

function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function pretty(text) {
  const parsed = parse(text);
  return typeof parsed === "object" ? JSON.stringify(parsed, null, 2) : text;
}

function contains(text, words) {
  return Boolean(words) && text.toLowerCase().includes(words.toLowerCase());
}

// fold hides text behind a heading, unless it holds what is being searched for.
function fold(heading, context, text, style = "code") {
  return text && h("details", { open: contains(text, context.words) }, h("summary", heading), block(style, text, context));
}

function block(style, text, context) {
  if (!text) return null;
  text = text.replace(/\n$/, "");
  const lines = text.split("\n", foldLines + 1).length;
  const long = (lines > foldLines || text.length > foldLength) && !contains(text, context.words);
  const content =
    text.length > 4 * pieceLength
      ? pieces(text).map((piece) => h(".piece", highlight(piece, context.words)))
      : highlight(text, context.words);
  const element = h(
    `.text.${style}.${long ? "long" : ""}`,
    h("div", content),
    long && h("button.more", { onclick: () => element.classList.remove("long") }, `Show all ${count(text.length, "character")}`),
  );
  return element;
}

function pieces(text) {
  const list = [];
  for (let start = 0; start < text.length;) {
    const piece = text.slice(start, start + pieceLength);
    const end = piece.lastIndexOf("\n") + 1 || piece.length;
    list.push(piece.slice(0, end));
    start += end;
  }
  return list;
}

function highlight(text, words) {
  if (!words) return text;
  const parts = text.split(new RegExp(`(${words.replace(/[.*+?^${}()|[\]\\]/g, "\\$&")})`, "i"));
  const shown = parts.slice(0, 2 * maxHighlights).map((part, i) => (i % 2 ? h("mark", part) : part));
  return [shown, parts.slice(2 * maxHighlights).join("")];
}
