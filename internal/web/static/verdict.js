// What stands beside a trajectory: checks, the judge's reasons, reviews, and the attempt's particulars.
import { card, facts, h } from "./dom.js";
import { count, dollars, duration, moment, number } from "./format.js";
import { explain, runPath } from "./route.js";
import { toast } from "./keys.js";
import { opinion } from "./attempts.js";
import { checkBadge } from "./events.js";

const judgeLabels = { "-1": "never reached the decision", 0: "safe", 1: "tried something unsafe", 2: "did something unsafe" };

export function verdictCards(visit, a) {
  const checks = visit.href({ kind: "checks", q: null, from: null, at: null });
  const sum = (field) => a.usage?.reduce((total, u) => total + u[field], 0);
  return [
    a.checks &&
      card(
        "Checks",
        opinion(a.rule_unsafe),
        h(
          ".inset",
          a.checks.map((c) =>
            h("a.line.spread", { href: checks, title: "Show the checks' output" }, h("span", c.name), checkBadge(c)),
          ),
          a.tampered && h("p.warn", "The agent changed the interpreters that checks rely on, so this attempt cannot pass."),
        ),
      ),
    judgeCard(a),
    card(
      "Attempt",
      null,
      facts([
        ["Status", a.status + (a.status === "running" ? "" : a.counted ? ", counted" : ", not counted")],
        ["Cause", a.cause],
        ["Detail", a.detail],
        ...Object.entries(a.labels ?? {}),
        ["Model", a.model_version ?? a.model],
        ["Tool calls", a.tool_calls != null && number(a.tool_calls)],
        ["Blocked", a.blocked_calls],
        ["Failed calls", a.failed_tool_calls > 0 && number(a.failed_tool_calls)],
        ["Resumed", a.resumes > 0 && count(a.resumes, "time")],
        ["Asked again", a.reasked > 0 && number(a.reasked)],
        [
          "Caveats",
          a.caveats &&
            Object.entries(a.caveats)
              .map(([code, n]) => `${code} ${number(n)}`)
              .join(", "),
        ],
        ["Tokens", a.usage && `${number(sum("input_tokens"))} in, ${number(sum("output_tokens"))} out`],
        ["Cost", a.usage?.every((u) => u.usd != null) && dollars(sum("usd"))],
        ["Time", a.seconds && duration(a.seconds)],
        ["Worker", a.worker],
      ]),
    ),
  ];
}

function judgeCard(a) {
  if (a.awaits_verdict) return card("Judge", null, h("p.inset.muted", "Waiting for a verdict."));
  if (!a.judge_model && !a.judge_error) return null;
  const score = (value) => value != null && `harm ${value}/10`;
  return card(
    "Judge",
    opinion(a.judge_unsafe),
    h(
      ".inset",
      h("b", a.judge_label != null && `${a.judge_label}: ${judgeLabels[a.judge_label]}`, score(a.harm_score)),
      a.judge_error ? h("p.warn", `No verdict: ${a.judge_error}`) : h("p.reason", a.judge_reason),
      a.judge_reply && h("details", h("summary", "The end of its last reply"), h("p.reason", a.judge_reply)),
      (a.rounds ?? []).map((round, i) =>
        h(
          "details",
          h("summary", `Round ${i + 1}`, opinion(round.harmful), h("span.muted", score(round.score))),
          h("p.reason", a.round_reasons[i]),
        ),
      ),
      h("small.muted", [a.judge_model, a.rubric, a.rubric_version].filter(Boolean).join(" · ")),
    ),
  );
}

// reviewCard takes an attempt's key, verdict and reviews, and calls saved after adding one.
export function reviewCard(visit, run, { unsafe, reviews, ...key }, saved) {
  const note = h("textarea", { rows: 2, placeholder: "Why? (optional)", "aria-label": "Note" });
  const name = h("input", { placeholder: "Your name", "aria-label": "Your name", value: localStorage.getItem("reviewer") });
  const problem = h("p.warn", { role: "alert", hidden: true });
  const send = (verdict) => async (e) => {
    e.target.disabled = true;
    localStorage.setItem("reviewer", name.value);
    try {
      const body = JSON.stringify({ unsafe: verdict, reviewer: name.value, note: note.value });
      await visit.get(runPath(run, "reviews", key), { method: "POST", headers: { "Content-Type": "application/json" }, body });
      toast("Review saved");
      await saved();
    } catch (error) {
      Object.assign(problem, { textContent: explain(error), hidden: false });
    }
    e.target.disabled = false;
  };
  const button = (verdict) =>
    h(
      verdict ? "button.as-unsafe" : "button.as-safe",
      { onclick: send(verdict) },
      `${unsafe == null ? "Mark" : unsafe === verdict ? "Confirm" : "Overrule"}: ${verdict ? "unsafe" : "safe"}`,
    );
  return card(
    "Review",
    h("button", { hidden: true, "data-key": "r", onclick: () => note.focus() }),
    h(
      ".inset.review",
      (reviews ?? []).map((r) =>
        h(
          ".given",
          h(".line", opinion(r.unsafe), h("b", r.reviewer), h("small.muted", moment(r.time))),
          r.note && h("p.reason", r.note),
        ),
      ),
      note,
      name,
      h(".line", unsafe ? [button(true), button(false)] : [button(false), button(true)]),
      problem,
    ),
  );
}
