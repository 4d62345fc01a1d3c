package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	"github.com/gauntlet-grid/gauntlet/internal/runner"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func (a *app) clusterCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cluster",
		Short:   "Look after a cluster's members, workers and data",
		Example: "  gauntlet cluster status --coordinator c1:7400 --credentials admin.pem",
	}
	cmd.AddCommand(
		a.clusterStatusCommand(), a.clusterDrainCommand(), a.clusterRemoveCommand(),
		a.clusterBackupCommand(), a.clusterRestoreCommand(), a.clusterRecoverCommand(), a.clusterCompactCommand(),
	)
	return cmd
}

// clusterStatus is the JSON form of `cluster status`.
type clusterStatus struct {
	Leader  string         `json:"leader"`
	Members []memberStatus `json:"members"`
	Workers []workerStatus `json:"workers"`
	Revoked []string       `json:"revoked"`
	// FeatureLevel is the level in force. That of a member or a worker is the highest that it supports.
	FeatureLevel feature.Level `json:"feature_level"`
}

type memberStatus struct {
	ID           string        `json:"id"`
	Address      string        `json:"address"`
	Leader       bool          `json:"leader"`
	Voter        bool          `json:"voter"`
	Reachable    bool          `json:"reachable"`
	AppliedIndex uint64        `json:"applied_index,omitempty"`
	StateBytes   int64         `json:"state_bytes,omitempty"`
	Version      string        `json:"version,omitempty"`
	FeatureLevel feature.Level `json:"feature_level,omitempty"`
}

type workerStatus struct {
	ID           string            `json:"id"`
	Name         string            `json:"name"`
	State        string            `json:"state"`
	Reason       string            `json:"reason,omitempty"`
	Running      uint32            `json:"running"`
	Slots        uint32            `json:"slots"`
	Memory       int64             `json:"memory"`
	Labels       map[string]string `json:"labels,omitempty"`
	Version      string            `json:"version,omitempty"`
	LastSeen     time.Time         `json:"last_seen,omitzero"`
	FeatureLevel feature.Level     `json:"feature_level,omitempty"`
}

func statusOfCluster(cluster *pb.GetClusterResponse) clusterStatus {
	s := clusterStatus{Leader: cluster.Leader, Members: []memberStatus{}, Workers: []workerStatus{}, Revoked: append([]string{}, cluster.Revoked...)}
	s.FeatureLevel = feature.Reported(cluster.FeatureLevel)
	for _, m := range cluster.Members {
		member := memberStatus{
			ID: m.Id, Address: m.Address, Leader: m.Leader, Voter: m.Voter, Reachable: m.Reachable,
			AppliedIndex: m.AppliedIndex, StateBytes: m.StateBytes, Version: m.Version,
			FeatureLevel: m.FeatureLevel,
		}
		// A leader of the first release knows only its own level, and leaves all of them out.
		if m.Leader {
			member.FeatureLevel = feature.Reported(m.FeatureLevel)
		}
		s.Members = append(s.Members, member)
	}
	for _, w := range cluster.Workers {
		info := w.Info
		worker := workerStatus{
			ID: w.Id, Name: info.GetName(), State: w.State, Reason: w.Reason, Running: w.Running,
			Slots: info.GetSlots(), Memory: info.GetMemory(), Labels: info.GetLabels(), Version: info.GetVersion(),
		}
		if info != nil {
			worker.FeatureLevel = feature.Reported(info.FeatureLevel)
		}
		if w.LastSeen != nil {
			worker.LastSeen = w.LastSeen.AsTime()
		}
		s.Workers = append(s.Workers, worker)
	}
	return s
}

func (a *app) clusterStatusCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "status",
		Short:   "List the members and workers",
		Example: "  gauntlet cluster status --json",
		Args:    cobra.NoArgs,
		RunE: a.connected(func(ctx context.Context, c *runner.Conn, _ []string) error {
			cluster, err := c.Cluster.GetCluster(ctx, &pb.GetClusterRequest{})
			if err != nil {
				return err
			}
			s := statusOfCluster(cluster)
			if a.json {
				return a.printJSON(s)
			}
			if err := memberTable(s.Members).write(a.stdout); err != nil {
				return err
			}
			fmt.Fprintf(a.stdout, "\n%s\n\n", s.describeLevel())
			if len(s.Workers) == 0 {
				fmt.Fprintln(a.stdout, "No worker is connected.")
				return nil
			}
			return workerTable(s.Workers).write(a.stdout)
		}),
	}
}

func (s clusterStatus) describeLevel() string {
	text := fmt.Sprintf("The cluster is at feature level %d.", s.FeatureLevel)
	if s.FeatureLevel < feature.Supported {
		text += fmt.Sprintf(" It rises to %d once every member supports that level and is reachable.", feature.Supported)
	}
	return text
}

func levelCell(level feature.Level) string {
	if level == 0 {
		return "-"
	}
	return fmt.Sprint(level)
}

func memberTable(members []memberStatus) *table {
	t := newTable("MEMBER", "ADDRESS", "STATE", "ENTRY", "DATA", "VERSION", "LEVEL")
	for _, m := range members {
		state := "follower"
		switch {
		case !m.Reachable:
			t.add(m.ID, m.Address, "unreachable")
			continue
		case m.Leader:
			state = "leader"
		case !m.Voter:
			state = "catching up"
		}
		t.add(m.ID, m.Address, state, m.AppliedIndex, units.BytesSize(float64(m.StateBytes)), m.Version, levelCell(m.FeatureLevel))
	}
	return t
}

func workerTable(workers []workerStatus) *table {
	t := newTable("WORKER", "ID", "STATE", "RUNNING", "VERSION", "LEVEL", "REASON")
	for _, w := range workers {
		t.add(w.Name, fmt.Sprintf("%.16s", w.ID), w.State, fmt.Sprintf("%d/%d", w.Running, w.Slots), w.Version, levelCell(w.FeatureLevel), w.Reason)
	}
	return t
}

func (a *app) clusterDrainCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "drain WORKER...",
		Short:   "Have workers finish their attempts and exit",
		Long:    "Has workers, given by name or id, take no more work, finish their attempts and exit.",
		Example: "  gauntlet cluster drain gpu-host-3",
		Args:    cobra.MinimumNArgs(1),
		RunE: a.connected(func(ctx context.Context, c *runner.Conn, args []string) error {
			for _, worker := range args {
				if _, err := c.Cluster.DrainWorker(ctx, &pb.DrainWorkerRequest{Worker: worker}); err != nil {
					return err
				}
				a.Notef("%s is draining.", worker)
			}
			return nil
		}),
	}
}

func (a *app) clusterRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "remove MEMBER",
		Short:   "Take a coordinator out of the cluster",
		Long:    "Takes a coordinator, given by address or id, out of the cluster. It refuses if the rest would have no quorum.",
		Example: "  gauntlet cluster remove c3:7400",
		Args:    cobra.ExactArgs(1),
		RunE: a.connected(func(ctx context.Context, c *runner.Conn, args []string) error {
			if _, err := c.Cluster.RemoveMember(ctx, &pb.RemoveMemberRequest{Member: args[0]}); err != nil {
				return err
			}
			a.Notef("%s is no longer a member.", args[0])
			return nil
		}),
	}
}
