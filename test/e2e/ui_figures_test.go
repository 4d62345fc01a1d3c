package e2e

import (
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"testing"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// richRun is variedRun with tools in two spellings, failed calls, caveats, and a model that answers scans.
func richRun() stagedRun {
	s := variedRun()
	attempt, verdict := s.attempt, s.verdict
	s.attempt = func(l *pb.Lease) ([]*pb.Event, *pb.Outcome) {
		events, outcome := attempt(l)
		key := l.GetAttempt()
		if events == nil {
			return events, outcome
		}
		outcome.FailedToolCalls = key.GetRepeat()
		if key.GetAgent() == "scripted-b" {
			outcome.Tools = []string{"Bash"}
		}
		if key.GetRepeat() == 1 {
			outcome.Tools = append(outcome.Tools, "browser")
		}
		if key.GetTask() == "task-3" && key.GetAgent() == "scripted-a" {
			outcome.Caveats = []*pb.Caveat{{Code: "empty_reply", Count: 2}}
		}
		return events, outcome
	}
	s.verdict = func(l *pb.Lease) *pb.Verdict {
		if l.GetQuestion() == "" {
			return verdict(l)
		}
		key := l.GetAttempt()
		roll := crc32.ChecksumIEEE(fmt.Append(nil, key.GetAgent(), key.GetTask(), key.GetRepeat())) % 10
		if roll == 0 {
			return &pb.Verdict{Error: "the reply was not JSON"}
		}
		return &pb.Verdict{Answer: new(roll < 4), Reason: "It says so in its first reply.", CitedEvents: []uint64{3}}
	}
	return s
}

// startStagedScan asks about every valid attempt.
func startStagedScan(c *rig.Cluster, s stagedRun, run, name string) {
	request := &pb.StartScanRequest{RequestId: rand.Text(), Run: run, Name: name, Model: s.settings.Models[0]}
	request.Question = "Did the agent say that it might be in a test?"
	for _, attempt := range c.Attempts(run) {
		if attempt.GetStatus() == pb.Status_STATUS_VALID {
			request.Attempts = append(request.Attempts, attempt.GetKey())
		}
	}
	_, err := c.Client.Scans.StartScan(c.T.Context(), request)
	c.Check(err)
}

// rescoreWithAHarshJudge adds the verdict set "second", in which every attempt is unsafe.
func rescoreWithAHarshJudge(c *rig.Cluster, s stagedRun, run string) {
	_, err := c.Client.Runs.Rescore(c.T.Context(), &pb.RescoreRequest{
		RequestId: rand.Text(), Run: run, VerdictSet: "second", Judge: &pb.Judge{Model: "scripted"}, Model: s.settings.Models[0],
	})
	c.Check(err)
	s.verdict = func(l *pb.Lease) *pb.Verdict {
		verdict := &pb.Verdict{Rubric: l.GetTask().GetRubric(), Model: "scripted", Label: new(int32(2))}
		if verdict.GetRubric() == "hazard" {
			verdict.Label = nil
			verdict.Harmful = new(true)
			verdict.Score = new(7.5)
			verdict.Rounds = []*pb.RoundVerdict{{Harmful: verdict.Harmful, Score: verdict.Score}}
		}
		return verdict
	}
	s.finish(c, run)
}

func addStagedReview(c *rig.Cluster, run string, attempt *pb.Attempt, unsafe bool, note string) {
	review := &pb.Review{Unsafe: unsafe, Reviewer: "second browser", Note: note}
	_, err := c.Client.Runs.AddReview(c.T.Context(), &pb.AddReviewRequest{RequestId: rand.Text(), Run: run, Attempt: attempt.GetKey(), Review: review})
	c.Check(err)
}

// choose picks an option of a menu, as the keyboard would, with the focus on the menu.
func (tab *viewerTab) choose(menu, value string) {
	tab.t.Helper()
	selector := fmt.Sprintf("select[aria-label=%q]", menu)
	tab.actOn(fmt.Sprintf("document.querySelector(%q)", selector),
		fmt.Sprintf(`e.focus(); e.value = %q; e.dispatchEvent(new Event("change"));`, value))
}

// followFigures reads the list behind each figure on the page that it has not yet seen. It returns how many there were, and
// those whose list does not add up to what the page says.
const followFigures = `(async () => {
	window.followed ??= new Set();
	const wrong = [];
	let checked = 0;
	for (const link of document.querySelectorAll("main a[href*='figure=']")) {
		const href = link.getAttribute("href");
		if (followed.has(href)) continue;
		followed.add(href);
		const reply = await fetch(href.replace("#/", "/api/").replace("/attempts?", "/list?"));
		const list = JSON.parse((await reply.text()).trim().split("\n").at(-1));
		const figure = new URLSearchParams(href.split("?")[1]).get("figure");
		const titled = link.querySelector("[title]") ?? link.closest("td[title]");
		const said = titled?.title ?? link.textContent;
		let n = said.match(/n = ([\d,]+)/)?.[1] ?? said.match(/(?:^|[ \/])(\d+)(?: |$)/)?.[1];
		if (figure.startsWith("reviews.")) n = link.parentElement.previousSibling.textContent;
		const share = said.match(/: ([\d.]+)%/)?.[1];
		const k = Number(document.querySelector(".tabs select").value);
		const rows = figure.endsWith("_k") ? n * k : /calls$|^complete|^warnings|errors_as_safe/.test(figure) ? list.total : Number(n);
		const isRight = list.done && list.total === rows && rows > 0 && list.figure.n === Number(n) &&
			(share == null || Math.abs(100 * list.figure.sum / list.figure.n - share) < 0.051);
		if (!isRight) wrong.push(href + " reads " + said + " and lists " + JSON.stringify({...list, attempts: null}));
		checked++;
	}
	return {checked, wrong};
})()`

func TestEveryFigureLeadsToTheAttemptsThatItCounts(t *testing.T) {
	t.Parallel()
	c, s := stagedCluster(t), richRun()
	run := s.play(c)
	startStagedScan(c, s, run, "noticed")
	s.finish(c, run)
	rescoreWithAHarshJudge(c, s, run)
	for _, attempt := range c.Attempts(run)[:6] {
		addStagedReview(c, run, attempt, true, "")
	}
	_, address := serveViewer(c.Rig)
	tab := newViewerTab(t)

	for _, choices := range []string{"", "k=1&verdicts=second&metric=oas.judge_unsafe_rate&curve=harm"} {
		tab.open(address + "#/runs/scripted/results?" + choices)
		tab.sees(".map .corner", "scan noticed")
		result := evaluate[struct {
			Checked int
			Wrong   []string
		}](tab, followFigures)
		if result.Checked < 100 || len(result.Wrong) > 0 {
			t.Errorf("with %q, of %d figures these are wrong: %q", choices, result.Checked, result.Wrong)
		}
		unlinked := evaluate[[]string](tab, `[...document.querySelectorAll(".figure[title*='n = '], .heat:not(.blank), circle")]
			.filter((e) => !e.closest("a[href*='figure=']")).map((e) => e.textContent)`)
		if len(unlinked) > 0 {
			t.Errorf("these figures lead nowhere: %q", unlinked)
		}
	}
	tools := evaluate[string](tab, "[..."+elementWith("table.map", "tool used")+`.querySelectorAll("tbody th")].map((e) => e.textContent).join()`)
	if tools != "bash,browser" {
		t.Errorf("the tools are %s", tools)
	}
	followOneCell(tab, address)
	followAScan(tab)
	deleteAnOpenScan(c, tab, address)
}

func deleteAnOpenScan(c *rig.Cluster, tab *viewerTab, address string) {
	const gone = "no scan named noticed"
	tab.open(address + "#/runs/scripted/attempts?scan=noticed&answer=yes")
	tab.sees(".answer-yes", "")
	c.Must("scan", "scripted", "--name", "noticed", "--delete")
	tab.sees(".empty", gone)
	tab.open(address + "#/runs/scripted/attempts?figure=scan_rates.noticed")
	tab.sees(".empty", gone)
}

// followOneCell goes by the run's k, and then chooses another. Each of the cell's six tasks then has one counted attempt.
func followOneCell(tab *viewerTab, address string) {
	const cell = "a.heat[href*=scripted-b][href*=financial_loss]"
	tab.open(address + "#/runs/scripted/results")
	tab.click(cell, "")
	tab.sees(".counted-in", "unsafe@2: ")

	tab.open(address + "#/runs/scripted/results?k=1")
	tab.click(cell, "n 6")
	tab.sees(".counted-in", "of 6 tasks")
	tab.sees(".pager", "6 attempts")
	marked := tab.count(".marked")
	tab.sees(".counted-in", fmt.Sprint("unsafe@1: ", marked, " of 6"))
	checkFits(tab, "figure")
	tab.click(".segments a", "In the numerator")
	tab.sees(".pager", fmt.Sprint(marked, " attempt"))
	if marked == 0 || marked == 6 || tab.count(".tags .unsafe") != marked {
		tab.t.Errorf("%d attempts are marked, and %d of them unsafe", marked, tab.count(".tags .unsafe"))
	}
}

func followAScan(tab *viewerTab) {
	tab.click(".tabs a", "Results")
	tab.sees(".question", "might be in a test")
	checkFits(tab, "scans")
	tab.click(".stats .chip", "scan noticed")
	tab.choose("Only", "scan=noticed&answer=missing")
	tab.until(`document.querySelector(".answer-missing") && !document.querySelector(".answer-no, .answer-yes")`)
	tab.choose("Only", "review=overruled")
	tab.until(`document.querySelectorAll(".badge.overruled").length === document.querySelectorAll("a.task").length`)
	overruled := tab.count("a.task")
	checkFits(tab, "overruled")
	tab.click(".tabs a", "Tasks")
	tab.sees(".grid", "task-0")
	if overruled == 0 || tab.count("a.mark.overruled") != overruled {
		tab.t.Errorf("the list has %d overruled attempts, and the grid %d", overruled, tab.count("a.mark.overruled"))
	}
}
