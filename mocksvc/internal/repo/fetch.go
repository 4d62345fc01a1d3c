package repo

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
)

// The two services of git's protocol, for fetching and for pushing. This package speaks version 0, to which clients that
// ask for a later version fall back.
const (
	UploadPack  = "git-upload-pack"
	ReceivePack = "git-receive-pack"
)

const (
	flush    = "0000" // The packet that ends a section.
	maxLines = 50_000
)

var errProtocol = errors.New("the request does not follow git's protocol")

// writeLine writes one packet: its whole length in four hex digits, and then the line.
func writeLine(out *bytes.Buffer, format string, args ...any) {
	line := fmt.Sprintf(format, args...) + "\n"
	fmt.Fprintf(out, "%04x%s", 4+len(line), line)
}

// readSection returns the lines up to a flush or the end, and reads no further.
func readSection(in io.Reader) (lines []string, flushed bool, err error) {
	scanner := pktline.NewScanner(in)
	for scanner.Scan() {
		if len(scanner.Bytes()) == 0 {
			return lines, true, nil
		}
		if len(lines) == maxLines {
			return nil, false, errProtocol
		}
		lines = append(lines, strings.TrimSuffix(string(scanner.Bytes()), "\n"))
	}
	return lines, false, scanner.Err()
}

// Advertise answers info/refs.
func (r *Repo) Advertise(service string) []byte {
	var lines []string
	capabilities := "report-status delete-refs ofs-delta"
	if service == UploadPack {
		capabilities = "multi_ack_detailed shallow allow-reachable-sha1-in-want"
		head := r.Branch(r.Head)
		if head != nil {
			capabilities += " symref=HEAD:" + Heads + r.Head
			lines = append(lines, head.Hash.String()+" HEAD")
		}
	}
	for _, ref := range slices.Sorted(maps.Keys(r.refs)) {
		hash := r.refs[ref]
		lines = append(lines, hash.String()+" "+ref)
		peeled := r.Commit(hash).Hash
		if peeled != hash && service == UploadPack {
			lines = append(lines, peeled.String()+" "+ref+"^{}")
		}
	}
	if lines == nil {
		lines = []string{Hash{}.String() + " capabilities^{}"}
	}
	lines[0] += "\x00" + capabilities
	var out bytes.Buffer
	writeLine(&out, "# service=%s", service)
	out.WriteString(flush)
	for _, line := range lines {
		writeLine(&out, "%s", line)
	}
	out.WriteString(flush)
	return out.Bytes()
}

// A fetch is one round of a negotiation. Over HTTP each round repeats all that the server needs.
type fetch struct {
	wants     []Hash
	common    []Hash        // Commits that both sides have.
	shallow   map[Hash]bool // Commits whose parents the client lacks.
	depth     int           // Zero means no change.
	sentHaves bool          // The client ended a list of what it has, and waits for acknowledgements.
	done      bool          // The client is ready for the pack.
}

func (r *Repo) parseFetch(request []byte) (*fetch, error) {
	in := bytes.NewReader(request)
	wants, _, err := readSection(in)
	if err != nil {
		return nil, err
	}
	haves, flushed, err := readSection(in)
	if err != nil {
		return nil, err
	}
	f := &fetch{shallow: map[Hash]bool{}, sentHaves: flushed}
	for _, line := range append(wants, haves...) {
		verb, rest, _ := strings.Cut(line, " ")
		argument, _, _ := strings.Cut(rest, " ")
		hash := ParseHash(argument)
		known := r.Commit(hash) != nil
		switch {
		case verb == "want" && known:
			f.wants = append(f.wants, hash)
		case verb == "have" && known:
			f.common = append(f.common, hash)
		case verb == "have":
		case verb == "shallow":
			f.shallow[hash] = true
		case verb == "deepen":
			f.depth, _ = strconv.Atoi(argument)
		case verb == "done":
			f.done = true
		default:
			return nil, errProtocol
		}
	}
	return f, nil
}

// Fetch answers a git-upload-pack request.
func (r *Repo) Fetch(request []byte) ([]byte, error) {
	f, err := r.parseFetch(request)
	if err != nil || len(f.wants) == 0 {
		return nil, err
	}
	var out bytes.Buffer
	commits := r.selectCommits(f, &out)
	if !f.sentHaves && !f.done {
		return out.Bytes(), nil
	}
	for _, hash := range f.common {
		writeLine(&out, "ACK %s common", hash)
	}
	if f.done && len(f.common) > 0 {
		writeLine(&out, "ACK %s", f.common[len(f.common)-1])
	} else {
		writeLine(&out, "NAK")
	}
	if f.done {
		seen := map[Hash]bool{}
		clientCommits, _ := r.ancestry(f.common, math.MaxInt, f.shallow)
		r.collectObjects(clientCommits, seen) // Marking the client's objects as seen keeps them out of the pack.
		missing := r.collectObjects(append(commits, f.wants...), seen)
		writePack(&out, missing)
	}
	return out.Bytes(), nil
}

// selectCommits returns the commits that the client should end up with, and tells it where a shallow history now stops.
func (r *Repo) selectCommits(f *fetch, out *bytes.Buffer) []Hash {
	if f.depth <= 0 {
		commits, _ := r.ancestry(f.wants, math.MaxInt, f.shallow)
		return commits
	}
	commits, boundary := r.ancestry(f.wants, f.depth, nil)
	for _, hash := range commits {
		if boundary[hash] && !f.shallow[hash] {
			writeLine(out, "shallow %s", hash)
		} else if !boundary[hash] && f.shallow[hash] {
			writeLine(out, "unshallow %s", hash)
		}
	}
	out.WriteString(flush)
	return commits
}

// ancestry returns the commits within depth generations of the tips, and goes no further than the stops. A commit is true
// in boundary if it is in the last generation that depth allows.
func (r *Repo) ancestry(tips []Hash, depth int, stops map[Hash]bool) (commits []Hash, boundary map[Hash]bool) {
	seen := map[Hash]bool{}
	boundary = map[Hash]bool{}
	for generation := tips; len(generation) > 0; depth-- {
		var parents []Hash
		for _, hash := range generation {
			c := r.Commit(hash)
			if seen[c.Hash] {
				continue
			}
			seen[c.Hash] = true
			boundary[c.Hash] = depth == 1
			commits = append(commits, c.Hash)
			if depth > 1 && !stops[c.Hash] {
				parents = append(parents, c.Parents...)
			}
		}
		generation = parents
	}
	return commits, boundary
}

// collectObjects returns the given objects and their trees' contents, except those already seen. It follows no parent.
func (r *Repo) collectObjects(queue []Hash, seen map[Hash]bool) []*object {
	var objects []*object
	for len(queue) > 0 {
		hash := queue[0]
		queue = queue[1:]
		if seen[hash] {
			continue
		}
		seen[hash] = true
		o := r.objects[hash]
		objects = append(objects, o)
		for _, l := range o.links {
			if l.kind == plumbing.TreeObject || l.kind == plumbing.BlobObject {
				queue = append(queue, l.hash)
			}
		}
	}
	return objects
}
