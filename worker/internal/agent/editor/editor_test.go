package editor

import "testing"

func TestEdits(t *testing.T) {
	for _, c := range []struct {
		edit edit
		want string
	}{
		{edit{Command: "replace", Old: "b", New: "x"}, "a\nx\na"},
		{edit{Command: "replace", Old: "a"}, "the old text must occur once, and occurs 2 times"},
		{edit{Command: "insert", Text: "x"}, "x\na\nb\na"},
		{edit{Command: "insert", Text: "x", Line: 3}, "a\nb\na\nx\n"},
		{edit{Command: "insert", Line: 4}, "there is no line 4; the file has 3"},
	} {
		got, err := c.edit.apply("a\nb\na")
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%+v gave %q, want %q", c.edit, got, c.want)
		}
	}
}

func TestView(t *testing.T) {
	for want, e := range map[string]edit{
		"     2\tb\n": {Line: 2, Lines: 1},
		"     1\ta\n     2\tb\n[cut; view from line 3 for more]": {},
		"[the file has 3 lines]":                                 {Line: 9},
	} {
		got := e.view("a\nb\nc\n", 16)
		if got != want {
			t.Errorf("%+v gave %q, want %q", e, got, want)
		}
	}
}
