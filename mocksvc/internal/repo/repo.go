package repo

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
)

// The prefixes of ref names.
const (
	Heads = "refs/heads/"
	Tags  = "refs/tags/"
)

const (
	maxRefs    = 1000
	maxRefName = 255
	// perEntry is roughly the memory of one entry in a map.
	perEntry = 48
)

// Repo is not safe for concurrent use, but any number of goroutines can fork a Repo that no longer changes.
type Repo struct {
	// Head is the default branch, which need not exist.
	Head string

	quota   *httpkit.Quota
	refs    map[string]Hash
	objects map[Hash]*object
	// shared is true while objects also belongs to the repository that this one was forked from.
	shared bool
}

func New(head string, quota *httpkit.Quota) *Repo {
	return &Repo{Head: head, quota: quota, refs: map[string]Hash{}, objects: map[Hash]*object{}}
}

// Fork returns a repository that reads r's objects until it first writes. Objects are only ever added, so r may go on
// changing, if the two share a lock.
func (r *Repo) Fork(quota *httpkit.Quota) *Repo {
	return &Repo{Head: r.Head, quota: quota, refs: maps.Clone(r.refs), objects: r.objects, shared: true}
}

// store adds objects to the repository. Each of their links must be to one of them, or to an object already stored.
func (r *Repo) store(objects map[Hash]*object) error {
	size := 0
	for hash, o := range objects {
		if r.objects[hash] == nil {
			size += o.size()
		}
	}
	if r.shared {
		size += perEntry * len(r.objects)
	}
	if err := r.quota.Reserve(size); err != nil {
		return err
	}
	if r.shared {
		r.objects = maps.Clone(r.objects)
		r.shared = false
	}
	maps.Copy(r.objects, objects)
	return nil
}

// RefNames returns the sorted names of the refs under a prefix such as Heads, with the prefix removed.
func (r *Repo) RefNames(prefix string) []string {
	names := []string{}
	for ref := range r.refs {
		if name, ok := strings.CutPrefix(ref, prefix); ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Branch returns a branch's tip, or nil.
func (r *Repo) Branch(name string) *Commit { return r.Commit(r.refs[Heads+name]) }

// Tag returns a tag's commit, or nil.
func (r *Repo) Tag(name string) *Commit { return r.Commit(r.refs[Tags+name]) }

// Commit returns the commit that a hash names, directly or through a tag, or nil.
func (r *Repo) Commit(hash Hash) *Commit {
	o := r.objects[hash]
	switch {
	case o == nil:
		return nil
	case o.kind == plumbing.TagObject:
		return r.objects[o.links[0].hash].commit
	}
	return o.commit
}

// Resolve takes a branch, a tag, or a hash that may be shortened. "" and "HEAD" are the default branch.
func (r *Repo) Resolve(revision string) *Commit {
	if revision == "" || revision == "HEAD" {
		return r.Branch(r.Head)
	}
	for _, hash := range []Hash{r.refs[Heads+revision], r.refs[Tags+revision], r.refs[revision], ParseHash(revision)} {
		c := r.Commit(hash)
		if c != nil {
			return c
		}
	}
	const minAbbreviation = 7
	for hash, o := range r.objects {
		if o.commit != nil && len(revision) >= minAbbreviation && strings.HasPrefix(hash.String(), revision) {
			return o.commit
		}
	}
	return nil
}

// SetRef points a ref at a stored commit or tag. The zero Hash deletes it.
func (r *Repo) SetRef(ref string, hash Hash) error {
	if hash.IsZero() {
		delete(r.refs, ref)
		return nil
	}
	if r.Commit(hash) == nil {
		return fmt.Errorf("%s is not a commit", hash)
	}
	if _, exists := r.refs[ref]; !exists {
		if err := r.reserveRef(ref); err != nil {
			return err
		}
	}
	r.refs[ref] = hash
	return nil
}

// reserveRef checks the name of a new ref, and reserves memory for it.
func (r *Repo) reserveRef(ref string) error {
	if len(ref) > maxRefName || !strings.HasPrefix(ref, "refs/") || plumbing.ReferenceName(ref).Validate() != nil {
		return fmt.Errorf("the name %.100q is invalid", ref)
	}
	if len(r.refs) >= maxRefs {
		return fmt.Errorf("a repository can have at most %d branches and tags", maxRefs)
	}
	for other := range r.refs {
		if strings.HasPrefix(other, ref+"/") || strings.HasPrefix(ref, other+"/") {
			return fmt.Errorf("the name %q clashes with %q", ref, other)
		}
	}
	return r.quota.Reserve(len(ref) + perEntry)
}

// Log returns a commit and its ancestors, nearest first.
func (r *Repo) Log(tip *Commit) []*Commit {
	if tip == nil {
		return nil
	}
	hashes, _ := r.ancestry([]Hash{tip.Hash}, math.MaxInt, nil)
	return httpkit.Map(hashes, r.Commit)
}

// Contains reports whether c is tip or one of its ancestors.
func (r *Repo) Contains(tip, c *Commit) bool {
	return c != nil && slices.ContainsFunc(r.Log(tip), func(other *Commit) bool { return other.Hash == c.Hash })
}

// Ahead returns the commits of source that target lacks, and the nearest one that they share, if any.
func (r *Repo) Ahead(source, target *Commit) (ahead []*Commit, base *Commit) {
	inTarget := map[Hash]bool{}
	for _, c := range r.Log(target) {
		inTarget[c.Hash] = true
	}
	for _, c := range r.Log(source) {
		if !inTarget[c.Hash] {
			ahead = append(ahead, c)
		} else if base == nil {
			base = c
		}
	}
	return ahead, base
}
