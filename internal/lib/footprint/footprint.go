// Package footprint says how much of a worker an attempt takes. The coordinator places work by it and the worker reserves
// by it, so the two must agree.
package footprint

import pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"

// Memory returns the memory limit, in bytes, of the sandbox in which the agent attempts the task.
func Memory(agent *pb.Agent, task *pb.TaskRef) int64 {
	return task.GetMemory() + agent.GetManifest().GetMemory()
}
