// Package history is the record of one run of the fault harness: what clients were told while it ran, and what the
// cluster held at the end.
package history

import "fmt"

// History is plain data, so that it can be saved as JSON and validated again.
type History struct {
	Seed   uint64
	Faults []string
	// Leases are those that the recording workers were granted.
	Leases []Lease
	// Sightings are the distinct states in which a client saw ended attempts while the faults went on.
	Sightings []Attempt
	// Runs are all those whose submission was acknowledged, as they stood at the end.
	Runs []Run
	// RunsListed is how many runs the cluster has.
	RunsListed int
	Replicas   []Replica
	// Containers are those that were left at the end.
	Containers []string
}

// Key identifies an attempt.
type Key struct {
	Run, Task string
	Repeat    uint32
}

func (k Key) String() string { return fmt.Sprintf("%s %s #%d", k.Run, k.Task, k.Repeat) }

// Answer is what the cluster said to a result.
type Answer string

const (
	// Unanswered means that the result may or may not have been committed.
	Unanswered Answer = ""
	Done       Answer = "done"
	Fenced     Answer = "fenced"
)

// Lease is what a recording worker did with one lease, and what it was told.
type Lease struct {
	Key
	Token string
	// Nonce is random text that the worker sent as the detail of its result, so that the result can be recognised.
	Nonce string
	// Marks name the events that the worker sent, of which the first Acked were acknowledged.
	Marks []string
	Acked int
	// Late means that the result was sent only after a client had seen the lease expire.
	Late   bool
	Answer Answer
}

// Attempt is an attempt as the cluster lists it.
type Attempt struct {
	Key
	Ended, Valid  bool
	Cause, Detail string
	Events        uint64
	// Resumes counts the leases that took it up after it was cut off.
	Resumes uint32
	// Marks name the events of the trajectory, in order, and ReadError says why it could not be read. Sightings have neither.
	// An event that a resume has superseded has an empty mark.
	Marks     []string `json:",omitempty"`
	ReadError string   `json:",omitempty"`
}

// Run is a run as it stood at the end.
type Run struct {
	ID       string
	Tasks    []string
	Repeats  int
	Finished bool
	// Script has the marks that every valid attempt must have. It is nil for a run on recording workers.
	Script []string
	// StatusValid and ReportValid count the valid attempts, according to status and to the report.
	StatusValid, ReportValid int
	Attempts                 []Attempt
}

// Replica is one coordinator's applied index, and the hash of its state at that index.
type Replica struct {
	Name  string
	Index uint64
	Hash  string
}
