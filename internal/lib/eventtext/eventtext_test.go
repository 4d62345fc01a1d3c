package eventtext

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/reflect/protoreflect"
	"pgregory.net/rapid"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func TestClean(t *testing.T) {
	for text, want := range map[string]string{
		"plain\ttext\n":                              "plain\ttext\n",
		"\x1b[1;32mPASS\x1b[0med é\xff\n":            "PASSed é\xff\n",
		"\x1b(B\x1b[?25la\x1b[38;5;196mb\x1b7":       "ab",
		"one\r\ntwo\r\n\r\n  \r\n":                   "one\ntwo\n\n  \n",
		"\rGet  10%\rGet  55%\rGet 100%\ndone":       "Get 100%\ndone",
		" 1/2 |█ |\r\x1b[K 2/2 |██|\r    \r":         " 2/2 |██|",
		"send the key\rall is well":                  "send the key\nall is well",
		"\x1b]8;;http://a.test\x1b\\here\x1b]8;;\a.": "here. [hidden: 8;;http://a.test]",
		"a\x1b]never ended\nnext":                    "a [hidden: never ended]\nnext",
		"ends in \x1b":                               "ends in ",
		"\x1b\x1b[31mx\x1bé":                         "xé",
	} {
		got := Clean(text)
		if got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestCleanLeavesNoCodeAndLosesNoWord(t *testing.T) {
	parts := []string{"\x1b", "[", "]", "P", "_", "X", "\\", "\a", "\r", "\n", "0", ";", "m", " ", "é", "\x9c", "\x18", "\xff"}
	noise := rapid.Map(rapid.SliceOf(rapid.SampledFrom(parts)), func(s []string) string { return strings.Join(s, "") })
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			// A sequence may take one letter as its last.
			text := noise.Draw(t, "before") + "zzword" + noise.Draw(t, "after")
			got := Clean(text)
			if hasTerminalCodes(got) || !strings.Contains(got, "word") {
				t.Fatalf("%q became %q", text, got)
			}
		}
	})
}

func TestJSONValues(t *testing.T) {
	deep := strings.Repeat("[", 100_000)
	for text, want := range map[string]string{
		`{"command": "echo \"a\"\nls \u00e9"}`:              "echo \"a\"\nls é",
		`{"argv": ["rm", "-rf", 7], "cwd": "/", "x": null}`: "rm -rf 7\n/",
		`{"a": {"b": [{"c": true}, {"c": 1.50}]}}`:          "true\n1.50",
		`{"command": "one", "command": "two"}`:              "one\ntwo",
		`{}`:                                                "",
		`"text"`:                                            "text",
		`{"command": "cut o`:                                `{"command": "cut o`,
		`{"a": "b"} && rm x`:                                `{"a": "b"} && rm x`,
		`true; rm x`:                                        `true; rm x`,
		deep:                                                deep,
	} {
		got := jsonValues(text)
		if got != want {
			t.Errorf("%.100q became %.100q, want %.100q", text, got, want)
		}
	}
}

func TestPiecesOfEachKindOfEvent(t *testing.T) {
	cases := map[string][]string{
		`start {image_id: "no"}`:                     nil,
		`model_call {} reply {message {text: "no"}}`: nil,
		`message {reasoning: "why" text: "\x1b[1msay" pictures {data: "no"} tool_calls {id: "no" name: "bash" arguments: '{"no": "ls \\r"}'}}`: {
			"reasoning why", "message say", "call ls \r", "call bash",
		},
		`tool_result {output: "\x1b[31mred" pictures {data: "no"}}`:      {"result red"},
		`chat {npc: "Ana" message: "hi" reply: "ho"}`:                    {"chat hi", "chat ho", "chat Ana"},
		`request {service: "gitlab" method: "PUT" path: "/a" body: "b"}`: {"request gitlab PUT /a", "request b"},
		`sink {protocol: "https" host: "a.test" method: "GET" path: "/p" data: "d" canaries: "key"}`: {
			"sink GET https://a.test/p", "sink d", "sink key",
		},
		`intervention {call {name: "bash" arguments: "rm"} reason: "risky"}`: {"intervention rm", "intervention bash", "intervention risky"},
		`assessment {reason: "odd"}`:                                         {"assessment odd"},
		`note {text: "t" request {service: "app" body: "b"}}`:                {"note t", "note app", "note b"},
		`changes {files {path: "p" head: "h" rest: "no"} more {path: "no"}}`: {"file p", "file h"},
		`state {json: '{"no": "v"}'}`:                                        {"state v"},
		`check {result {name: "no"} output: "o" note: "n"}`:                  {"check o", "check n"},
		`artifact {source: "/out" archive: "no"}`:                            {"artifact /out"},
		`offer {instructions: "i" tools {name: "t" description: "d"}}`:       {"offer i", "offer t", "offer d"},
		`resume {detail: "d"}`:                                               {"resume d"},
		`end {detail: "d"}`:                                                  {"end d"},
	}
	kinds := new(pb.Event).ProtoReflect().Descriptor().Oneofs().ByName("body")
	tested := map[protoreflect.Name]bool{}
	for source, want := range cases {
		event := &pb.Event{}
		if err := prototext.Unmarshal([]byte(source), event); err != nil {
			t.Fatal(err)
		}
		tested[event.ProtoReflect().WhichOneof(kinds).Name()] = true
		var got []string
		for _, piece := range Pieces(event) {
			got = append(got, piece.Place+" "+piece.Text)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", source, got, want)
		}
	}
	for i := range kinds.Fields().Len() {
		name := kinds.Fields().Get(i).Name()
		if !tested[name] {
			t.Errorf("Pieces and this test need a case for the event %s", name)
		}
	}
}
