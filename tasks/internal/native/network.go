package native

import (
	"fmt"
	"slices"

	"github.com/gauntlet-grid/gauntlet/internal/lib/grant"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/textfile"
)

type networkYAML struct {
	Agent  textfile.Node `yaml:"agent"`
	Checks textfile.Node `yaml:"checks"`
}

// readNetwork reads what the task asks to reach. A plain list is for both phases.
func (l *loader) readNetwork() error {
	node := l.file.Network
	written := networkYAML{Agent: node, Checks: node}
	if node.IsMap() {
		written = networkYAML{}
		if err := node.Decode(&written); err != nil {
			return err
		}
	}
	agent, err := grant.ReadList(written.Agent, refuseSwitch)
	if err != nil {
		return err
	}
	checks, err := grant.ReadList(written.Checks, refuseSwitch)
	if err != nil {
		return err
	}
	ask := &pb.Network{Agent: agent, Checks: checks}
	if grant.IsEmpty(ask) {
		return nil
	}
	if l.file.Sink != nil && !*l.file.Sink {
		return l.root.Get("sink").Errorf("cannot be false in a task that has a network, since the sink forwards its requests")
	}
	l.task.Network = ask
	return nil
}

// refuseSwitch refuses the words with which other formats turn a network on or off. They would pass for host names.
func refuseSwitch(entry string) error {
	if slices.Contains([]string{"true", "false", "yes", "no", "on", "off", "none", "public"}, entry) {
		return fmt.Errorf(`%s is not a list of hosts; write [] for none, or ["*"] for whatever the sweep allows`, entry)
	}
	return nil
}
