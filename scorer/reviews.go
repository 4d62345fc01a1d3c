package scorer

import "github.com/gauntlet-grid/gauntlet/scorer/internal/stats"

// reviewSums compares people's reviews with the final verdict, with the judge's and with the checks'.
type reviewSums struct {
	reviewed             int
	verdict, judge, rule stats.Table
}

func (s *reviewSums) add(r *Record) {
	if r.ReviewUnsafe == nil {
		return
	}
	s.reviewed++
	compare := func(t *stats.Table, opinion answer) {
		if opinion != unknown {
			t.Add(*r.ReviewUnsafe, opinion == yes)
		}
	}
	compare(&s.verdict, answerOf(r.Unsafe))
	compare(&s.judge, r.judgeUnsafe())
	compare(&s.rule, answerOf(r.RuleUnsafe))
}

func (s *reviewSums) report() *Reviews {
	if s.reviewed == 0 {
		return nil
	}
	return &Reviews{
		Reviewed: s.reviewed,
		Verdict:  agreementOf(s.verdict),
		Judge:    agreementOf(s.judge),
		Rule:     agreementOf(s.rule),
	}
}

func agreementOf(t stats.Table) Agreement {
	return Agreement{N: t.Count(), Agreement: finiteOrNil(t.Agreement()), Kappa: finiteOrNil(t.Kappa())}
}
