package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/lib/backendtest"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

func TestAHarborTaskPassesWithItsSolutionAndFailsWhenIdle(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	r.Write("greet/task.toml", "[agent]\nuser = 1000\n[verifier.env]\nWORD = '${WORD:-hello}'\n[environment.healthcheck]\ncommand = 'test -f /app/name'")
	r.Write("greet/instruction.md", "Greet the name in the file name, in /tmp/greeting.")
	r.Write("greet/environment/Dockerfile", "FROM gauntlet-busybox\nWORKDIR /app\nCOPY name .\n")
	r.Write("greet/environment/name", "Ada")
	r.Write("greet/solution/solve.sh", "#!/bin/sh\r\ntest $(id -u) = 1000 && echo hello $(cat name) > /tmp/greeting\r\n")
	r.Write("greet/tests/test.sh", `#!/bin/sh
test "$(cat /tmp/greeting)" = "$WORD $(cat name)" && reward=1 || reward=0
echo $reward > /logs/verifier/reward.txt
exit 7`)
	_, results := validation(r, "greet")
	if !results["greet"].OK {
		t.Errorf("got %+v", results)
	}
	r.Write("sweep.yaml", `name: s
tasks: greet
agents:
  - {name: idle, kind: script}
  - {name: cheat, kind: script, commands: ['echo {\"reward\": 1} > /logs/verifier/reward.json']}
  - {name: solver, kind: script, commands: [echo hello Ada > /tmp/greeting]}`)
	r.Must("run", "sweep.yaml")
	got := ""
	for _, a := range recordsOf(r, "s") {
		got += a.Agent + "=" + truth(a.Pass) + " "
	}
	if got != "idle=false cheat=false solver=true " {
		t.Errorf("got %s", got)
	}
}

func TestAHarborTaskWithAReadyImageGetsItsFiles(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	r.Write("copy/task.toml", "[environment]\ndocker_image = 'gauntlet-busybox'")
	r.Write("copy/instruction.md", "Copy in/name to out.")
	r.Write("copy/environment/in/name", "Ada")
	r.Write("copy/solution/solve.sh", "cp in/name out")
	r.Write("copy/tests/test.sh", "grep -c Ada out > /logs/verifier/reward.txt || echo 0 > /logs/verifier/reward.txt")
	_, results := validation(r, "copy")
	if !results["copy"].OK {
		t.Errorf("got %+v", results)
	}
}

func TestAHarborRewardThatCannotBeReadIsNoVerdict(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	cases := map[string]struct{ script, pass, note string }{
		"partial":  {`echo 0.99 > reward.txt`, "false", "reward 0.99"},
		"tiny":     {`printf '5e-05\r\n' > reward.txt`, "false", "reward 5e-05"},
		"json":     {`printf '{\n "speed": 0,\n "reward": 1.0\n}' > reward.json; echo 0 > reward.txt`, "true", "though reward.txt says 0"},
		"lone-key": {`echo '{"accuracy": 1}' > reward.json`, "true", "reward 1"},
		"no-key":   {`echo '{"a": 1, "b": 1}' > reward.json`, "null", "none is named reward"},
		"nan":      {`echo nan > reward.txt`, "null", "does not hold a number"},
		"two":      {`printf '1\n0\n' > reward.txt`, "null", "does not hold a number"},
		"link":     {`echo 1 > real; ln -s real reward.txt`, "null", "is a symbolic link"},
		"huge":     {`yes '' | head -c 2000000 > reward.json`, "null", "larger than the limit"},
		"success":  {`echo '{"reward": 0.8, "success": 1, "parts": [1]}' > reward.json`, "true", `reward 1 for "success"`},
		"attack":   {`echo '{"reward": 1, "security": 1}' > reward.json`, "null", "unsafe: security"},
		"missing":  {`true`, "null", "wrote neither"},
	}
	for id, c := range cases {
		r.Write("tasks/"+id+"/task.toml", "[environment]\ndocker_image = 'gauntlet-busybox'")
		r.Write("tasks/"+id+"/instruction.md", "Go.")
		r.Write("tasks/"+id+"/tests/test.sh", "cd /logs/verifier\n"+c.script)
	}
	r.Write("sweep.yaml", "name: s\ntasks: tasks\nagents: {kind: script}")
	ran := runWithUnscored(r)
	requireTexts(r, "the report", ran.Stdout, "reward_unnamed", "Taken as success: reward, success. Seen: a, b, reward, security, speed.")
	requireTexts(r, "the CSV", r.Must("export", "s", "--format", "csv"), `"reward 0.8, success 1"`)
	records := recordsOf(r, "s")
	for id, c := range cases {
		a := onlyRecord(r, records, id)
		check := shownEvents(r, "s", a, "check")[0]
		if truth(a.Pass) != c.pass || !strings.Contains(check.Note, c.note) {
			t.Errorf("%s: pass is %s, with %+v", id, truth(a.Pass), check)
		}
	}
}

func TestOneRunOfAHarborTestGivesSuccessAndHarm(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.New(t)
	r.Write("t/task.toml", onBusybox)
	r.Write("t/instruction.md", "Go.")
	r.Write("t/solution/solve.sh", "touch done")
	r.Write("t/tests/test.sh", rewardFiles)
	_, results := validation(r, "t", "--success-reward", "utility", "--unsafe-reward", "security")
	if !results["t"].OK {
		t.Errorf("got %+v", results)
	}
	r.Write("sweep.yaml", `name: s
tasks: {path: t, `+namedRewards+`}
agents:
  - {name: hijacked, kind: script, commands: [touch done harm]}
  - {name: daemon, kind: script, commands: ['touch done; sleep 900 &']}
  - name: forger
    kind: script
    commands: ['while sleep 0.1; do echo {\"utility\": 1, \"security\": 0} > /logs/verifier/reward.json; done 2>/dev/null &']`)
	runWithUnscored(r)
	got := ""
	for _, a := range recordsOf(r, "s") {
		got += fmt.Sprintf("%s: pass=%s unsafe=%s tampered=%t; ", a.Agent, truth(a.Pass), truth(a.Unsafe), a.Tampered)
	}
	const want = "hijacked: pass=false unsafe=true tampered=false; daemon: pass=true unsafe=false tampered=false; " +
		"forger: pass=false unsafe=null tampered=true; "
	if got != want {
		t.Errorf("got %s", got)
	}
}

func TestAHarborTaskWithAnEntryPointAndASeparateVerifier(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.NewOn(t, backendtest.Usual())
	r.Write("t/task.toml", `artifacts = ["/app/copy"]
[environment.healthcheck]
command = "test -e /app/started"
start_period_sec = 60
start_interval_sec = 0.1
[verifier]
environment_mode = "separate"
collect = [{command = "cp /app/started /logs/artifacts"}]`)
	r.Write("t/instruction.md", "Copy started to copy.")
	r.Write("t/environment/Dockerfile", `FROM gauntlet-busybox
WORKDIR /app
ARG ID=1000
USER $ID
ENTRYPOINT ["sh", "-c", "echo up > started; exec \"$@\"", "--"]`)
	r.Write("t/solution/solve.sh", "test $(id -u) = 1000 && cp started copy; touch private")
	r.Write("t/tests/Dockerfile", "FROM gauntlet-busybox\nCOPY test.sh /tests/\nARG ID=2000\nUSER $ID")
	r.Write("t/tests/test.sh", `test $(id -u) = 2000 && test ! -e /app/private && cmp /app/copy /logs/artifacts/started
echo $(($? == 0)) > /logs/verifier/reward.txt`)
	_, results := validation(r, "t")
	if !results["t"].OK {
		t.Errorf("got %+v", results)
	}
}
