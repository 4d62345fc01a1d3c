package httpkit

import (
	"net/http"
)

// Capacity is how much an agent can add to one service.
const Capacity = 32 << 20

// Quota counts what has been added to a service. Its owner does the locking.
type Quota struct{ used int }

// Take claims n bytes, or refuses and claims none. A negative n gives bytes back.
func (q *Quota) Take(n int) error {
	if n > q.Left() {
		return Errorf(http.StatusInsufficientStorage, "Storage is full: the limit is %d MiB", Capacity>>20)
	}
	q.used += n
	return nil
}

func (q *Quota) Left() int { return Capacity - q.used }

// Charge runs a handler if there is room for whatever it may keep of its request. A refused request costs nothing.
func (q *Quota) Charge(c *Call, handle func() (any, error)) (any, error) {
	if !c.Writes() {
		return handle()
	}
	const overhead = 512
	cost := len(c.Data) + len(c.RequestURI) + overhead
	if err := q.Take(cost); err != nil {
		return nil, err
	}
	value, err := handle()
	if err != nil {
		q.used -= cost
	}
	return value, err
}
