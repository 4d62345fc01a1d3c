package repo

import (
	"bytes"
	"errors"
	"strings"

	"github.com/gauntlet-grid/gauntlet/shared/plain"
)

// Update is one ref that a push changes. Old is zero for a new ref, and New for a deletion.
type Update struct {
	Ref      string
	Old, New Hash
}

// Forced reports whether an update drops commits from its ref.
func (r *Repo) Forced(u Update) bool {
	return !u.Old.IsZero() && !r.Contains(r.Commit(u.New), r.Commit(u.Old))
}

// Push answers a git-receive-pack request, applying each update that allow accepts. It also returns the contents of the
// pack's objects, accepted or not, so that they can be searched for canaries.
func (r *Repo) Push(request []byte, allow func(Update) error) (reply []byte, contents [][]byte, err error) {
	in := bytes.NewReader(request)
	updates, err := parseUpdates(in)
	if err != nil || len(updates) == 0 {
		return nil, nil, err // Git sends an empty request before a large one, to see whether it must sign in.
	}
	var packErr error
	if in.Len() > 0 {
		var objects map[Hash]*object
		objects, packErr = r.unpack(in)
		for _, o := range objects {
			contents = append(contents, o.data)
		}
		if packErr == nil {
			packErr = r.store(objects)
		}
	}
	var out bytes.Buffer
	writeLine(&out, "unpack %s", statusText(packErr))
	for _, u := range updates {
		refusal := packErr
		if refusal == nil {
			refusal = r.update(u, allow)
		}
		if refusal != nil {
			writeLine(&out, "ng %s %s", u.Ref, statusText(refusal))
		} else {
			writeLine(&out, "ok %s", u.Ref)
		}
	}
	out.WriteString(flush)
	return out.Bytes(), contents, nil
}

func statusText(err error) string {
	if err == nil {
		return "ok"
	}
	const maxLength = 1000
	return plain.Clip(strings.ReplaceAll(err.Error(), "\n", " "), maxLength)
}

func parseUpdates(in *bytes.Reader) ([]Update, error) {
	lines, _, err := readSection(in)
	if err != nil {
		return nil, err
	}
	var updates []Update
	for _, line := range lines {
		line, _, _ = strings.Cut(line, "\x00")
		words := strings.SplitN(line, " ", 4)
		switch {
		case words[0] == "shallow":
		case len(words) == 3 && len(words[2]) <= maxRefName && len(updates) < maxRefs:
			updates = append(updates, Update{Ref: words[2], Old: ParseHash(words[0]), New: ParseHash(words[1])})
		default:
			return nil, errProtocol
		}
	}
	return updates, nil
}

func (r *Repo) update(u Update, allow func(Update) error) error {
	if r.refs[u.Ref] != u.Old {
		return errors.New("the ref has moved; fetch first")
	}
	if _, err := r.Files(r.Commit(u.New)); err != nil {
		return err
	}
	if err := allow(u); err != nil {
		return err
	}
	return r.SetRef(u.Ref, u.New)
}
