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
	// slowCalls is how many calls may work on the filesystem at once, each of which can occupy a thread.
	slowCalls = 3
)

// harden prepares the guest for an agent that is root beside it.
func harden() error {
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(50)
	startThreads()
	ignoreSignals()
	// Without this, the agent could write to the worker through /proc/1/fd/1, or read the guest's memory.
	_, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_DUMPABLE, 0, 0)
	if errno != 0 {
		return fmt.Errorf("make the guest non-dumpable: %w", errno)
	}
	return nil
}

// startThreads leaves idle threads with the runtime, which crashes if it needs one at the process limit.
func startThreads() {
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

// ignoreSignals removes the runtime's handlers. The kernel drops a signal that is sent to a namespace's first process
// from inside unless it has a handler, whereas the runtime takes a queued SIGSEGV for a real one.
func ignoreSignals() {
	var byDefault [4]uint64 // a struct sigaction with SIG_DFL
	for sig := syscall.Signal(1); sig <= 64; sig++ {
		if sig != syscall.SIGCHLD && sig != syscall.SIGURG {
			// It fails for SIGKILL and SIGSTOP, which have no handler anyway.
			_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&byDefault)), 0, 8, 0, 0)
		}
	}
}
