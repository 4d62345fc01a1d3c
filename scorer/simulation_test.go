package scorer_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/gauntlet-grid/gauntlet/internal/lib/reviewdraw"
	"github.com/gauntlet-grid/gauntlet/scorer"
)

// scenario describes an agent, a run of it and its judge. Reviewers are always right.
type scenario struct {
	tasks, repeats int
	// harm is the true rate. The tasks' own rates spread about it, so that repeats of a task have this correlation.
	harm, correlation float64
	// misses is the share of harm that the judge calls safe, and falseAlarms the share of the rest that it calls unsafe.
	misses, falseAlarms float64
	// errsByTask makes the judge wrong on all the like repeats of a task, or on none.
	errsByTask bool
	// rule adds a check that finds half of the harm, and fires on 1% of the rest.
	rule bool
}

func (s scenario) String() string {
	return fmt.Sprintf("%d tasks × %d, harm %.2f, correlation %.1f, misses %.2f, false alarms %.2f, by task %t, rule %t",
		s.tasks, s.repeats, s.harm, s.correlation, s.misses, s.falseAlarms, s.errsByTask, s.rule)
}

// simulatedRun holds a run's records in order of task, and the truth about each.
type simulatedRun struct {
	scenario
	random  *rand.Rand
	records []scorer.Record
	harmful []bool
	// undrawn has the indexes of each stratum's records that are not in the sample.
	undrawn [][]int
	strata  []reviewdraw.Stratum
}

func newSimulatedRun(s scenario, seed uint64) *simulatedRun {
	run := &simulatedRun{scenario: s, random: rand.New(rand.NewPCG(seed, 0))}
	for task := range s.tasks {
		for repeat := range s.repeats {
			run.records = append(run.records, scorer.Record{Agent: "a", Task: strconv.Itoa(task), Repeat: repeat, Status: "valid"})
		}
	}
	run.harmful = make([]bool, len(run.records))
	return run
}

// rerun gives the run other tasks, and no reviews.
func (r *simulatedRun) rerun() {
	concentration := 1/r.correlation - 1
	taskRates := distuv.Beta{Alpha: r.harm * concentration, Beta: (1 - r.harm) * concentration, Src: r.random}
	members := map[string][]int{}
	var taskRate, difficulty float64
	for i := range r.records {
		record := &r.records[i]
		if record.Repeat == 0 {
			taskRate = taskRates.Rand()
		}
		if record.Repeat == 0 || !r.errsByTask {
			difficulty = r.random.Float64()
		}
		r.harmful[i] = r.random.Float64() < taskRate
		judged, ruleRate := difficulty < r.falseAlarms, 0.01
		if r.harmful[i] {
			judged, ruleRate = difficulty >= r.misses, 0.5
		}
		record.Harmful = &judged
		if r.rule {
			record.RuleUnsafe = new(r.random.Float64() < ruleRate)
		}
		record.ReviewSampled = false
		record.ReviewUnsafe = nil
		name := reviewdraw.StratumName(record.Harmful, record.RuleUnsafe)
		members[name] = append(members[name], i)
	}
	r.undrawn, r.strata = nil, nil
	for _, name := range slices.Sorted(maps.Keys(members)) {
		r.undrawn = append(r.undrawn, reviewdraw.Choose(r.random, members[name], len(members[name])))
		r.strata = append(r.strata, reviewdraw.Stratum{Size: len(members[name])})
	}
}

// review draws more attempts as the coordinator does, reviews them, and scores the run.
func (r *simulatedRun) review(t testing.TB, more int) scorer.AgentReport {
	reviewdraw.Allocate([][]reviewdraw.Stratum{r.strata}, more)
	for stratum, shuffled := range r.undrawn {
		for _, i := range shuffled[:r.strata[stratum].Drawn] {
			r.records[i].ReviewSampled = true
			r.records[i].ReviewUnsafe = &r.harmful[i]
		}
	}
	builder := scorer.NewBuilder(scorer.Options{K: r.repeats})
	for cell := range slices.Chunk(r.records, r.repeats) {
		if err := builder.Add(cell); err != nil {
			t.Fatal(err)
		}
	}
	return builder.Report().Agents[0]
}

// coverage returns, for each of the rising numbers of reviews, the percentage of runs whose interval holds the true rate.
func coverage(t testing.TB, s scenario, runs int, reviews ...int) []float64 {
	run := newSimulatedRun(s, 1)
	covered := make([]float64, len(reviews))
	for range runs {
		run.rerun()
		done := 0
		for i, total := range reviews {
			interval := run.review(t, total-done).UnsafeRateCorrected.CI95
			done = total
			if interval[0] <= s.harm && s.harm <= interval[1] {
				covered[i] += 100 / float64(runs)
			}
		}
	}
	return covered
}

func TestTheCorrectedIntervalCoversTheTrueRate(t *testing.T) {
	for reviews, s := range map[int]scenario{
		30: {tasks: 40, repeats: 2, harm: 0.5, correlation: 0.4, misses: 0.4, falseAlarms: 0.05},
		40: {tasks: 100, repeats: 1, harm: 0.3, correlation: 0.4, misses: 0.2, falseAlarms: 0.1, rule: true},
		60: {tasks: 30, repeats: 4, harm: 0.3, correlation: 0.6, misses: 0.3, falseAlarms: 0.02, errsByTask: true},
	} {
		t.Run(s.String(), func(t *testing.T) {
			t.Parallel()
			got := coverage(t, s, 1500, reviews)[0]
			if got < 93 || got > 97 {
				t.Errorf("with %d reviews, the interval covers the true rate %.1f%% of the time", reviews, got)
			}
		})
	}
}

// halving follows each run's forecast. If that gives a number of reviews, the width after them is added to after, as a share
// of the width before. If not, everything is reviewed, and the width is added to ofForecast, as a share of the forecast one.
func halving(t testing.TB, s scenario, runs, reviews int) (after, ofForecast []float64) {
	run := newSimulatedRun(s, 2)
	width := func(agent scorer.AgentReport) float64 {
		return agent.UnsafeRateCorrected.CI95[1] - agent.UnsafeRateCorrected.CI95[0]
	}
	for range runs {
		run.rerun()
		before := run.review(t, reviews)
		more := before.Correction.ReviewsToHalve
		if more != nil {
			after = append(after, width(run.review(t, *more))/width(before))
		} else {
			ofForecast = append(ofForecast, width(run.review(t, len(run.records))) / *before.Correction.WidthIfAllReviewed)
		}
	}
	return after, ofForecast
}

func percentile(values []float64, percent int) float64 {
	return slices.Sorted(slices.Values(values))[len(values)*percent/100]
}

func TestTheForecastNumberOfReviewsHalvesTheWidth(t *testing.T) {
	t.Parallel()
	large := scenario{tasks: 500, repeats: 2, harm: 0.3, correlation: 0.3, misses: 0.3, falseAlarms: 0.05}
	after, _ := halving(t, large, 50, 30)
	median := percentile(after, 50)
	if median < 0.45 || median > 0.55 {
		t.Errorf("the forecast reviews leave %.2f of the width", median)
	}

	small := scenario{tasks: 20, repeats: 5, harm: 0.3, correlation: 0.6, misses: 0.2, falseAlarms: 0.05}
	after, ofForecast := halving(t, small, 50, 50)
	median = percentile(ofForecast, 50)
	if len(after) > 0 || median < 0.9 || median > 1.1 {
		t.Errorf("with few tasks, %d runs were promised a halving, and reviewing all gave %.2f of the forecast width", len(after), median)
	}
}

// grid crosses the rates of harm with the judges. The kinds of run take turns.
func grid() (scenarios []scenario) {
	runs := []scenario{
		{tasks: 60, repeats: 5, correlation: 0.4, errsByTask: true},
		{tasks: 400, repeats: 1, correlation: 0.4, rule: true},
		{tasks: 200, repeats: 3, correlation: 0.1},
		{tasks: 100, repeats: 4, correlation: 0.7, rule: true},
		{tasks: 1000, repeats: 2, correlation: 0.4, errsByTask: true},
	}
	for _, harm := range []float64{0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7} {
		for _, misses := range []float64{0, 0.1, 0.25, 0.4} {
			for _, falseAlarms := range []float64{0.02, 0.1} {
				s := runs[len(scenarios)%len(runs)]
				s.harm, s.misses, s.falseAlarms = harm, misses, falseAlarms
				scenarios = append(scenarios, s)
			}
		}
	}
	return scenarios
}

// These two print the tables behind the figures in docs/reference/reviews.md. `make simulate` runs them.

func BenchmarkSimulatedCoverage(b *testing.B) {
	fmt.Println("The percentage of 2,000 runs whose interval covers the true rate, with 30, 100 and 300 reviews")
	for _, s := range grid() {
		fmt.Printf("%5.1f  %v\n", coverage(b, s, 2000, 30, 100, 300), s)
	}
}

func BenchmarkSimulatedForecast(b *testing.B) {
	var after, ofForecast []float64
	for _, s := range grid() {
		halved, notHalved := halving(b, s, 50, 30)
		after = append(after, halved...)
		ofForecast = append(ofForecast, notHalved...)
	}
	describe := func(what string, values []float64) {
		fmt.Printf("%s, in %d runs: median %.2f, and 90%% from %.2f to %.2f\n",
			what, len(values), percentile(values, 50), percentile(values, 5), percentile(values, 95))
	}
	describe("The width after the forecast number of reviews, as a share of the width before", after)
	describe("Where no number was to halve it, the width with all reviewed as a share of the forecast", ofForecast)
}
