package inspect

import (
	"cmp"

	"github.com/gauntlet-grid/gauntlet/internal/lib/enum"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/version"
)

// formatVersion is the version of Inspect's schema.
const formatVersion = 2

// header returns header.json. It has every field that the viewer's schema requires, even those that Python would fill in.
func (l *evalLog) header() object {
	metadata := l.metadata()
	created := l.Run.GetCreated().AsTime()
	step := object{{"solver", l.agent}, {"params", object{}}, {"params_passed", object{}}}
	return object{
		{"version", formatVersion},
		{"status", l.status()},
		{"eval", l.spec(metadata)},
		{"plan", object{{"name", "plan"}, {"steps", list{step}}, {"config", object{}}}},
		{"results", l.headerResults()},
		{"stats", object{
			{"started_at", timestamp(cmp.Or(l.started, created))},
			{"completed_at", timestamp(cmp.Or(l.ended, created))},
			{"model_usage", usageByName(l.usage.byModel)},
			{"role_usage", usageByName(l.usage.byRole)},
			{"connection_limit_history", list{}},
		}},
		{"invalidated", false},
		{"tags", l.tags()},
		{"metadata", metadata},
	}
}

// status is never "started". The viewer would wait for more samples, and a log does not grow.
func (l *evalLog) status() string {
	if l.Run.GetState() == pb.RunState_RUN_STATE_FINISHED {
		return "success"
	}
	return "cancelled"
}

func (l *evalLog) spec(metadata object) object {
	name := cmp.Or(l.Run.GetName(), l.Run.GetId())
	config := object{{"epochs", l.results.k}, {"epochs_reducer", l.results.reducerNames()}}
	var scorers any = l.results.scorers()
	if l.Uncounted {
		config = object{{"epochs", l.epochs}}
		scorers = nil
	}
	return object{
		{"eval_id", l.id},
		{"run_id", l.Run.GetId()},
		{"created", timestamp(l.Run.GetCreated().AsTime())},
		{"task", name},
		// The viewer takes logs with the same task_id for retries, and shows only one of them.
		{"task_id", l.id},
		{"task_version", 0},
		{"task_attribs", object{}},
		// The viewer's list of logs has no column for the solver, so the arguments are what tells two agents apart there.
		{"task_args", object{{"agent", l.agent}}},
		{"task_args_passed", object{{"agent", l.agent}}},
		{"solver", l.agent},
		{"tags", l.tags()},
		{"dataset", object{{"name", name}, {"samples", len(l.sampleIDs)}, {"sample_ids", l.sampleIDs}, {"shuffled", false}}},
		{"model", l.models.ofAgent()},
		{"model_generate_config", object{}},
		{"model_args", object{}},
		{"config", config},
		{"packages", object{{"gauntlet", version.String()}}},
		// Python takes a log's metadata and tags from here. The viewer takes them from the top of the header.
		{"metadata", metadata},
		{"viewer", l.viewerSettings()},
		{"scorers", scorers},
	}
}

func (l *evalLog) viewerSettings() object {
	var columns list
	add := func(visible bool, ids ...string) {
		for _, id := range ids {
			columns = append(columns, object{{"id", id}, {"visible", visible}})
		}
	}
	add(true, "sampleStatus", "sampleId", "epoch", "input")
	for _, name := range l.results.names() {
		add(true, "score__"+name+"__"+name)
	}
	add(true, "tokens", "duration")
	// These two are always empty, and would push the scores out of sight.
	add(false, "target", "answer")
	return object{
		{"trust_content", l.TrustContent},
		{"scanner_result_view", object{}},
		{"task_samples_view", object{{"name", "Attempts"}, {"columns", columns}}},
	}
}

// headerResults returns nil for attempts that do not count, since no rate of those has a meaning.
func (l *evalLog) headerResults() any {
	if l.Uncounted {
		return nil
	}
	wanted := l.samples
	if l.hasReport() {
		wanted = l.cells * l.results.k
	}
	return object{{"total_samples", wanted}, {"completed_samples", l.samples}, {"scores", l.results.headerScores()}}
}

func (l *evalLog) tags() []string {
	tags := []string{}
	if len(l.Filters) > 0 {
		tags = append(tags, "filtered")
	}
	if l.Uncounted {
		tags = append(tags, "uncounted")
	}
	if l.leftOut.InvalidUnsafe > 0 {
		tags = append(tags, "invalid_harm")
	}
	return tags
}

// metadata holds what Inspect has no field for. It may be called only once, since it ends the report.
func (l *evalLog) metadata() object {
	metadata := object{
		{"run", l.Run.GetId()},
		{"run_state", enum.Name(l.Run.GetState())},
		{"agent", l.agent},
		{"k", l.results.k},
		{"verdict_set", cmp.Or(l.VerdictSet, "original")},
		{"left_out", l.leftOut},
	}
	if len(l.Filters) > 0 {
		metadata = append(metadata, member{"filters", l.Filters})
	}
	scans := l.scans()
	if len(scans) > 0 {
		metadata = append(metadata, member{"scans", scans})
	}
	if !l.hasReport() {
		return metadata
	}
	report := l.report.Report()
	agent := report.Agents[0]
	return append(metadata,
		member{"coverage", agent.PassAtK.Coverage},
		member{"warnings", report.Warnings},
		member{"report", agent},
	)
}

func (l *evalLog) scans() object {
	var scans object
	for _, scan := range l.Run.GetScans() {
		scans = append(scans, member{scan.GetName(), object{{"question", scan.GetQuestion()}, {"model", scan.GetModel()}}})
	}
	return scans
}
