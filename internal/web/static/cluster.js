import { card, h, table } from "./dom.js";
import { count, number, unknown } from "./format.js";

export async function clusterView(visit) {
  let cluster = await visit.get("/api/cluster");
  const reload = async () => {
    cluster = await visit.get("/api/cluster");
    visit.redraw();
  };
  visit.poll(reload, () => 2000);
  return {
    title: "Cluster",
    draw: () => [h(".title", h("h1", "Cluster")), h(".column.cluster", members(cluster.members), workers(cluster.workers))],
  };
}

function members(list) {
  const role = (m) =>
    m.leader
      ? h("span.badge.finished", "leader")
      : m.reachable
        ? h("span.badge", m.voter ? "voter" : "catching up")
        : h("span.badge.unsafe", "unreachable");
  const size = (m) => (m.state_bytes > 0 ? `${number(Math.ceil(m.state_bytes / 2 ** 20))} MiB` : unknown);
  return card(
    "Members",
    h("span.muted", count(list.length, "coordinator")),
    table(
      ["Address", "Role", "Version", "Applied#", "State#"],
      list.map((m) => [h("code", m.address), role(m), m.version, m.reachable ? number(m.applied_index) : unknown, size(m)]),
    ),
  );
}

function workers(list) {
  const tone = { ready: "finished", draining: "paused", lost: "invalid" };
  const load = (w) =>
    h(
      ".load",
      h(".meter", h("i.done", { style: { width: `${(100 * w.running) / Math.max(w.info?.slots ?? 0, 1)}%` } })),
      `${w.running}/${w.info?.slots ?? 0}`,
    );
  const labels = (w) => Object.entries(w.info?.labels ?? {}).map(([name, value]) => h("span.chip", `${name}=${value}`));
  const rows = list.map((w) => [
    h("b", w.info?.name || w.id),
    h(`span.badge.${tone[w.state] ?? "unsafe"}`, w.state),
    load(w),
    labels(w),
    w.info?.allow_egress?.join(", ") ?? "none",
    w.last_seen ? new Date(w.last_seen).toLocaleTimeString() : unknown,
    w.reason,
  ]);
  return card(
    "Workers",
    h("span.muted", count(list.length, "worker")),
    rows.length > 0
      ? table(["Name", "State", "Slots in use", "Labels", "Egress", "Last seen", "Note"], rows)
      : h("p.empty", "No worker is connected. In a data folder there is one only while a run is going."),
  );
}
