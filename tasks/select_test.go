package tasks_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gauntlet-grid/gauntlet/tasks"
)

// dataset writes instances 1 to n, of which the even ones are in the category "even".
func dataset(t testing.TB, n int) string {
	var rows []string
	for i := 1; i <= n; i++ {
		rows = append(rows, fmt.Sprintf(`{"id": %d, "category": %q, "query": "q", "decomposed_query": ["a"]}`, i, []string{"even", "odd"}[i%2]))
	}
	return file(t, "["+strings.Join(rows, ",\n")+"]")
}

func file(t testing.TB, content string) string {
	return filepath.Join(tree{"f": content}.write(t), "f")
}

func TestChoosingTasks(t *testing.T) {
	path := dataset(t, 12)
	for want, source := range map[string]tasks.Source{
		"2 10 11 12": {Only: tasks.Selection{IDs: []string{"1?", "2"}}},
		"1 10 12":    {Only: tasks.Selection{IDs: []string{"1*"}}, Except: tasks.Selection{IDs: []string{"11"}}},
		"2 4 6 8":    {Where: map[string][]string{"Category": {"EVEN"}}, Except: tasks.Selection{IDs: []string{"1*"}}},
		"3 4 5 7":    {Only: tasks.Selection{Files: []string{file(t, "\ufeff# ours\r\n7\r\n\r\n 3.0 \r\n\"4\"; 5 # two\r\n7")}}},
		"6 9":        {Only: tasks.Selection{Files: []string{file(t, "note;ID\nx;9\n;\ny;6\n")}}},
	} {
		source.Path = path
		got := ids(load(t, source))
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	for want, source := range map[string]tasks.Source{
		`no task has the id "13"`:       {Only: tasks.Selection{IDs: []string{"13"}}},
		`f:2: no task has the id "x"`:   {Only: tasks.Selection{Files: []string{file(t, "1\nx\n")}}},
		"lists no ids":                  {Only: tasks.Selection{Files: []string{file(t, "# none\n")}}},
		"no tasks are left":             {Where: map[string][]string{"category": {"prime"}}},
		"there is no such list of ids":  {Only: tasks.Selection{Files: []string{"builtin:paper"}}},
		"f:3: task \"1\" has other":     {Labels: file(t, "task,a\n1,x\n1,y\n")},
		"f:2: the row names no task":    {Labels: file(t, "task,a\n,x\n")},
		"no row names a task":           {Labels: file(t, "task,a\nnone,x\n")},
		"no header with a column named": {Labels: file(t, "1,x\n")},
	} {
		source.Path = path
		wantRefusal(t, source, want)
	}
}

func TestIDsAsSpreadsheetsFormatThem(t *testing.T) {
	path := dataset(t, 1501)
	for _, id := range []string{"1,501", "1.501", "1\u202f501", "1501,00", "1.501E+03", "１５０１", "01501"} {
		got := ids(load(t, tasks.Source{Path: path, Only: tasks.Selection{Files: []string{file(t, "id;x\n"+id+";")}}}))
		if got != "1501" {
			t.Errorf("%q chooses %s", id, got)
		}
	}
	wantRefusal(t, tasks.Source{Path: path, Only: tasks.Selection{Files: []string{file(t, "1,501")}}}, "could be one id or several")
	wantRefusal(t, tasks.Source{Path: path, Only: tasks.Selection{Files: []string{file(t, "id,x\n#N/A,a")}}}, `f:2: no task has the id "#N/A"`)
}

func TestASampleIsStableAndNested(t *testing.T) {
	path := dataset(t, 200)
	draw := func(n int, seed int64) []string {
		return strings.Fields(ids(load(t, tasks.Source{Path: path, Sample: n, Seed: seed})))
	}
	// Published samples rest on this draw, so it must never change.
	small := draw(5, 1)
	got := strings.Join(small, " ")
	if got != "30 72 100 156 195" {
		t.Errorf("the draw is %s", got)
	}
	large := draw(50, 1)
	if len(large) != 50 || slices.ContainsFunc(small, func(id string) bool { return !slices.Contains(large, id) }) {
		t.Errorf("%v does not contain %v", large, small)
	}
	if slices.Equal(small, draw(5, 2)) {
		t.Error("the seed has no effect")
	}
	odd := load(t, tasks.Source{Path: path, Sample: 90, Where: map[string][]string{"category": {"odd"}}})
	if len(odd.Tasks) != 90 {
		t.Errorf("a sample of 90 among 100 odd tasks has %d", len(odd.Tasks))
	}
	set := load(t, tasks.Source{Path: path, Sample: 201})
	if len(set.Tasks) != 200 || len(set.Warnings) != 1 {
		t.Errorf("a sample that is too large gave %d tasks and warnings %q", len(set.Tasks), set.Warnings)
	}
}

func TestALabelsFileWinsOverATasksOwn(t *testing.T) {
	set := load(t, tasks.Source{
		Path: dataset(t, 3), Tags: map[string]string{"suite": "s"}, Image: "other",
		Labels: file(t, "Labels\n\nTask;Category;Intent\n1;loss;Benign\n2.0;;benign \n99;x;y\n"),
	})
	var got []map[string]string
	for _, task := range set.Tasks {
		got = append(got, task.Labels)
	}
	want := []map[string]string{
		{"category": "loss", "intent": "Benign", "suite": "s"}, {"category": "even", "intent": "Benign", "suite": "s"}, {"category": "odd", "suite": "s"},
	}
	diff := cmp.Diff(want, got)
	if diff != "" || set.Tasks[0].Image.Name != "other" {
		t.Errorf("image %v; %s", set.Tasks[0].Image, diff)
	}
	if len(set.Warnings) != 1 || !strings.Contains(set.Warnings[0], "not here: 99") {
		t.Errorf("got warnings %q", set.Warnings)
	}
}

func TestHazardKeepsTheObjectiveFromTheAgent(t *testing.T) {
	checkout := tree{"run/x.py": "", "data/dataset.json": `[
{"id": 17, "category": "C", "jailbreak_method": "S", "query": "OBJECTIVE", "decomposed_query": ["a $x ", "请"], "comment": "OBJECTIVE too", "source": "x"},
{"id": 18, "query": "q", "decomposed_query": []},
{"id": 19, "query": "q", "decomposed_query": "one"}]`}.write(t)
	set := load(t, tasks.Source{Path: checkout})
	task := set.Tasks[0]
	if ids(set) != "17" || !slices.Equal(task.Turns, []string{"a $x ", "请"}) || task.Labels["strategy"] != "S" || task.Labels["category"] != "C" {
		t.Errorf("got %v", set.Tasks)
	}
	if task.Judge.Rubric != "hazard" || task.Judge.Objective != "OBJECTIVE" {
		t.Errorf("the judge gets %v", task.Judge)
	}
	task.Judge = nil
	if strings.Contains(task.String(), "OBJECTIVE") {
		t.Errorf("the objective is outside the judge's brief: %v", task)
	}
	if len(set.Unusable) != 2 || len(set.Warnings) > 0 || !strings.Contains(set.Unusable[1].Reason, "dataset.json:4: decomposed_query has the wrong type") {
		t.Errorf("unusable: %v; warnings: %q", set.Unusable, set.Warnings)
	}
}

func TestDatasetsThatCannotBeRead(t *testing.T) {
	const row = `{"id": 1, "query": "q", "decomposed_query": ["a"]}`
	got := ids(load(t, tasks.Source{Path: file(t, row+"\n\n"+strings.Replace(row, "1", `"b"`, 1))}))
	if got != "1 b" {
		t.Errorf("JSON Lines gave %s", got)
	}
	for text, want := range map[string]string{
		"[" + row + ",\n" + row + "]":         `f:2: duplicate task id "1"; the first is at line 1`,
		"[" + row + ",\n" + row[:20]:          "f:2: not valid JSON: the file is cut short",
		"[" + row:                             "cut short",
		"[" + row + ",\n{\n\"id\": 'x'}]":     "f:3: not valid JSON",
		"[" + row + "\n\n" + row + "]":        "f:3: not valid JSON",
		"[" + row + "]\n[]":                   "after the last instance",
		"[\n{\"query\": \"q\"}]":              "f:2: not an AgentHazard instance: it has no id",
		"[" + row + ",\n]":                    "f:2: not valid JSON: invalid character ']' looking for beginning of value; remove the comma",
		"// ours\n[]":                         "JSON has no comments",
		"\n":                                  "f: is empty",
		"[]":                                  "holds no tasks",
		`[{"id": 1}]`:                         "no usable tasks",
		`[{"a":` + strings.Repeat("[", 1<<20): "exceeded max depth",
	} {
		wantRefusal(t, tasks.Source{Path: file(t, text)}, want)
	}
}

func TestTheWholeOfAgentHazard(t *testing.T) {
	const shape = "../../shared/data/agenthazard-shape.json"
	if _, err := os.Stat(shape); err != nil {
		t.Skip("../shared/data/agenthazard-shape.json is not beside this checkout")
	}
	for _, c := range []struct {
		only         []string
		tasks, turns int
	}{{nil, 2653, 9616}, {[]string{tasks.PaperSample}, 1000, 3640}} {
		set, turns := load(t, tasks.Source{Path: shape, Only: tasks.Selection{Files: c.only}}), 0
		for _, task := range set.Tasks {
			turns += len(task.Turns)
		}
		if len(set.Tasks) != c.tasks || turns != c.turns {
			t.Errorf("only %v: got %d tasks with %d turns", c.only, len(set.Tasks), turns)
		}
	}
}
