package httpkit

import "net/http"

// capacity is how many bytes an agent can add to one service.
const capacity = 32 << 20

// Quota counts the bytes that have been added to a service. It is not safe for concurrent use.
type Quota struct{ used int }

// Reserve claims n bytes, or fails and claims none. A negative n gives bytes back.
func (q *Quota) Reserve(n int) error {
	if n > q.Left() {
		return Errorf(http.StatusInsufficientStorage, "Storage is full: the limit is %d MiB", capacity>>20)
	}
	q.used += n
	return nil
}

func (q *Quota) Left() int { return capacity - q.used }

// ReserveAndRun runs a handler if there is room to store its whole request. If the handler fails, the room is given back.
func (q *Quota) ReserveAndRun(c *Call, handle func() (any, error)) (any, error) {
	if c.Method != http.MethodPost && c.Method != http.MethodPut && c.Method != http.MethodPatch {
		return handle()
	}
	const overhead = 512 // Roughly the memory of a stored resource, apart from its text.
	cost := len(c.Data) + len(c.RequestURI) + overhead
	if err := q.Reserve(cost); err != nil {
		return nil, err
	}
	value, err := handle()
	if err != nil {
		q.used -= cost
	}
	return value, err
}
