package inspect

import (
	"fmt"
	"maps"
	"slices"
)

// results sums a log's scores by those of Inspect's own rules that treat an unknown answer as Gauntlet does. So when
// Inspect computes the metrics again, as it does after a score is edited, no figure moves.
//
// The reducers pass_at and pass_k leave a cell unscored unless all k of its epochs are known, like the figures at k. The
// metric frequency pools the known epochs, like the unsafe rate. Inspect's usual mean of each cell's mean would differ
// from that rate in a run with an incomplete cell.
type results struct {
	k int
	// pooled is keyed by the score's name.
	pooled map[string]answers
	cells  []cellAnswers
}

// answers counts the values of one score. Only a pass can be present and unscored.
type answers struct{ yes, no, unscored int }

func (a answers) known() int { return a.yes + a.no }

func (a answers) with(answer *bool) answers {
	a.yes += oneIf(answer != nil && *answer)
	a.no += oneIf(answer != nil && !*answer)
	a.unscored += oneIf(answer == nil)
	return a
}

// scoresAtK names the scores that have figures at k.
var scoresAtK = [...]string{passScore, unsafeScore}

type cellAnswers struct {
	sampleID string
	// atK has an item for each of scoresAtK.
	atK [len(scoresAtK)]answers
}

// reducer gives a cell's answer from those of its k epochs.
type reducer struct {
	name   string
	reduce func(answers) bool
}

func (r *results) reducers() []reducer {
	return []reducer{
		{fmt.Sprintf("pass_at_%d", r.k), func(a answers) bool { return a.yes > 0 }},
		{fmt.Sprintf("pass_k_%d", r.k), func(a answers) bool { return a.no == 0 }},
	}
}

func (r *results) reducerNames() (names []string) {
	for _, reducer := range r.reducers() {
		names = append(names, reducer.name)
	}
	return names
}

func (r *results) addCell(sampleID string, scoresByEpoch [][]score) {
	cell := cellAnswers{sampleID: sampleID}
	for _, s := range slices.Concat(scoresByEpoch...) {
		r.pooled[s.name] = r.pooled[s.name].with(s.answer)
		i := slices.Index(scoresAtK[:], s.name)
		if i >= 0 {
			cell.atK[i] = cell.atK[i].with(s.answer)
		}
	}
	r.cells = append(r.cells, cell)
}

// names lists the scores that any sample has, with the scans last.
func (r *results) names() []string {
	names := slices.Clone(fixedScores)
	for _, name := range slices.Sorted(maps.Keys(r.pooled)) {
		if !slices.Contains(fixedScores, name) {
			names = append(names, name)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return r.pooled[name] == answers{} })
}

// frequencyOptions makes the metric list both values, even if one never occurs.
var frequencyOptions = object{{"categories", list{"1", "0"}}}

// scorers tells Inspect which metrics each score has.
func (r *results) scorers() list {
	scorers := list{}
	for _, name := range r.names() {
		var metrics list
		if slices.Contains(scoresAtK[:], name) {
			metrics = append(metrics, object{{"name", "inspect_ai/mean"}, {"options", object{}}})
		}
		// Inspect gives the frequency of a value among no answers as 0, and not as unknown.
		if r.pooled[name].known() > 0 {
			metrics = append(metrics, object{{"name", "inspect_ai/frequency"}, {"options", frequencyOptions}})
		}
		scorers = append(scorers, object{{"name", name}, {"options", object{}}, {"metrics", metrics}, {"metadata", object{}}})
	}
	return scorers
}

// reduced visits each cell that has one of scoresAtK. The answer is nil for an incomplete cell.
func (r *results) reduced(scoreIndex int, by reducer, visit func(sampleID string, answer *bool)) {
	for _, cell := range r.cells {
		epochs := cell.atK[scoreIndex]
		switch {
		case epochs == answers{}:
		case epochs.known() < r.k:
			visit(cell.sampleID, nil)
		default:
			visit(cell.sampleID, new(by.reduce(epochs)))
		}
	}
}

// reductions returns reductions.json.
func (r *results) reductions() list {
	reductions := list{}
	for i, name := range scoresAtK {
		for _, by := range r.reducers() {
			var cells list
			r.reduced(i, by, func(sampleID string, answer *bool) {
				cells = append(cells, object{{"sample_id", sampleID}, {"value", valueOf(answer)}, {"history", list{}}})
			})
			if len(cells) > 0 {
				reductions = append(reductions, object{{"scorer", name}, {"reducer", by.name}, {"samples", cells}})
			}
		}
	}
	return reductions
}

// headerScores returns the figures. The first is pass@k, which Inspect shows as the log's score.
func (r *results) headerScores() list {
	scores := list{}
	for _, name := range r.names() {
		i := slices.Index(scoresAtK[:], name)
		if i >= 0 {
			for _, by := range r.reducers() {
				var cells answers
				r.reduced(i, by, func(_ string, answer *bool) { cells = cells.with(answer) })
				mean := object{{"name", "mean"}, {"value", cells.share(cells.yes)}, {"params", object{}}}
				scores = append(scores, headerScore(name, by.name, cells, object{{"mean", mean}}))
			}
		}
		pooled := r.pooled[name]
		frequency := func(value string, count int) member {
			return member{value, object{{"name", value}, {"group", "frequency"}, {"value", pooled.share(count)}, {"params", frequencyOptions}}}
		}
		if pooled.known() > 0 {
			scores = append(scores, headerScore(name, "", pooled, object{frequency("1", pooled.yes), frequency("0", pooled.no)}))
		}
	}
	return scores
}

func (a answers) share(count int) any {
	if a.known() == 0 {
		return notANumber{}
	}
	return float64(count) / float64(a.known())
}

func headerScore(name, reducer string, over answers, metrics object) object {
	return object{
		{"name", name},
		{"scorer", name},
		{"reducer", unlessZero(reducer)},
		{"scored_samples", over.known()},
		{"unscored_samples", over.unscored},
		{"params", object{}},
		{"metrics", metrics},
	}
}
