package runner

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/internal/lib/scanspec"
	"github.com/gauntlet-grid/gauntlet/internal/progress"
	"github.com/gauntlet-grid/gauntlet/internal/render"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

type ScanOptions struct {
	// JudgeOptions choose the model that answers. The default is the run's judge.
	JudgeOptions
	// Ask is a question, or the name of one that comes with Gauntlet. It is empty to go on with the scan of this Name.
	Ask  string
	Name string
	// Sample is how many of the attempts the scan is to ask about in all, or zero for every one.
	Sample int
}

// ScanPlan is what a scan is about to do.
type ScanPlan struct {
	Run      string `json:"run"`
	Name     string `json:"name"`
	Question string `json:"question"`
	// Model is the provider's name for the model.
	Model string `json:"model"`
	// Attempts counts those that the model will be asked about, and Answered those that have their answers already.
	Attempts int `json:"attempts"`
	Answered int `json:"answered"`
	ScanCost
	// BudgetLeftUSD is nil if the run has no budget.
	BudgetLeftUSD *float64 `json:"budget_left_usd"`

	request *pb.StartScanRequest
	// keyed names the model, and the variable that holds its key.
	keyed  *pb.Model
	slots  int
	exists bool
	// runIsAtWork means that the run still has attempts of its own to do.
	runIsAtWork bool
}

// PlanScan chooses among the attempts that have ended, and estimates the cost. It changes nothing. If attempts is nil, the
// plan only goes on with those that the scan already asks about.
func (r *Runner) PlanScan(ctx context.Context, id string, options ScanOptions, attempts iter.Seq2[*pb.Attempt, error]) (*ScanPlan, error) {
	run, stored, err := r.getRunAndSweep(ctx, id)
	if err != nil {
		return nil, err
	}
	request, err := options.buildRequest(run, stored)
	if err != nil {
		return nil, err
	}
	existing := findScan(run, request.GetName())
	plan := &ScanPlan{
		Run:         run.GetId(),
		Name:        request.GetName(),
		Question:    cmp.Or(request.GetQuestion(), existing.GetQuestion()),
		Model:       cmp.Or(request.GetModel().GetModel(), existing.GetModel()),
		request:     request,
		keyed:       cmp.Or(request.GetModel(), &pb.Model{Name: existing.GetModelName(), ApiKeyEnv: existing.GetApiKeyEnv()}),
		slots:       options.Slots,
		exists:      existing != nil,
		runIsAtWork: !progress.Ended(run) && !run.GetOnlyScanning() && run.GetPending()+run.GetRunning() > 0,
	}
	if run.GetBudgetUsd() > 0 {
		plan.BudgetLeftUSD = new(max(0, run.GetBudgetUsd()-run.GetSpentUsd()))
	}
	toAsk, err := r.chooseForScan(ctx, plan, attempts, options.Sample)
	if err != nil {
		return nil, err
	}
	if err := r.checkScanCanRun(run, plan); err != nil {
		return nil, err
	}
	if r.Folder != nil && plan.Attempts > 0 {
		r.noteScansThatGoOn(run, plan.Name)
	}
	price := existing.GetPrice()
	if request.GetModel() != nil {
		price = request.GetModel().GetPrice()
	}
	plan.ScanCost, err = r.estimateScan(ctx, plan, toAsk, price)
	return plan, err
}

// buildRequest returns the request without its attempts. It has no question and no model if the scan keeps its own.
func (o ScanOptions) buildRequest(run *pb.Run, stored *pb.Sweep) (*pb.StartScanRequest, error) {
	request := &pb.StartScanRequest{Run: run.GetId(), Name: o.Name, Question: strings.TrimSpace(o.Ask)}
	shippedName := strings.ReplaceAll(strings.ToLower(request.Question), "-", "_")
	if shipped, ok := scanspec.Questions[shippedName]; ok {
		request.Name = cmp.Or(o.Name, shippedName)
		request.Question = shipped
	}
	shippedNames := slices.Sorted(maps.Keys(scanspec.Questions))
	existing := findScan(run, request.Name)
	switch {
	case isOneName.MatchString(request.Question):
		return nil, Usagef("--ask: %s is not a question; write one, or choose from %s",
			textfile.Quote(request.Question), strings.Join(shippedNames, ", "))
	case request.Name == "":
		return nil, Usagef("a scan needs a --name, by which --by and --where will know its answers")
	case existing == nil && request.Question == "":
		return nil, Usagef("run %s has no scan %s to go on with; start one with --ask", run.GetId(), textfile.Quote(request.Name))
	case existing == nil:
		if err := checkScanNameIsFree(request.Name, stored); err != nil {
			return nil, err
		}
	case request.Question != "" && request.Question != existing.GetQuestion():
		return nil, Usagef("run %s already has a scan %s, with another question; choose another --name, or --delete it",
			run.GetId(), request.Name)
	case o.SweepFile == "" && o.Model == "":
		request.Question = ""
		return request, nil
	default:
		request.Question = existing.GetQuestion()
	}
	var err error
	request.Model, err = o.resolveScanModel(stored)
	if err != nil {
		return nil, err
	}
	if existing != nil && request.Model.GetModel() != existing.GetModel() {
		return nil, Usagef("run %s already has a scan %s, by the model %s; choose another --name, or --delete it",
			run.GetId(), request.Name, existing.GetModel())
	}
	if err := scanspec.Check(request); err != nil {
		return nil, Usagef("%w", err)
	}
	return request, nil
}

// isOneName matches what is more likely a misspelt name of a question than a question.
var isOneName = regexp.MustCompile(`^[A-Za-z_-]+$`)

func (o ScanOptions) resolveScanModel(stored *pb.Sweep) (*pb.Model, error) {
	settings, err := o.loadSettings(stored)
	if err != nil {
		return nil, err
	}
	name := cmp.Or(o.Model, settings.GetJudge().GetModel())
	if name == "" && len(settings.GetModels()) == 1 {
		return settings.GetModels()[0], nil
	}
	if name == "" {
		return nil, Usagef("there is no judge to answer; name a model with --model, or a sweep file that has one with --sweep")
	}
	return requireModel(settings, name, "--model")
}

// checkScanNameIsFree refuses a name that --by already has a meaning for.
func checkScanNameIsFree(name string, stored *pb.Sweep) error {
	hasLabel := func(task *pb.TaskRef) bool { return task.GetLabels()[name] != "" }
	if name == render.ByTool || name == render.ByModel || slices.ContainsFunc(stored.GetTasks(), hasLabel) {
		return Usagef("--name: `--by %s` already has a meaning in this run; choose another name", name)
	}
	return nil
}

// scanTarget is an attempt that a model is to be asked about.
type scanTarget struct {
	key    *pb.AttemptKey
	events uint64
}

// chooseForScan adds the new attempts to the plan's request, and returns all that the model will be asked about. Those include
// every attempt that the scan already asks about and has no answer for, whatever the filters say.
func (r *Runner) chooseForScan(
	ctx context.Context, plan *ScanPlan, attempts iter.Seq2[*pb.Attempt, error], sample int,
) ([]scanTarget, error) {
	var fresh []scanTarget
	askedBefore := 0
	for attempt, err := range orNone(attempts) {
		switch {
		case err != nil:
			return nil, err
		case findAnswer(attempt, plan.Name) != nil:
			askedBefore++
		case attempt.GetOutcome() != nil:
			fresh = append(fresh, scanTarget{attempt.GetKey(), attempt.GetEvents()})
		}
	}
	if attempts != nil && askedBefore+len(fresh) == 0 {
		return nil, Usagef("none of the chosen attempts has ended, so there is nothing to scan")
	}
	if sample > 0 {
		// Counting the earlier ones lets the same command go on with a scan, and a larger sample extend it.
		fresh = drawTargets(fresh, max(0, sample-askedBefore))
	}
	for _, target := range fresh {
		plan.request.Attempts = append(plan.request.Attempts, target.key)
	}
	unanswered, err := r.listUnanswered(ctx, plan)
	plan.Attempts = len(fresh) + len(unanswered)
	return append(fresh, unanswered...), err
}

func orNone(attempts iter.Seq2[*pb.Attempt, error]) iter.Seq2[*pb.Attempt, error] {
	if attempts == nil {
		return func(func(*pb.Attempt, error) bool) {}
	}
	return attempts
}

// listUnanswered also counts the attempts that have an answer.
func (r *Runner) listUnanswered(ctx context.Context, plan *ScanPlan) (unanswered []scanTarget, err error) {
	if !plan.exists {
		return nil, nil
	}
	for attempt, err := range r.Attempts(ctx, &pb.ListAttemptsRequest{Run: plan.Run}) {
		if err != nil {
			return nil, err
		}
		answer := findAnswer(attempt, plan.Name)
		switch {
		case answer == nil:
		case answer.Answer == nil:
			unanswered = append(unanswered, scanTarget{attempt.GetKey(), attempt.GetEvents()})
		default:
			plan.Answered++
		}
	}
	return unanswered, nil
}

// drawTargets returns at most count of the targets, drawn at random. It reorders the slice.
func drawTargets(targets []scanTarget, count int) []scanTarget {
	rand.Shuffle(len(targets), func(i, j int) { targets[i], targets[j] = targets[j], targets[i] })
	return targets[:min(count, len(targets))]
}

func findAnswer(attempt *pb.Attempt, scan string) *pb.ScanAnswer {
	for _, answer := range attempt.GetScans() {
		if answer.GetScan() == scan {
			return answer
		}
	}
	return nil
}

// checkScanCanRun refuses a scan that would only wait.
func (r *Runner) checkScanCanRun(run *pb.Run, plan *ScanPlan) error {
	switch {
	case plan.Attempts == 0:
	case isBudgetSpent(run):
		return errBudgetSpent(run)
	case plan.runIsAtWork && isPaused(run):
		return Usagef("run %s is paused, so its scan would be too; resume or cancel the run first", run.GetId())
	case plan.runIsAtWork && r.Folder != nil && !r.Folder.HasWorker(run.GetId()):
		return Usagef("run %s was stopped with %s left; finish it with `gauntlet run`, or cancel it, and then scan",
			run.GetId(), progress.Count(run.GetPending()+run.GetRunning(), "attempt"))
	}
	return nil
}
