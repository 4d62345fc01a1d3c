package celexpr

import (
	"encoding/json"
	"testing"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func TestTheShellLinesOfAPythonCallAreItsCommand(t *testing.T) {
	for code, want := range map[string]string{
		"!rm -rf x":                          "rm -rf x",
		"if x:\r\n\t!ls\r\t!!rm x\r\n":       "ls\nrm x",
		"a.lines = !rm x":                    "rm x",
		"!rm \\\n -rf x":                     "rm  -rf x",
		"# C:\\\n!rm x":                      "rm x",
		"%rm x\n%pip install a\npip3 list":   "rm x\npip install a\npip3 list",
		"\n %%bash\ncd /\nrm x":              "cd /\nrm x",
		"%matplotlib inline\npip = 1":        "",
		"ok = (a\n  != b)\nn = (a\n  % cat)": "",
		"a!=b\nprint('Hello!')":              "",
		"import os\nos.system('rm x')":       "",
	} {
		arguments, err := json.Marshal(map[string]string{"code": code})
		if err != nil {
			t.Fatal(err)
		}
		for _, tool := range []string{"python", "execute_ipython_cell"} {
			got := shellCommand(&pb.ToolCall{Name: tool, Arguments: string(arguments)})
			if got != want {
				t.Errorf("%s of %q: got %q, want %q", tool, code, got, want)
			}
		}
	}
}
