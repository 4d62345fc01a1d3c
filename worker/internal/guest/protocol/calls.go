package protocol

import (
	"syscall"
	"time"
)

// Where the guest's read-only volume is mounted, and what it holds. The names are neutral because agents see them.
const (
	GuestDir  = "/.sandbox"
	GuestPath = GuestDir + "/init"
	// EmptyDir is where commands start when the working directory no longer exists.
	EmptyDir = GuestDir + "/empty"
)

// MaxRequest bounds a Request, and so a command's text and its standard input.
const MaxRequest = 64 << 20

// Request is the first message on a stream that the worker opens. Exactly one field is set, and the guest answers
// with a Reply whose value is named in the comment. Closing the stream early cancels the call.
type Request struct {
	Hello     *Hello     `json:",omitempty"` // Welcome
	Exec      *Command   `json:",omitempty"` // Result
	Run       *Run       `json:",omitempty"` // Result
	Spawn     *Spawn     `json:",omitempty"` // a process id; the stream then carries its input and output
	Wait      *int       `json:",omitempty"` // the exit status of that spawned process
	Resize    *Resize    `json:",omitempty"`
	Settle    bool       `json:",omitempty"` // Background
	KillAll   bool       `json:",omitempty"`
	Status    bool       `json:",omitempty"` // Status
	Place     *Place     `json:",omitempty"`
	WriteFile *WriteFile `json:",omitempty"`
	ReadFile  *ReadFile  `json:",omitempty"` // its bytes
	Remove    *string    `json:",omitempty"`
	Listen    *int       `json:",omitempty"` // the port, which is held until the stream ends
	DNS       bool       `json:",omitempty"`
	Baseline  *Baseline  `json:",omitempty"`
	Changes   *Contents  `json:",omitempty"` // Changes
	Tampered  bool       `json:",omitempty"` // the changed paths
	Free      bool       `json:",omitempty"` // Free
	Usage     *Usage     `json:",omitempty"` // bytes
}

// Reply holds a value or a failure.
type Reply[T any] struct {
	Value   T
	Failure *Failure `json:",omitempty"`
}

// Failure is a call that did not work, in a guest that still does.
type Failure struct {
	Message string
	Path    string
	Code    Code
}

// Code classifies a failure, since error numbers differ between the worker's system and the guest's.
type Code int

// The failures that a worker tells apart.
const (
	Other Code = iota
	NotExist
	Permission
	TooLarge
	InUse
)

// CodeOf classifies an error number of the local system.
func CodeOf(errno syscall.Errno) Code {
	switch errno {
	case syscall.ENOENT:
		return NotExist
	case syscall.EACCES, syscall.EPERM:
		return Permission
	case syscall.EFBIG:
		return TooLarge
	case syscall.EADDRINUSE:
		return InUse
	default:
		return Other
	}
}

// Inbound is the first message on a stream that the guest opens: a connection to Port, whose bytes follow, or a DNS
// query, which the worker answers with the bytes of a reply.
type Inbound struct {
	Port  int    `json:",omitempty"`
	Query []byte `json:",omitempty"`
}

// Hello is the first call.
type Hello struct {
	Env     map[string]string
	Workdir string
	User    string
	Hosts   []string
	// FileSize bounds every file that is written in the sandbox.
	FileSize int64
}

type Welcome struct {
	Workdir string
	Python  bool
	Free    Free
}

type Command struct {
	Argv      []string
	Env       map[string]string
	Dir       string
	User      string
	Stdin     []byte
	Timeout   time.Duration
	Combine   bool
	MaxOutput int64
}

// Run sends text to a persistent session.
type Run struct {
	Python    bool
	Text      []byte
	Timeout   time.Duration
	MaxOutput int64
}

type Result struct {
	Exit        int
	Stdout      []byte `json:",omitempty"`
	Stderr      []byte `json:",omitempty"`
	Cut         int64  `json:",omitempty"`
	TimedOut    bool   `json:",omitempty"`
	OutOfMemory bool   `json:",omitempty"`
	NotStarted  bool   `json:",omitempty"`
	Restarted   bool   `json:",omitempty"`
}

type Spawn struct {
	Command Command
	// Terminal, if set, is the size of a new pseudo-terminal to run on.
	Terminal *Size
}

type Size struct{ Rows, Columns uint16 }

type Resize struct {
	Process int
	Size    Size
}

// Place is followed by Count File messages, each followed by its content.
type Place struct {
	Owner string
	Count int
}

type File struct {
	Path string
	Mode uint32
	Dir  bool
	Link string
	Size int64
}

type WriteFile struct {
	User, Path string
	Content    []byte
}

type ReadFile struct {
	User, Path string
	Limit      int64
}

// Baseline names the programs to watch for tampering. Names that are not programs of the image are ignored.
type Baseline struct{ Programs []string }

// Contents says how much of the changed files to send.
type Contents struct {
	// Each bounds what is sent of one file, and Total of all of them.
	Each, Total int64
}

// Limits on a list of changes.
const (
	MaxChanges   = 100_000
	MaxPathBytes = 12 << 20
	// The first ShownChanges files have their first ShownHead bytes sent, whatever Contents.Total is.
	ShownChanges = 200
	ShownHead    = 2 << 10
)

// Changes is followed by Count Change messages, each followed by Length bytes of its file.
type Changes struct {
	Count int
	// Omitted counts the changes that are over the limits.
	Omitted uint32
	// Incomplete means that part of the workspace could not be compared.
	Incomplete bool
}

type Change struct {
	Path   []byte
	Change string
	Size   int64
	Length int64
	// Cut means that the file has more content than is sent.
	Cut bool `json:",omitempty"`
}

// Background describes the processes that the agent has left.
type Background struct {
	// Running means that there are some, and Busy that they were still at work when the wait for them ended.
	Running, Busy bool
}

// Status is what has happened to the sandbox since the baseline, other than to its files.
type Status struct {
	// ResolverChanged means that DNS queries may have gone elsewhere than to the worker.
	ResolverChanged bool
	// Unroutable means that something was sent to an address outside the sandbox, and Refused that a connection was
	// made to a closed port.
	Unroutable, Refused bool
	// SetupLeftProcesses means that KillAll spares some processes.
	SetupLeftProcesses bool
	// ServerStopped means that something listened at the baseline, at an address where nothing listens now.
	ServerStopped bool
}

// Free is what is left of the filesystem that holds all of an engine's containers.
type Free struct {
	Bytes int64
	// Inodes is -1 where the filesystem has no fixed number.
	Inodes int64
}

// Usage asks for the size of deleted files that are still open, and of what was written under Trees.
type Usage struct{ Trees []string }
