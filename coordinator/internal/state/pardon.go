package state

import sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"

// extraPardons is how many more pardons than max_invalid a cell can have. Without a limit, a cell whose own fault keeps being
// blamed on its workers would never end.
const extraPardons = 2

// pardon gives cells back the tries that a faulty worker used up.
func (tx *Tx) pardon(command *sp.Pardon) {
	for _, token := range command.Tokens {
		run, lease := tx.FindLease(token)
		// A run that has ended is not reopened, because its report may have been read.
		if run == nil || Ended(run.Run) {
			continue
		}
		run.refundTry(lease)
		run.saveLease(lease)
		run.updateState()
	}
}

// refundTry stops the lease's failed attempt from counting towards max_invalid. The caller must save the lease.
func (r *Run) refundTry(lease Lease) {
	if lease.Pardoned || lease.IsJudge() {
		return
	}
	if r.Attempt(lease.AttemptID()).Lease != lease.Counter {
		return // The attempt has been reopened, so its present end is not this lease's doing.
	}
	if isReplay(r.Run) {
		r.refundReplay(lease)
		return
	}
	r.changeCell(lease.AttemptID().CellID, func(c *cell) {
		counts := c.count(r.Run)
		end := c.ends[lease.Repeat]
		failed := countsAsFailure(causeOf(end)) && !awaitsReopening(end)
		if !failed || counts.failures == 0 || c.pardons >= r.MaxInvalid+extraPardons {
			return
		}
		lease.Pardoned = true
		c.refunds++
		c.pardons++
		if counts.givenUp {
			c.topUps = r.Repeats
		}
	})
}
