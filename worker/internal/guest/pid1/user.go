//go:build linux

package main

import (
	"cmp"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unsafe"
)

// A user is anyone but root. A nil *user stands for root.
type user struct {
	syscall.Credential
	name, home string
}

// The columns of /etc/passwd and /etc/group.
const (
	columnName   = 0
	columnID     = 2
	passwdGroup  = 3
	passwdHome   = 5
	groupMembers = 3
)

const maxAccountFile = 4 << 20

// findUser understands the same forms as a Dockerfile: a name or a number, with an optional ":group".
func findUser(spec string) (*user, error) {
	if spec == "" || spec == "root" || spec == "0" {
		return nil, nil
	}
	name, group, hasGroup := strings.Cut(spec, ":")
	u := &user{name: name, home: "/"}
	var known bool
	u.Uid, known = parseID(name)
	for _, row := range readAccounts("/etc/passwd", passwdHome) {
		if row[columnName] == name || row[columnID] == name {
			u.Uid, known = parseID(row[columnID])
			u.Gid, _ = parseID(row[passwdGroup])
			u.name = row[columnName]
			u.home = row[passwdHome]
			break
		}
	}
	if !known {
		return nil, fmt.Errorf("the image has no user %q", name)
	}
	for _, row := range readAccounts("/etc/group", groupMembers) {
		if row[columnName] == group {
			group = row[columnID]
		}
		id, ok := parseID(row[columnID])
		if ok && slices.Contains(strings.Split(row[groupMembers], ","), u.name) {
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

// readAccounts splits a colon-separated file into rows and columns. It leaves out the rows that lack lastColumn.
func readAccounts(path string, lastColumn int) (rows [][]string) {
	text, _ := readRegular(path, maxAccountFile)
	for line := range strings.SplitSeq(string(text), "\n") {
		row := strings.Split(line, ":")
		if len(row) > lastColumn {
			rows = append(rows, row)
		}
	}
	return rows
}

// asUser runs work with a user's file permissions.
func asUser(spec string, work func() error) error {
	u, err := findUser(spec)
	if err != nil {
		return err
	}
	if u == nil {
		return work()
	}
	return withIdentity(u.Credential, work)
}

// withIdentity runs work with other effective ids. It changes only one thread, so the rest of the guest stays root.
// It does not use the filesystem ids, because gVisor lacks them and their calls report no failure.
func withIdentity(identity syscall.Credential, work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer becomeRoot()
	// The user id goes last, since only root may change the others.
	groupsErr := setGroups(identity.Groups)
	gidErr := setEffectiveID(syscall.SYS_SETRESGID, identity.Gid)
	uidErr := setEffectiveID(syscall.SYS_SETRESUID, identity.Uid)
	errno := cmp.Or(groupsErr, gidErr, uidErr)
	if errno != 0 {
		return fmt.Errorf("act as user %d: %w", identity.Uid, errno)
	}
	return work()
}

// becomeRoot cannot be refused, since the real ids are still root's.
func becomeRoot() {
	_ = setEffectiveID(syscall.SYS_SETRESUID, 0)
	_ = setEffectiveID(syscall.SYS_SETRESGID, 0)
	_ = setGroups(nil)
}

func setGroups(groups []uint32) syscall.Errno {
	first := unsafe.SliceData(groups)
	_, _, errno := syscall.RawSyscall(syscall.SYS_SETGROUPS, uintptr(len(groups)), uintptr(unsafe.Pointer(first)), 0)
	return errno
}

// setEffectiveID calls setresuid or setresgid, and leaves the real and saved ids as they are.
func setEffectiveID(systemCall uintptr, id uint32) syscall.Errno {
	const unchanged = math.MaxUint // The kernel reads this as -1.
	_, _, errno := syscall.RawSyscall(systemCall, unchanged, uintptr(id), unchanged)
	_ = forbidInspection() // A change of identity resets that setting to the machine's default.
	return errno
}
