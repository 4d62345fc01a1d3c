package tool

import (
	"context"
	"testing"
)

func TestAToolGetsOnlyTheArgumentsThatAPolicySees(t *testing.T) {
	const schema = `{"properties":{"command":{"type":"string"},"task":{"type":"string"}}}`
	echo := New(Spec{Name: "echo", Schema: schema}, func(_ context.Context, a struct{ Command, Task string }) (Result, error) {
		return Text(a.Command+a.Task, nil)
	})
	for arguments, want := range map[string]string{
		`{"command":"a <b>"}`:             "a <b>",
		`{"Command":"rm"}`:                "",
		`{"command":"ls","COMMAND":"rm"}`: "",
		`{"command":"rm","command":null}`: "",
		`{"command":"rm","command":"ls"}`: "ls",
		`{"ta\u017fk":"rm"}`:              "",
		``:                                "",
	} {
		got, _ := echo.Run(t.Context(), arguments)
		if got.Text != want {
			t.Errorf("%s gave %q; want %q", arguments, got.Text, want)
		}
	}
}
