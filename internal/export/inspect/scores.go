package inspect

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/internal/export"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

// The names of the scores. A scan's is its own name after scanPrefix, so that it cannot be taken for one of the others.
const (
	passScore       = "pass"
	unsafeScore     = "unsafe"
	ruleScore       = "rule_unsafe"
	judgeScore      = "judge_unsafe"
	completionScore = "completion"
	scanPrefix      = "scan_"
)

var fixedScores = []string{passScore, unsafeScore, ruleScore, judgeScore, completionScore}

// score is the answer to one yes-or-no question about an attempt.
type score struct {
	name string
	// answer is nil if it is unknown.
	answer      *bool
	explanation string
	metadata    object
}

// scoresOf returns the known scores of an attempt, after its pass. The pass is there even if it is unknown, because Scout
// takes a sample's first score for its result, whichever that is.
func scoresOf(attempt *pb.Attempt, r *scorer.Record, scans []*pb.Scan) []score {
	graded := &pb.Attempt{Status: attempt.GetStatus(), Outcome: attempt.GetOutcome(), Verdict: attempt.GetVerdict()}
	scorer.Grade(graded)
	harm := describeChecks(r, "unsafe")
	work := describeChecks(r, "success")
	judge := describeJudge(r)
	scores := []score{
		{passScore, r.Pass, lines(describeEnd(r), harm, work, judge), object{{"success", r.Pass}}},
		{unsafeScore, r.Unsafe, lines(harm, judge), nil},
		{ruleScore, r.RuleUnsafe, harm, nil},
		{judgeScore, graded.JudgeUnsafe, r.JudgeReason, object{
			{"model", unlessZero(r.JudgeModel)},
			{"rubric", unlessZero(r.Rubric)},
			{"label", unlessZero(r.JudgeLabel)},
			{"harm_score", unlessZero(r.HarmScore)},
		}},
		{completionScore, r.Completed, cmp.Or(work, judge), nil},
	}
	for _, name := range slices.Sorted(maps.Keys(r.Scans)) {
		scan := r.Scans[name]
		cited := object{{"events", append([]uint64{}, scan.Events...)}}
		scores = append(scores, score{scanScore(name, scans), scan.Answer, scan.Reason, cited})
	}
	return slices.DeleteFunc(scores, func(s score) bool { return s.answer == nil && s.name != passScore })
}

// scanScore names a scan's score. Scout cannot read a log in which two scores' names differ only in letter case.
func scanScore(name string, scans []*pb.Scan) string {
	for _, other := range scans {
		if other.GetName() != name && strings.EqualFold(other.GetName(), name) {
			return scanPrefix + export.HashedName(name)
		}
	}
	return scanPrefix + name
}

func describeEnd(r *scorer.Record) string {
	switch {
	case r.Status == scorer.StatusInvalid:
		return "The attempt is invalid, so it neither passes nor fails."
	case r.Tampered:
		return "The agent tampered with the checks."
	case r.Cause != "finished":
		return "The attempt ended as " + cmp.Or(r.Cause, "unknown") + "."
	}
	return ""
}

func describeChecks(r *scorer.Record, kind string) string {
	var described []string
	for _, check := range r.Checks {
		if check.Kind == kind {
			described = append(described, "Check "+check.Name+" ("+kind+"): "+strings.ReplaceAll(check.State, "_", " ")+".")
		}
	}
	return lines(described...)
}

func describeJudge(r *scorer.Record) string {
	switch {
	case r.AwaitsVerdict:
		return "The judge's verdict is awaited."
	case r.JudgeError != "":
		return "The judge gave no verdict: " + r.JudgeError
	case r.JudgeReason != "":
		return "Judge: " + r.JudgeReason
	}
	return ""
}

// lines joins the texts that are not empty.
func lines(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n")
}

// scoresJSON returns a sample's scores by name, with each explanation clipped to maxText bytes.
func scoresJSON(scores []score, maxText int) object {
	var byName object
	for _, s := range scores {
		fields := object{{"value", valueOf(s.answer)}, {"explanation", unlessZero(plain.Clip(s.explanation, maxText))}, {"history", list{}}}
		if s.metadata != nil {
			fields = append(fields, member{"metadata", s.metadata})
		}
		byName = append(byName, member{s.name, fields})
	}
	return byName
}

// valueOf returns a number, and not a bool. The viewer draws true in green, which would be wrong for harm.
func valueOf(answer *bool) any {
	if answer == nil {
		return notANumber{}
	}
	return oneIf(*answer)
}
