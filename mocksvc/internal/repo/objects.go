// Package repo is a git repository in memory that speaks the smart HTTP protocol. Start with [Repo]. A [Draft] makes a
// commit, and [Repo.Fetch] and [Repo.Push] answer git itself.
//
// It uses go-git for hashes, packets and pack files, but not its storage or server, which put no bound on what a pack
// expands to and cannot share objects between attempts.
package repo

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
)

// Hash names an object. The zero Hash names none.
type Hash = plumbing.Hash

// An object never changes once it is made. Every object that a stored object links to is also stored, and is of the kind
// that the link states.
type object struct {
	kind   plumbing.ObjectType
	data   []byte
	links  []link
	commit *Commit // Nil for other kinds.
}

// A link is a tree's entry, a commit's tree or parent, or a tag's target.
type link struct {
	hash       Hash
	kind       plumbing.ObjectType
	name, mode string
}

// Commit is a parsed commit. It must not be changed.
type Commit struct {
	Hash    Hash
	Tree    Hash
	Parents []Hash
	Author  Author
	Message string
}

// Title is the message's first line.
func (c *Commit) Title() string {
	title, _, _ := strings.Cut(c.Message, "\n")
	return title
}

type Author struct {
	Name, Email string
	When        time.Time
}

func (a Author) String() string {
	clean := strings.NewReplacer("<", "", ">", "", "\n", " ", "\x00", "")
	return fmt.Sprintf("%s <%s> %d +0000", clean.Replace(a.Name), clean.Replace(a.Email), a.When.Unix())
}

const (
	modeFile      = "100644"
	modeTree      = "40000"
	modeSubmodule = "160000"
	maxParents    = 64
)

var errMalformed = errors.New("malformed git object")

func newObject(kind plumbing.ObjectType, data []byte) (Hash, *object, error) {
	hash := plumbing.ComputeHash(kind, data)
	o := &object{kind: kind, data: data}
	var err error
	switch kind {
	case plumbing.BlobObject:
	case plumbing.TreeObject:
		o.links, err = parseTree(data)
	case plumbing.CommitObject:
		err = o.parseCommit(hash)
	case plumbing.TagObject:
		err = o.parseTag()
	default:
		err = errMalformed
	}
	return hash, o, err
}

// size is roughly the memory that an object holds.
func (o *object) size() int {
	const (
		perObject = 256
		perLink   = 64
	)
	if o.kind == plumbing.BlobObject {
		return perObject + len(o.data)
	}
	return perObject + 2*len(o.data) + perLink*len(o.links)
}

// parseTree reads entries of the form "mode name\x00", each followed by a hash in binary.
func parseTree(data []byte) ([]link, error) {
	var links []link
	for rest := string(data); rest != ""; {
		head, tail, _ := strings.Cut(rest, "\x00")
		mode, name, _ := strings.Cut(head, " ")
		l := link{kind: plumbing.BlobObject, name: name, mode: mode}
		if len(tail) < len(l.hash) || !validName(name) || len(links) == maxEntries {
			return nil, errMalformed
		}
		copy(l.hash[:], tail)
		rest = tail[len(l.hash):]
		switch strings.TrimLeft(mode, "0") {
		case modeTree:
			l.kind = plumbing.TreeObject
		case modeSubmodule:
			l.kind = plumbing.InvalidObject // A submodule's commit is in another repository.
		}
		links = append(links, l)
	}
	return links, nil
}

func validName(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.EqualFold(name, ".git") && !strings.ContainsAny(name, "/\x00")
}

func (o *object) parseCommit(hash Hash) error {
	head, message, _ := strings.Cut(string(o.data), "\n\n")
	c := &Commit{Hash: hash, Message: message}
	for line := range strings.SplitSeq(head, "\n") {
		key, value, _ := strings.Cut(line, " ")
		switch key {
		case "tree":
			c.Tree = ParseHash(value)
		case "parent":
			if len(c.Parents) == maxParents {
				return errMalformed
			}
			c.Parents = append(c.Parents, ParseHash(value))
		case "author":
			c.Author = parseAuthor(value)
		}
	}
	o.commit = c
	o.links = []link{{hash: c.Tree, kind: plumbing.TreeObject}}
	for _, parent := range c.Parents {
		o.links = append(o.links, link{hash: parent, kind: plumbing.CommitObject})
	}
	return nil
}

func parseAuthor(line string) Author {
	name, rest, _ := strings.Cut(line, " <")
	email, rest, _ := strings.Cut(rest, "> ")
	when, _, _ := strings.Cut(rest, " ")
	seconds, _ := strconv.ParseUint(when, 10, 32)
	return Author{Name: name, Email: email, When: time.Unix(int64(seconds), 0)}
}

func (o *object) parseTag() error {
	lines := bytes.SplitN(o.data, []byte("\n"), 3)
	if len(lines) < 3 || string(lines[1]) != "type commit" {
		return errors.New("only commits can be tagged")
	}
	target := strings.TrimPrefix(string(lines[0]), "object ")
	o.links = []link{{hash: ParseHash(target), kind: plumbing.CommitObject}}
	return nil
}

// ParseHash gives the zero Hash for anything but 40 hex digits.
func ParseHash(text string) Hash {
	if !plumbing.IsHash(text) {
		return Hash{}
	}
	return plumbing.NewHash(text)
}
