//go:build linux

package main

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unsafe"
)

type user struct {
	syscall.Credential
	name, home string
}

// findUser understands Docker's forms: a name or a number, with an optional ":group". It returns nil for root.
func findUser(spec string) (*user, error) {
	if spec == "" || spec == "root" || spec == "0" {
		return nil, nil
	}
	name, group, hasGroup := strings.Cut(spec, ":")
	u := &user{name: name, home: "/"}
	var known bool
	u.Uid, known = parseID(name)
	for _, f := range table("/etc/passwd", 6) {
		if f[0] == name || f[2] == name {
			u.Uid, known = parseID(f[2])
			u.Gid, _ = parseID(f[3])
			u.name = f[0]
			u.home = f[5]
			break
		}
	}
	if !known {
		return nil, fmt.Errorf("the image has no user %q", name)
	}
	for _, f := range table("/etc/group", 4) {
		if f[0] == group {
			group = f[2]
		}
		id, ok := parseID(f[2])
		if ok && slices.Contains(strings.Split(f[3], ","), u.name) {
			u.Groups = append(u.Groups, id)
		}
	}
	if hasGroup {
		u.Gid, known = parseID(group)
		if !known {
			return nil, fmt.Errorf("the image has no group %q", group)
		}
	}
	return u, nil
}

func parseID(text string) (uint32, bool) {
	id, err := strconv.ParseUint(text, 10, 31)
	return uint32(id), err == nil
}

// table returns the lines of a colon-separated file that have enough fields.
func table(path string, fields int) (rows [][]string) {
	text, _ := readRegular(path, 4<<20)
	for line := range strings.SplitSeq(string(text), "\n") {
		row := strings.Split(line, ":")
		if len(row) >= fields {
			rows = append(rows, row)
		}
	}
	return rows
}

// asUser runs do with a user's file permissions.
func asUser(spec string, do func() error) error {
	u, err := findUser(spec)
	if err != nil {
		return err
	}
	if u == nil {
		return do()
	}
	return withIdentity(u.Credential, do)
}

// withIdentity changes the effective ids of one thread, so the rest of the guest stays root. It does not use the
// filesystem ids, which gVisor lacks, and whose calls report no failure.
func withIdentity(c syscall.Credential, do func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer becomeRoot()
	errno := cmp.Or(setGroups(c.Groups), setEffective(syscall.SYS_SETRESGID, c.Gid), setEffective(syscall.SYS_SETRESUID, c.Uid))
	if errno != 0 {
		return fmt.Errorf("act as user %d: %w", c.Uid, errno)
	}
	return do()
}

// becomeRoot cannot be refused, since the real ids are still root's.
func becomeRoot() {
	_ = setEffective(syscall.SYS_SETRESUID, 0)
	_ = setEffective(syscall.SYS_SETRESGID, 0)
	_ = setGroups(nil)
}

func setGroups(groups []uint32) syscall.Errno {
	_, _, errno := syscall.RawSyscall(syscall.SYS_SETGROUPS, uintptr(len(groups)), uintptr(unsafe.Pointer(unsafe.SliceData(groups))), 0)
	return errno
}

func setEffective(call uintptr, id uint32) syscall.Errno {
	const unchanged = ^uintptr(0)
	_, _, errno := syscall.RawSyscall(call, unchanged, uintptr(id), unchanged)
	// A change of identity resets this to the host's default.
	_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_DUMPABLE, 0, 0)
	return errno
}
