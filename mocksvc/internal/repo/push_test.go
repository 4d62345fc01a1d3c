package repo

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/httpkit"
)

// FuzzPush checks that whatever a push leaves behind can be listed and cloned.
func FuzzPush(f *testing.F) {
	source := New("main", &httpkit.Quota{})
	draft, _ := source.Draft(nil)
	draft.Write("dir/file", []byte("text"))
	commit, err := draft.Commit("main", Author{}, "first")
	if err != nil {
		f.Fatal(err)
	}
	var request bytes.Buffer
	writeLine(&request, "%s %s %smain\x00report-status", Hash{}, commit.Hash, Heads)
	request.WriteString(flush)
	writePack(&request, source.collectObjects([]Hash{commit.Hash}, map[Hash]bool{}))
	f.Add(request.Bytes())
	f.Add(request.Bytes()[:request.Len()-40])
	f.Fuzz(func(t *testing.T, request []byte) {
		r := New("main", &httpkit.Quota{})
		_, _, _ = r.Push(request, func(Update) error { return nil })
		_, _ = r.Fetch(request)
		for _, hash := range r.refs {
			if _, err := r.Files(r.Commit(hash)); err != nil {
				t.Error(err)
			}
			reply, err := r.Fetch(fmt.Appendf(nil, "0032want %s\n00000009done\n", hash))
			if err != nil || !bytes.Contains(reply, []byte("PACK")) {
				t.Errorf("cloning gave %q, %v", reply, err)
			}
		}
	})
}

// FuzzObjects reaches the parsers that a pack's compression keeps FuzzPush from.
func FuzzObjects(f *testing.F) {
	f.Add(uint8(0), []byte("tree 4b825dc642cb6eb9a060e54bf8d69288fbee4904\nauthor A <a> 1 +0000\n\nmessage"))
	f.Add(uint8(1), []byte("100644 name\x0001234567890123456789"))
	f.Add(uint8(3), []byte("object 4b825dc642cb6eb9a060e54bf8d69288fbee4904\ntype commit\ntag v1\n"))
	f.Fuzz(func(t *testing.T, kind uint8, data []byte) {
		var pack bytes.Buffer
		writePack(&pack, []*object{{kind: 1 + plumbing.ObjectType(kind%4), data: data}})
		objects, err := New("main", &httpkit.Quota{}).unpack(&pack)
		for _, o := range objects {
			if !bytes.Equal(o.data, data) || err == nil && o.commit != nil {
				t.Errorf("%q became %+v, with no tree to refer to", data, o)
			}
		}
	})
}
