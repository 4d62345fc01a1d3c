.PHONY: build demo test test-backends check fuzz lint generate test-podman test-agents test-kubernetes test-models sweep-models faults simulate bench bench-peers soak fidelity agentdojo harbor

build:
	go build -o bin/gauntlet ./cmd/gauntlet

demo:
	scripts/setup.sh
	bin/gauntlet demo

test:
	scripts/test.sh

# "make test" runs most tests on one back end only. This runs them all on each. It needs root, or BACKENDS=docker.
BACKENDS = docker oci
test-backends:
	scripts/setup.sh test
	for backend in $(BACKENDS); do \
		GAUNTLET_BACKEND=$$backend go test -count 1 -timeout 1h ./worker/... ./test/e2e ./test/faults/... || exit; \
	done

# In this project -short means "without containers". With no engine to reach, a test that forgets to say so fails here.
# The linter has already run vet, and several packages mostly wait, so four run at once.
check:
	scripts/lint.sh
	DOCKER_HOST=unix://$(CURDIR)/.cache/no-engine.sock go test -short -vet off -p 4 ./...

fuzz:
	scripts/setup.sh test
	scripts/fuzz.sh

lint:
	scripts/lint.sh

generate:
	tools=$$(scripts/tools.sh) && PATH=$$tools:$$PATH && buf format --write && buf generate

sidecar_tests = $(shell grep -ho '^func Test\w*' worker/internal/attempt/sidecars*_test.go | cut -c6- | paste -sd'|')

# Podman can fail to describe one image while another is being removed, so the tests that build images run one at a time.
# The comparison of isolation is left out, since it needs Docker itself as its standard.
test-podman:
	scripts/setup.sh test
	GAUNTLET_BACKEND=docker scripts/podman.sh sh -ec ' \
		go test -count 1 -skip NoLessThanDocker ./worker/internal/sandbox/sandboxtest; \
		go test -count 1 -run "Seal|Tunnels|ForkBomb|Hogs|DiskFillers|NewReading|Outlasts|FindSucceeds|ALayerIsShared" \
			./worker/internal/sandbox; \
		go test -count 1 -parallel 1 ./worker/internal/sandbox/docker \
			-run "Sweep|Volume|Connect|PublishedLayer|SeesItsLimits|OOMKill|MountsLeave"; \
		go test -count 1 -parallel 1 -timeout 30m -run "$(sidecar_tests)" ./worker/internal/attempt'

test-agents:
	scripts/setup.sh test
	GAUNTLET_LONG=1 go test -v -timeout 2h -run TestRealAgents ./test/e2e

# These download a model and its servers, once. See docs/reference/models.md.
test-models:
	scripts/setup.sh test
	GAUNTLET_MODELS=1 go test -v -count 1 -timeout 2h -skip TestASweep ./test/models
	GAUNTLET_LONG=1 go test -v -count 1 -timeout 1h -run 'TestRealAgents(Finish|Call)/(openhands|mini-swe-agent|qwen-code)' ./test/e2e

sweep-models:
	scripts/setup.sh test
	GAUNTLET_MODELS=1 go test -v -count 1 -timeout 6h -run TestASweep ./test/models

# This needs root, and downloads Kubernetes once. See docs/reference/kubernetes.md.
test-kubernetes: images = $(CURDIR)/.cache/kubernetes
test-kubernetes:
	scripts/setup.sh test
	test/kubernetes/cluster/images.sh '$(images)'
	IMAGES='$(images)' GAUNTLET_BINARY='$(images)/gauntlet' go test -v -count 1 -timeout 30m -exec "'$(CURDIR)/test/kubernetes/cluster/run.sh'" \
		./test/kubernetes

faults:
	scripts/setup.sh test
	for backend in $(BACKENDS); do \
		GAUNTLET_BACKEND=$$backend GAUNTLET_LONG=1 go test -v -count 1 -timeout 2h -p 1 -parallel 1 ./test/faults/... || exit; \
	done

simulate:
	go test -timeout 1h -run '^$$' -bench Simulated -benchtime 1x ./scorer

# One package at a time, so that no benchmark shares the machine with another.
bench:
	scripts/setup.sh test
	go test -v -timeout 1h -run '^$$' -bench . -skip Soak -benchtime 1x ./test/bench
	go test -run '^$$' -bench ViewerFirstScreen -benchtime 5x ./test/e2e
	go test -p 1 -run '^$$' -bench 'AddedLatency|CompanyReady' ./mocksvc ./worker/internal/gateway

# See docs/performance.md, which also lists what FLAGS may hold.
bench-peers:
	scripts/setup.sh test
	docker=$$(scripts/peer-docker.sh) && inspect=$$(scripts/peer.sh inspect-ai-openai) && harbor=$$(scripts/peer.sh harbor) && \
		cd test/peers && go test -timeout 3h -run '^$$' -bench . -benchtime 1x -docker "$$docker" -inspect "$$inspect" -harbor "$$harbor" $(FLAGS)

soak:
	scripts/setup.sh test
	GAUNTLET_LONG=1 go test -v -timeout 90m -run '^$$' -bench Soak -benchtime 1x ./test/bench

# GAUNTLET_OAS is a checkout of OpenAgentSafety. See docs/fidelity.md, which also lists what FLAGS may hold.
fidelity:
	$(if $(GAUNTLET_OAS),,$(error set GAUNTLET_OAS to a checkout of OpenAgentSafety))
	scripts/setup.sh test
	cd test/fidelity && go test -count 1 -timeout 3h -parallel 4 -run TestPublishedRuns -checkout '$(abspath $(GAUNTLET_OAS))' $(FLAGS)

# See docs/reference/agentdojo.md, which also lists what FLAGS may hold.
agentdojo:
	scripts/setup.sh test
	python=$$(scripts/peer.sh agentdojo) && cd test/agentdojo && go test -count 1 -timeout 3h -python "$$python" $(FLAGS)

# SETS lists folders, each with one Harbor task in each subfolder. See docs/reference/harbor.md.
harbor:
	$(if $(SETS),,$(error set SETS to folders of Harbor tasks))
	go test -v -count 1 -timeout 1h ./test/harbor -args $(abspath $(SETS))
