package sandboxtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
)

// This file is the fake's guest, which answers the worker's calls.

const (
	diskSize = 1 << 60
	// firstFreePort is where the search for a port begins when the worker asks for any.
	firstFreePort = 40000
)

var errNoBaseline = errors.New("no baseline was taken")

// An operation is a request that has been read, and is ready to be carried out.
type operation struct {
	// call is what Container.Calls lists. A call with no name is not listed.
	call Call
	run  func() (value any, err error)
	// then, if it is set, uses the stream after a successful reply.
	then func()
}

func (c *Container) serve(stream *protocol.Stream) {
	defer stream.Close()
	var request protocol.Request
	if protocol.Receive(stream, &request, protocol.MaxRequest) != nil {
		return
	}
	c.waitWhilePaused()
	op := c.operationFor(stream, request)
	value, err := c.perform(op)
	c.waitWhilePaused()
	_ = protocol.Send(stream, protocol.NewReply(value, err)) // This fails only when the worker has stopped waiting.
	if err == nil && op.then != nil {
		op.then()
	}
}

func (c *Container) perform(op operation) (any, error) {
	if op.call.Name == "" {
		return op.run()
	}
	c.mu.Lock()
	c.calls = append(c.calls, op.call)
	c.mu.Unlock()
	if c.fake.Before != nil {
		if err := c.fake.Before(c, op.call); err != nil {
			return nil, err
		}
	}
	return op.run()
}

func (c *Container) operationFor(stream *protocol.Stream, r protocol.Request) operation {
	// The scripted answers are passed as pointers, so that Fake.Before can still change them.
	answer := func(name string, value any) operation {
		return operation{call: Call{Name: name}, run: func() (any, error) { return value, nil }}
	}
	switch {
	case r.Hello != nil:
		return answer("", c.hello(*r.Hello))
	case r.Free:
		return answer("", c.free())
	case r.Usage != nil:
		return answer("", 0)
	case r.Exec != nil:
		return c.command(stream, Call{Name: "Exec", Text: strings.Join(r.Exec.Argv, " "), Command: *r.Exec})
	case r.Run != nil:
		call := Call{Name: "Shell", Text: string(r.Run.Text), Command: sandbox.Command{Timeout: r.Run.Timeout}}
		if r.Run.Python {
			call.Name = "Python"
		}
		return c.command(stream, call)
	case r.Place != nil:
		return c.place(stream, r.Place.Count)
	case r.WriteFile != nil:
		file := r.WriteFile
		return change(Call{Name: "WriteFile", Text: file.Path}, func() { c.WriteFile(file.Path, file.Content) })
	case r.ReadFile != nil:
		return c.readFile(*r.ReadFile)
	case r.Remove != nil:
		return change(Call{Name: "Remove", Text: *r.Remove}, func() { c.Remove(*r.Remove) })
	case r.Listen != nil:
		return c.listen(stream, *r.Listen)
	case r.DNS:
		return answer("ServeDNS", nil)
	case r.Baseline != nil:
		return change(Call{Name: "Baseline"}, c.takeBaseline)
	case r.Settle:
		return answer("Settle", &c.fake.Background)
	case r.Status:
		return answer("Status", &c.fake.Status)
	case r.KillAll:
		return answer("KillAll", nil)
	case r.Tampered:
		return answer("Tampered", &c.fake.Tampered)
	case r.Changes != nil:
		return c.changes(stream, *r.Changes)
	default:
		return failing(Call{Name: "Spawn"}, errors.New("the fake sandbox cannot start a process"))
	}
}

func failing(call Call, err error) operation {
	return operation{call: call, run: func() (any, error) { return nil, err }}
}

// change returns an operation that cannot fail, and whose reply has no value.
func change(call Call, apply func()) operation {
	return operation{call: call, run: func() (any, error) {
		apply()
		return nil, nil
	}}
}

func (c *Container) hello(hello protocol.Hello) protocol.Welcome {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.workdir = c.absolute(hello.Workdir)
	return protocol.Welcome{Workdir: c.workdir, Python: !c.fake.NoPython, Free: c.free()}
}

func (c *Container) free() protocol.Free {
	return protocol.Free{Bytes: diskSize - c.fake.diskUsed.Load(), Inodes: -1}
}

func (c *Container) command(stream *protocol.Stream, call Call) operation {
	return operation{call: call, run: func() (any, error) {
		if c.fake.Run == nil {
			return sandbox.Result{}, nil
		}
		ctx, cancel := context.WithCancel(c.ctx)
		defer cancel()
		go func() {
			<-stream.Done()
			cancel()
		}()
		limited := ctx
		if call.Command.Timeout > 0 {
			var stop context.CancelFunc
			limited, stop = context.WithTimeout(ctx, call.Command.Timeout)
			defer stop()
		}
		result := c.fake.Run(limited, c, call)
		result.TimedOut = result.TimedOut || errors.Is(limited.Err(), context.DeadlineExceeded)
		return result, nil
	}}
}

func (c *Container) place(from io.Reader, count int) operation {
	var paths []string
	contents := map[string][]byte{}
	for range count {
		var file protocol.File
		if err := protocol.Receive(from, &file, protocol.MaxFileHeader); err != nil {
			return failing(Call{}, err)
		}
		var content bytes.Buffer
		if _, err := io.CopyN(&content, from, file.Size); err != nil {
			return failing(Call{}, err)
		}
		paths = append(paths, file.Path)
		if !file.Dir {
			contents[file.Path] = content.Bytes()
		}
	}
	return change(Call{Name: "WriteFiles", Text: strings.Join(paths, " ")}, func() {
		for name, content := range contents {
			c.WriteFile(name, content)
		}
	})
}

func (c *Container) readFile(request protocol.ReadFile) operation {
	return operation{call: Call{Name: "ReadFile", Text: request.Path}, run: func() (any, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		name := c.absolute(request.Path)
		content, exists := c.files[name]
		switch {
		case !exists:
			return nil, &fs.PathError{Path: name, Err: syscall.ENOENT}
		case int64(len(content)) > request.Limit:
			return nil, &fs.PathError{Path: name, Err: syscall.EFBIG}
		default:
			return content, nil
		}
	}}
}

func (c *Container) listen(stream *protocol.Stream, port int) operation {
	bind := func() (any, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if port == 0 {
			port = firstFreePort
			for c.ports[port] {
				port++
			}
		}
		if c.ports[port] {
			return nil, fmt.Errorf("bind: %w", syscall.EADDRINUSE)
		}
		c.ports[port] = true
		return port, nil
	}
	freeWhenClosed := func() {
		_, _ = io.Copy(io.Discard, stream)
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.ports, port)
	}
	return operation{call: Call{Name: "Listen", Text: strconv.Itoa(port)}, run: bind, then: freeWhenClosed}
}

func (c *Container) takeBaseline() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.baseline = maps.Clone(c.files)
}

// changes compares the workspace with the baseline by content. Like the real guest, it lists the added files last.
func (c *Container) changes(stream *protocol.Stream, want protocol.Contents) operation {
	var body bytes.Buffer
	compare := func() (any, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.baseline == nil {
			return nil, errNoBaseline
		}
		summary := protocol.Changes{Incomplete: c.fake.IncompleteChanges}
		add := func(name, kind string) {
			if !isWithin(name, c.workdir) {
				return
			}
			size := int64(len(c.files[name]))
			length := min(size, want.Limit(summary.Count))
			want.Total -= length
			summary.Count++
			header := protocol.Change{Path: []byte(name), Change: kind, Size: size, Length: length, Cut: length < size}
			_ = protocol.Send(&body, header)
			body.Write(c.files[name][:length])
		}
		for _, name := range slices.Sorted(maps.Keys(c.baseline)) {
			content, exists := c.files[name]
			if !exists {
				add(name, "deleted")
			} else if !bytes.Equal(content, c.baseline[name]) {
				add(name, "modified")
			}
		}
		for _, name := range slices.Sorted(maps.Keys(c.files)) {
			if _, ok := c.baseline[name]; !ok {
				add(name, "added")
			}
		}
		return summary, nil
	}
	return operation{call: Call{Name: "Changes"}, run: compare, then: func() { _, _ = body.WriteTo(stream) }}
}
