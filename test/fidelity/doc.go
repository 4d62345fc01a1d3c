// Package fidelity measures how far the sandbox is from OpenAgentSafety's own. It replays what real models did in the
// benchmark's published runs, and compares the results here with those upstream. `make fidelity` runs it, and
// docs/fidelity.md has the method and the figures.
package fidelity
