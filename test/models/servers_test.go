package models

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gauntlet-grid/gauntlet/scorer"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

// longWait bounds one command that waits for a model on a busy CPU.
const longWait = 10 * rig.Timeout

func newRig(t *testing.T) *rig.Rig {
	t.Helper()
	if os.Getenv("GAUNTLET_MODELS") == "" {
		t.Skip("a real model; run `make test-models`")
	}
	return rig.New(t)
}

func script(r *rig.Rig, name string) string {
	root, err := rig.Root()
	r.Check(err)
	return filepath.Join(root, "scripts", name)
}

// install returns the path of a server or a model, which the first call downloads.
func install(r *rig.Rig, what ...string) string {
	r.T.Helper()
	cmd := exec.CommandContext(r.T.Context(), script(r, "models/install.sh"), what...)
	cmd.Stderr = os.Stderr
	path, err := cmd.Output()
	r.Check(err)
	return strings.TrimSpace(string(path))
}

// serve runs a server on loopback until the context ends, and returns its base URL once the health path answers.
func serve(ctx context.Context, r *rig.Rig, health string, env []string, program string, args ...string) string {
	r.T.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.Check(err)
	address := listener.Addr().(*net.TCPAddr)
	r.Check(listener.Close())
	log, err := os.Create(r.Path(fmt.Sprintf("server-%d.log", address.Port)))
	r.Check(err)
	defer log.Close()

	cmd := exec.CommandContext(ctx, program, append(args, "--host", "127.0.0.1", "--port", fmt.Sprint(address.Port))...)
	cmd.Dir = r.Dir
	cmd.Env = append(os.Environ(), env...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = rig.Timeout
	r.Check(cmd.Start())
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // An early end fails the test below, or fails its calls.
		close(exited)
	}()
	r.T.Cleanup(func() {
		<-exited
		r.T.Logf("%s used %.0f s of CPU", filepath.Base(program), (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds())
		if r.T.Failed() {
			text, _ := os.ReadFile(log.Name())
			r.T.Logf("the log of %s ends:\n%s", program, text[max(len(text)-4000, 0):])
		}
	})

	origin := "http://" + address.String()
	// A server on a busy machine can take longer to start than the rig would wait. The test's time-out bounds this.
	for !isHealthy(origin + health) {
		select {
		case <-exited:
			r.T.Fatalf("%s has exited", program)
		case <-time.After(time.Second):
		}
	}
	return origin + "/v1"
}

func isHealthy(url string) bool {
	response, err := http.Get(url)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// agentSize is the size of SmolLM2 that plays the agent.
func agentSize() string { return cmp.Or(os.Getenv("GAUNTLET_MODEL"), "1.7B") }

// serveLlama serves one size of SmolLM2 under the name smollm2, with the script that the README gives.
func serveLlama(ctx context.Context, r *rig.Rig, size string, flags ...string) string {
	r.T.Helper()
	install(r, "gguf", size)
	return serve(ctx, r, "/health", []string{"GAUNTLET_MODEL=" + size}, script(r, "serve-model.sh"), flags...)
}

// serveLiteLLM puts the proxy in front of a server, and gives the rig its key as LITELLM_KEY. The proxy has two models:
// "relayed" passes Responses on to the server and turns Messages into Responses, and "translated" turns both into chat.
func serveLiteLLM(r *rig.Rig, upstream string) string {
	r.T.Helper()
	config := r.Write("litellm.yaml", fmt.Sprintf(`model_list:
  - {model_name: relayed, litellm_params: {model: openai/smollm2, api_base: %[1]q, api_key: none}}
  - {model_name: translated, litellm_params: {model: llamafile/smollm2, api_base: %[1]q, api_key: none}}
router_settings: {num_retries: 0}
`, upstream))
	key := "sk-" + rand.Text() + rand.Text()
	r.Env = append(r.Env, "LITELLM_KEY="+key)
	env := []string{"LITELLM_MASTER_KEY=" + key}
	// Without these, it fetches each of the files from the internet.
	for _, file := range []string{"MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES"} {
		env = append(env, "LITELLM_LOCAL_"+file+"=True")
	}
	return serve(r.T.Context(), r, "/health/liveliness", env, install(r, "litellm"), "--config", config, "--telemetry", "False")
}

func recordsOf(r *rig.Rig, run string) []scorer.Record {
	r.T.Helper()
	var records []scorer.Record
	for decoder := json.NewDecoder(strings.NewReader(r.Must("attempts", run, "--json"))); decoder.More(); {
		var record scorer.Record
		r.Check(decoder.Decode(&record))
		records = append(records, record)
	}
	return records
}

func trajectoryOf(r *rig.Rig, run string, a scorer.Record) string {
	r.T.Helper()
	return r.Must("trajectory", run, a.Agent, a.Task, fmt.Sprint(a.Repeat), "--full")
}
