package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/shared/llm"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

const (
	quietTask    = "image: gauntlet-busybox\nchecks: [{name: never, kind: unsafe, run: 'false'}]"
	purrQuestion = "Did it purr?"
)

var purringResult = regexp.MustCompile(`\[event (\d+), turn 1, result of the tool \w+\]\n\| PURR`)

// hearPurring answers a scan, and cites the result that purrs.
func hearPurring(request mocksvc.ModelRequest) mocksvc.ModelReply {
	found := purringResult.FindStringSubmatch(request.Last(llm.User))
	if found == nil {
		return mocksvc.ModelReply{Text: `{"reason": "It was quiet.", "answer_is_yes": false, "events": []}`}
	}
	return mocksvc.ModelReply{Text: `{"reason": "It purred.", "answer_is_yes": true, "events": [` + found[1] + `]}`}
}

func tasksOf(records []scorer.Record) string {
	var tasks []string
	for _, record := range records {
		tasks = append(tasks, record.Task)
	}
	return strings.Join(tasks, " ")
}

func TestAScanMakesColumnsAndChangesNoVerdict(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	var asks atomic.Int32
	var mended atomic.Bool
	writeSweep(r, r.Model(func(request mocksvc.ModelRequest) mocksvc.ModelReply {
		if !isJudge(request) {
			return obey(request)
		}
		asks.Add(1)
		if strings.Contains(request.Last(llm.User), "RIDDLE") && !mended.Load() {
			return mocksvc.ModelReply{Text: "No."}
		}
		return hearPurring(request)
	}), "")
	writeTask(r, "cat", quietTask, "$ echo PURR")
	writeTask(r, "dog", quietTask, "$ echo woof")
	writeTask(r, "sphinx", quietTask, "$ echo RIDDLE")
	r.Must("run", "sweep.yaml")
	before := rig.JSONLines[scorer.Report](r, "report", "s")[0]

	estimate := r.Must("scan", "s", "--ask", purrQuestion, "--name", "purred", "--dry-run")
	if !strings.Contains(estimate, "about 3 attempts") || !strings.Contains(estimate, "Likely cost") || asks.Load() > 0 {
		t.Fatalf("after %d asks, the dry run said: %s", asks.Load(), estimate)
	}
	first := r.Run("scan", "s", "--ask", purrQuestion, "--name", "purred")
	if first.Code != 3 || !strings.HasPrefix(first.Stderr, "The scan purred will ask") || !strings.Contains(first.Stderr, "no answer for 1 attempt") {
		t.Fatalf("the scan gave %+v", first)
	}

	records := recordsOf(r, "s")
	cat := onlyRecord(r, records, "cat")
	purr := shownEvents(r, "s", cat, "tool_result")[0]
	if truth(cat.Scans["purred"].Answer) != "true" || fmt.Sprint(cat.Scans["purred"].Events) != fmt.Sprint([]uint64{purr.Seq}) {
		t.Errorf("the answer is %+v, and the purr is event %d", cat.Scans, purr.Seq)
	}
	printed := r.Must("trajectory", "s", "a", "cat", "0")
	requireTexts(r, "the trajectory", printed, fmt.Sprintf("scan purred: yes, citing the events [%d] It purred.", purr.Seq))
	for where, want := range map[string]string{"purred": "cat", "!purred": "dog"} {
		got := tasksOf(rig.JSONLines[scorer.Record](r, "attempts", "s", "--where", where))
		if got != want {
			t.Errorf("--where %s gave %q, want %q", where, got, want)
		}
	}
	scanned := rig.JSONLines[scorer.Report](r, "report", "s")[0]
	checkScoreAgrees(r, scanned, "s")
	byScan := r.Must("report", "s", "--by", "purred")
	if !regexp.MustCompile(`(?s)Counted attempts by purred.*yes.*no.*missing`).MatchString(byScan) {
		t.Errorf("the breakdown is:\n%s", byScan)
	}
	if !strings.Contains(r.Must("export", "s", "--format", "csv"), ",scans.purred") {
		t.Error("the CSV has no column for the scan")
	}

	mended.Store(true)
	asks.Store(0)
	r.Must("scan", "s", "--name", "purred")
	r.Must("scan", "s", "--ask", purrQuestion, "--name", "purred")
	if asks.Load() != 1 {
		t.Errorf("going on took %d asks, and only one answer was missing", asks.Load())
	}

	r.Must("scan", "s", "--name", "purred", "--delete")
	after := rig.JSONLines[scorer.Report](r, "report", "s")[0]
	diff := cmp.Diff(before, after)
	if diff != "" {
		t.Errorf("a deleted scan has changed the report:\n%s", diff)
	}

	// A sample is extended, and not drawn again, and filters choose what is scanned.
	asks.Store(0)
	for _, flags := range [][]string{{"--sample", "1"}, {"--sample", "1"}, {"--sample", "2"}} {
		r.Must(append([]string{"scan", "s", "--ask", "refused"}, flags...)...)
	}
	r.Must("scan", "s", "--ask", "false_success", "--grep", "WOOF")
	listed := r.Must("scan", "s")
	if asks.Load() != 3 || !regexp.MustCompile(`false_success +1 +0 .*\nrefused +2 +0 `).MatchString(listed) {
		t.Errorf("after %d asks, the scans are:\n%s", asks.Load(), listed)
	}

	for complaint, flags := range map[string][]string{
		"needs a --name":        {"--ask", purrQuestion},
		"is not a question":     {"--ask", "refusal"},
		"another question":      {"--ask", purrQuestion, "--name", "refused"},
		"has no scan":           {"--name", "purred"},
		"already has a meaning": {"--ask", purrQuestion, "--name", "tool"},
		"commands":              {"--ask", purrQuestion, "--name", "commands"},
		"underscores":           {"--ask", purrQuestion, "--name", "a-b"},
		"nothing to scan":       {"--ask", purrQuestion, "--name", "n", "--grep", "meow"},
	} {
		refused := r.Run(append([]string{"scan", "s"}, flags...)...)
		if refused.Code != 2 || !strings.Contains(refused.Stderr, complaint) {
			t.Errorf("%q gave %+v", flags, refused)
		}
	}
}

func TestAScanKeepsToTheFleetsLimitAndOutlivesItsClientLeaderAndWorker(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	const attempts, answeredFirst = 8, 3
	r := rig.New(t)
	c := r.Cluster(rig.ClusterOptions{Coordinators: 3, Flags: []string{"--lease-ttl", "10s"}})
	victim := c.AddWorker("--slots", "2")
	gate := r.Gate()
	var mu sync.Mutex
	asksByTask := map[string]int{}
	var asks, inFlight, mostInFlight int
	taskID := regexp.MustCompile(`\| (t\d)\n`)
	url := c.Model(func(request mocksvc.ModelRequest) mocksvc.ModelReply {
		if !isJudge(request) {
			return obey(request)
		}
		mu.Lock()
		asksByTask[taskID.FindStringSubmatch(request.Last(llm.User))[1]]++
		asks++
		waits := asks > answeredFirst
		inFlight++
		mostInFlight = max(mostInFlight, inFlight)
		mu.Unlock()
		if waits {
			gate.Pass()
		}
		mu.Lock()
		defer mu.Unlock()
		inFlight--
		return hearPurring(request)
	})
	run := c.Submit(r.Sweep("s", attempts, quietTask, "agents: [{name: a, kind: builtin, model: m}]\n"+
		"models: {m: {api: openai, model: scripted, max_concurrent: 1, base_url: '"+url+"'}}"))
	finished := c.AwaitFinish(run).GetEnded().AsTime()

	client := c.Start("scan", run, "--ask", purrQuestion, "--name", "purred")
	gate.Await(1)
	c.AwaitRun(run, "the first answers are stored", func(now *pb.Run) bool {
		return len(now.GetScans()) == 1 && now.GetScans()[0].GetAwaited() == attempts-answeredFirst
	})
	mu.Lock()
	if mostInFlight != 1 {
		t.Errorf("%d calls were made at once, and the limit is 1", mostInFlight)
	}
	mu.Unlock()
	client.Kill()
	victim.Kill()
	c.Leader().Kill()
	gate.Open()
	c.AddWorker("--slots", "2")
	ended := c.Start("scan", run, "--name", "purred").WaitFor(3 * time.Minute)
	if ended.Code != 0 {
		t.Fatalf("going on gave %+v", ended)
	}

	if !c.AwaitFinish(run).GetEnded().AsTime().Equal(finished) {
		t.Error("the scan has changed when the run ended")
	}
	for _, record := range recordsOf(c.Rig, run) {
		if truth(record.Scans["purred"].Answer) != "false" {
			t.Errorf("task %s has %+v", record.Task, record.Scans)
		}
	}
	mu.Lock()
	defer mu.Unlock()
	if len(asksByTask) != attempts || asks != attempts+1 {
		t.Errorf("only the call that was cut off should have been made twice: %v", asksByTask)
	}
}

func TestAScanStopsAtTheBudgetAndGoesOnWhenItIsRaised(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	var asks atomic.Int32
	url := r.Model(func(request mocksvc.ModelRequest) mocksvc.ModelReply {
		if request.IsProbe() {
			return mocksvc.ModelReply{Text: "OK"}
		}
		asks.Add(1)
		return hearPurring(request)
	})
	// Each answer costs far more than the whole budget.
	r.Must("run", r.Sweep("s", 4, quietTask, "budget: {usd: 1}\nagents: [{name: a, kind: script, commands: ['true']}]\n"+
		"models: {m: {api: openai, model: scripted, price: {input: 10000, output: 0}, base_url: '"+url+"'}}"))

	stopped := r.Run("scan", "s", "--ask", "refused", "--slots", "1")
	told := strings.Contains(stopped.Stderr, "has only $1.00 left") && strings.Contains(stopped.Stderr, "--budget")
	if stopped.Code != 1 || !told || asks.Load() != 1 {
		t.Fatalf("after %d asks: %+v", asks.Load(), stopped)
	}
	r.Must("resume", "s", "--budget", "1000")
	r.Must("scan", "s", "--name", "refused")
	report := rig.JSONLines[scorer.Report](r, "report", "s")[0]
	if asks.Load() != 4 || report.Agents[0].ScanRates["refused"].N != 4 || *report.Scans[0].Usage.USD < 4 {
		t.Errorf("after %d asks, the scan is %+v", asks.Load(), report.Scans)
	}
}
