//go:build linux

package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"syscall"
	"unsafe"
)

const (
	// spareThreads must exceed the number of system calls that can be under way at once.
	spareThreads = 10
	// maxFileCalls is how many calls may work on the filesystem at once. Each of them can occupy a thread.
	maxFileCalls = 3
	// gcPercent keeps the heap small, since it counts against the agent's memory limit.
	gcPercent = 50
	// savedGroup may be any group but root's. No program runs in it, since starting one resets the saved group.
	savedGroup = 1
)

// harden prepares the guest to run beside an agent that is root.
func harden() error {
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(gcPercent)
	if err := protectLimits(); err != nil {
		return fmt.Errorf("protect the guest's resource limits: %w", err)
	}
	startSpareThreads()
	removeSignalHandlers()
	errno := forbidInspection()
	if errno != 0 {
		return fmt.Errorf("make the guest non-dumpable: %w", errno)
	}
	return nil
}

// protectLimits stops the agent from ending the guest with prlimit, which would look like a fault and earn it another attempt.
// The kernel lets a process change another's limits only if its group equals both the real and the saved group of the other.
// The runtime reaches its threads by a signal, so this must come before removeSignalHandlers.
func protectLimits() error {
	const unchanged = -1
	return syscall.Setresgid(unchanged, unchanged, savedGroup)
}

// forbidInspection stops the agent from writing to the worker through /proc/1/fd/1, and from reading the guest's memory.
func forbidInspection() syscall.Errno {
	_, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_DUMPABLE, 0, 0)
	return errno
}

// startSpareThreads gives the Go runtime idle threads. The runtime crashes if it needs a new one at the process limit.
func startSpareThreads() {
	var locked, released sync.WaitGroup
	locked.Add(spareThreads)
	for range spareThreads {
		released.Go(func() {
			runtime.LockOSThread()
			locked.Done()
			locked.Wait()
			runtime.UnlockOSThread()
		})
	}
	released.Wait()
}

// removeSignalHandlers makes the guest immune to the agent's signals. The kernel drops a signal that is sent to a
// namespace's first process from inside, unless that process has a handler. The Go runtime installs handlers, and would
// take a queued SIGSEGV for a real one.
func removeSignalHandlers() {
	const lastSignal, sigsetSize = 64, 8
	var defaultAction [4]uint64 // a struct sigaction with SIG_DFL
	for sig := syscall.Signal(1); sig <= lastSignal; sig++ {
		if sig == syscall.SIGCHLD || sig == syscall.SIGURG {
			continue // The guest needs the first to reap children, and the runtime needs the second to preempt goroutines.
		}
		// The call fails for SIGKILL and SIGSTOP, which have no handler anyway.
		_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGACTION,
			uintptr(sig), uintptr(unsafe.Pointer(&defaultAction)), 0, sigsetSize, 0, 0)
	}
}
