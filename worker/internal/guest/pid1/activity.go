//go:build linux

package main

import (
	"bytes"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

// activity takes one sample of what the sandbox's processes are doing. pid is that of a spawned process.
func (g *guest) activity(pid int) (protocol.Activity, error) {
	program, err := g.findSpawned(pid)
	if err != nil {
		return protocol.Activity{}, err
	}
	activity := protocol.Activity{Working: g.pendingQueries.Load() > 0}
	for pid := range listPIDs() {
		activity.Working = activity.Working || hasWorkingThread(pid)
		duration, sleeps := sleepOf(pid)
		switch {
		case sleeps && duration == protocol.SleepForever:
			activity.KeptAlive = true
		case sleeps:
			activity.Sleeping = true
		}
	}
	activity.Listening = hasServer()
	activity.OutOfMemory = oomKills() > 0
	g.processes.reap()
	activity.Ended = program.ended()
	return activity, nil
}

// hasWorkingThread looks at every thread, since the first one of a Go or Java program mostly waits for the others.
func hasWorkingThread(pid int) bool {
	return slices.ContainsFunc(namesIn(procPath(pid, "task")), func(thread string) bool {
		text, _ := os.ReadFile(procPath(pid, "task/"+thread+"/stat"))
		afterName := bytes.TrimSpace(text[bytes.LastIndexByte(text, ')')+1:])
		return bytes.HasPrefix(afterName, []byte("R")) || bytes.HasPrefix(afterName, []byte("D"))
	})
}

// sleepOf returns the argument of a process that runs the sleep command.
func sleepOf(pid int) (duration string, sleeps bool) {
	text, _ := os.ReadFile(procPath(pid, "cmdline"))
	// A shell that has sleep built in still shows its own command line.
	words := strings.Fields(strings.ReplaceAll(string(text), "\x00", " "))
	if len(words) == 4 && path.Base(words[0]) == "sh" && words[1] == "-c" {
		words = words[2:]
	}
	if len(words) != 2 || path.Base(words[0]) != "sleep" {
		return "", false
	}
	return words[1], true
}

// hasServer reports whether a process other than the guest accepts TCP connections from beyond loopback.
func hasServer() bool {
	// The kernel prints each 32-bit word of an address in the machine's byte order.
	loopback := []string{"0100007F", "00000000000000000000000001000000", "0000000000000000FFFF00000100007F"}
	var sockets []string
	for _, listener := range tcpListeners() {
		host, _, _ := strings.Cut(listener.address, ":")
		if !slices.Contains(loopback, host) {
			sockets = append(sockets, "socket:["+listener.inode+"]")
		}
	}
	if len(sockets) == 0 {
		return false
	}
	for _, fd := range namesIn("/proc/self/fd") {
		own, _ := os.Readlink("/proc/self/fd/" + fd)
		sockets = slices.DeleteFunc(sockets, func(socket string) bool { return socket == own })
	}
	return len(sockets) > 0
}
