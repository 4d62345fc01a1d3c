package state

// DisableSync makes commits fast, and unsafe against a crash.
func (m *Machine) DisableSync() { m.db.NoSync = true }
