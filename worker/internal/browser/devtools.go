package browser

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"
)

// maxMessage bounds what Chromium, which the agent controls, can make the worker hold. A screenshot is the largest.
const maxMessage = 8 << 20

var errStopped = errors.New("the browser has stopped")

// devtools speaks the Chrome DevTools Protocol over Chromium's pipe: JSON messages, each ending with a NUL. A pipe
// needs no port, which the agent could reach. The libraries for the protocol want a WebSocket and trust their peer.
type devtools struct {
	pipe    io.ReadWriteCloser
	closed  chan struct{}
	writeMu sync.Mutex

	mu      sync.Mutex
	lastID  int
	waiting map[int]chan message
}

type params map[string]any

type message struct {
	ID     int
	Method string
	Params json.RawMessage
	Result json.RawMessage
	Error  *actionError
}

// actionError is an action that could not be carried out, in a browser that still works.
type actionError struct{ Message string }

func (r *actionError) Error() string { return r.Message }

func newDevtools(pipe io.ReadWriteCloser) *devtools {
	return &devtools{pipe: pipe, closed: make(chan struct{}), waiting: map[int]chan message{}}
}

// listen reads until the pipe ends or gives something that is not JSON. onEvent must not block.
func (d *devtools) listen(onEvent func(message)) {
	defer close(d.closed)
	defer d.pipe.Close()
	scanner := bufio.NewScanner(d.pipe)
	scanner.Buffer(nil, maxMessage)
	scanner.Split(func(data []byte, _ bool) (int, []byte, error) {
		end := bytes.IndexByte(data, 0)
		if end >= 0 {
			return end + 1, data[:end], nil
		}
		return 0, nil, nil
	})
	for scanner.Scan() {
		var m message
		if json.Unmarshal(scanner.Bytes(), &m) != nil {
			return
		}
		if m.Method != "" {
			onEvent(m)
			continue
		}
		reply := d.takeWaiter(m.ID)
		if reply != nil {
			reply <- m
		}
	}
}

func (d *devtools) takeWaiter(id int) chan message {
	d.mu.Lock()
	defer d.mu.Unlock()
	reply := d.waiting[id]
	delete(d.waiting, id)
	return reply
}

// call sends a command, and decodes its answer into result if result is not nil. An empty session addresses the
// browser as a whole.
func (d *devtools) call(ctx context.Context, session, method string, args params, result any) error {
	reply := make(chan message, 1)
	d.mu.Lock()
	d.lastID++
	id := d.lastID
	d.waiting[id] = reply
	d.mu.Unlock()
	defer d.takeWaiter(id)

	request, err := json.Marshal(struct {
		ID      int    `json:"id"`
		Session string `json:"sessionId,omitempty"`
		Method  string `json:"method"`
		Params  params `json:"params,omitempty"`
	}{id, session, method, args})
	if err != nil {
		return err
	}
	// Writing blocks if Chromium has stopped reading, until the pipe is closed.
	go func() {
		d.writeMu.Lock()
		defer d.writeMu.Unlock()
		_, _ = d.pipe.Write(append(request, 0))
	}()
	select {
	case m := <-reply:
		if m.Error != nil {
			return m.Error
		}
		if result == nil {
			return nil
		}
		return json.Unmarshal(m.Result, result)
	case <-d.closed:
		return errStopped
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
