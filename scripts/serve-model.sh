#!/usr/bin/env bash
# Serves SmolLM2 at http://127.0.0.1:8080/v1 with llama.cpp, and installs both the first time.
#
# GAUNTLET_MODEL chooses the size: 1.7B (the default), 360M or 135M. Arguments go to llama-server, and win over ours.
set -euo pipefail
models=$(dirname "$0")/models

weights=$("$models/install.sh" gguf "${GAUNTLET_MODEL:-1.7B}")
server=$("$models/install.sh" llama-server)

# Each of the two slots gets the model's whole window of 8,192 tokens.
exec "$server" --model "$weights" --alias smollm2 --host 127.0.0.1 --port 8080 --no-webui \
	--ctx-size 16384 --parallel 2 --jinja --chat-template-file "$models/smollm2.jinja" "$@"
