// Package models runs Gauntlet against real models on real servers: SmolLM2 on llama.cpp, alone and behind the LiteLLM
// proxy, and on vLLM.
//
// The tests download gigabytes and use every core, so they run only with GAUNTLET_MODELS=1, which `make test-models`
// and `make sweep-models` set. docs/reference/models.md lists the other variables.
package models
