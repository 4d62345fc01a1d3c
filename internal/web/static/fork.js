// The commands that fork an attempt, and the links between an attempt and those that derive from it.
import { card, fill, h } from "./dom.js";
import { count } from "./format.js";
import { runHref, runPath, showError } from "./route.js";
import { toast } from "./keys.js";

// lacksRecord is true only if that is certain. For an attempt that died with its worker, the server has to look.
export function lacksRecord(attempt) {
  return attempt.status === "valid" && !attempt.replayable;
}

// forkControl gives a button, and the panel in which that button shows the commands for a step.
export function forkControl(visit, run, attempt, step, label) {
  const panel = h(".fork", { hidden: true });
  const { agent, task, repeat } = attempt;
  const toggle = async () => {
    if (panel.hidden) {
      const commands = await visit.get(runPath(run, "fork", { agent, task, repeat, step }));
      fill(panel, commands.problem ? h("p.warn", commands.problem) : commandList(commands, attempt, step));
    }
    panel.hidden = !panel.hidden;
    button.setAttribute("aria-expanded", String(!panel.hidden));
  };
  const button = h("button.more", { "aria-expanded": "false", onclick: () => toggle().catch(showError) }, label);
  return { button, panel };
}

function commandList(commands, attempt, step) {
  const repeated = step === 0 ? "no step" : step === 1 ? "step 1" : `steps 1–${step}`;
  const moment = step === 0 ? "before the first step" : `after step ${step}`;
  return [
    attempt.model && [
      h("p", `Repeat ${repeated}, and let the model go on from step ${step + 1}:`),
      copyable(commands.fork),
      h(
        "p.muted",
        "Add ",
        h("code", "--say TEXT"),
        ", ",
        h("code", "--model NAME"),
        " or ",
        h("code", "-n N"),
        " to vary it. After the agent's last step, it needs a message to go on.",
      ),
    ],
    h("p", `Open a shell in the sandbox as it stood ${moment}:`),
    copyable(commands.shell),
  ];
}

function copyable(command) {
  const text = h("code", command);
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(command);
      toast("Command copied");
    } catch {
      getSelection().selectAllChildren(text);
      toast("The command is selected, ready to copy");
    }
  };
  return h(".command", text, h("button", { onclick: copy }, "Copy"));
}

// forksCard lists an attempt's forks. It is given their runs.
export function forksCard(visit, run, attempt, forks) {
  if (attempt.agent_kind === "guard") return null;
  if (lacksRecord(attempt)) {
    const why = "This attempt cannot be forked or replayed. The version of Gauntlet that ran it did not record its model's replies whole.";
    return card("Forks", null, h("p.inset.muted", why));
  }
  const link = (fork) =>
    h(
      "div",
      h("a", { href: runHref(fork.id, "results") }, `After step ${fork.derivation.step}`),
      h("span.muted", ` · ${count(fork.valid, "valid attempt")} · ${fork.id}`),
      fork.derivation.say && h("p.why", { title: fork.derivation.say }, `“${fork.derivation.say}”`),
    );
  // An older fork belongs to a superseded attempt, which had the same agent, task and repeat.
  const own = forks.filter((fork) => new Date(fork.created) >= new Date(attempt.started));
  const { button, panel } = forkControl(visit, run, attempt, 0, "Fork from the start");
  const none = h("p.muted", "None yet. Each step of the trajectory gives the command.");
  return card("Forks", button, h(".inset", own.length > 0 ? own.map(link) : none, panel));
}

// parentLink takes an attempt's parent, or a run's derivation.
export function parentLink({ run, agent, task, repeat, step }) {
  const href = agent == null ? runHref(run, "results") : runHref(run, "trajectory", { agent, task, repeat });
  const name = agent == null ? `run ${run}` : `${agent} on ${task}, repeat ${repeat}, in run ${run}`;
  return h(
    "span.parent",
    step == null ? "Replay of " : "Fork of ",
    h("a", { href }, name),
    step != null && (step === 0 ? ", from the start" : `, after step ${step}`),
  );
}
