package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
)

// isolatedVariable marks a process that Isolated has put in a network namespace.
const isolatedVariable = "GAUNTLET_RIG_ISOLATED"

// nobody is a hardware address that no host has. What is sent to it vanishes with no error, as in a real partition.
const nobody = "02:00:00:00:00:01"

var networks atomic.Int32

// Isolated runs main in a copy of this process that has a network namespace of its own, so that NewNetwork can build
// bridges without touching the machine's network. Where that is impossible it just calls main. It returns an exit
// status, and suits TestMain: os.Exit(rig.Isolated(m.Run)).
func Isolated(main func() int) int {
	code, err := isolated(main)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return code
}

func isolated(main func() int) (int, error) {
	if os.Getenv(isolatedVariable) != "" {
		if err := (*Host)(nil).ip("link set lo up"); err != nil {
			return 0, err
		}
		return main(), nil
	}
	if canIsolate() != nil {
		return main(), nil //nolint:nilerr // NewNetwork gives the reason to the tests that need one.
	}
	// The build may have modules to download, so it comes first.
	binary, err := Binary()
	if err != nil {
		return 0, err
	}
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Env = append(os.Environ(), isolatedVariable+"=1", binaryVariable+"="+binary)
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr, _ = inNewNetwork()
	err = cmd.Run()
	if err != nil && cmd.ProcessState == nil {
		return 0, err
	}
	return cmd.ProcessState.ExitCode(), nil
}

func canIsolate() error {
	attributes, err := inNewNetwork()
	if err != nil {
		return err
	}
	if os.Geteuid() != 0 {
		return errors.New("network namespaces need root")
	}
	engine := os.Getenv("DOCKER_HOST")
	if engine != "" && !strings.HasPrefix(engine, "unix:") {
		return errors.New("a network namespace cannot reach the engine in DOCKER_HOST")
	}
	if _, err := exec.LookPath("nsenter"); err != nil {
		return err
	}
	trial := exec.Command("ip", "link", "add", "trial", "type", "bridge")
	trial.SysProcAttr = attributes
	if err := trial.Run(); err != nil {
		return fmt.Errorf("cannot make a bridge in a new network namespace: %w", err)
	}
	return nil
}

// Network is a bridge in this process's namespace, with hosts in namespaces of their own. It has no route out.
type Network struct {
	rig    *Rig
	number int32
	hosts  int
}

// NewNetwork makes a network. An error says why this machine, or a process outside Isolated, cannot have one.
func (r *Rig) NewNetwork() (*Network, error) {
	r.T.Helper()
	if os.Getenv(isolatedVariable) == "" {
		if err := canIsolate(); err != nil {
			return nil, err
		}
		return nil, errors.New("this process was not started through rig.Isolated")
	}
	n := &Network{rig: r, number: networks.Add(1)}
	// Left to itself, a bridge changes its hardware address as hosts are added.
	r.Check((*Host)(nil).ip(
		fmt.Sprintf("link add %s address 02:00:00:00:01:%02x type bridge", n.bridge(), n.number),
		fmt.Sprintf("address add %s/24 dev %s", n.IP(), n.bridge()),
		fmt.Sprintf("link set %s up", n.bridge()),
	))
	return n, nil
}

func (n *Network) bridge() string { return fmt.Sprint("br", n.number) }

// IP is the address at which hosts reach this process.
func (n *Network) IP() string { return fmt.Sprintf("10.77.%d.1", n.number) }

// Host is a network namespace. The nil Host is this process's own.
type Host struct {
	IP      string
	network *Network
	// holder keeps the namespace alive. It has no name, so nothing is left behind when the holder dies.
	holder *exec.Cmd
}

// AddHost plugs a new namespace into the bridge.
func (n *Network) AddHost() *Host {
	r := n.rig
	r.T.Helper()
	n.hosts++
	h := &Host{IP: fmt.Sprintf("10.77.%d.%d", n.number, n.hosts+1), network: n, holder: exec.Command("sleep", "infinity")}
	h.holder.SysProcAttr, _ = inNewNetwork()
	r.Check(h.holder.Start())
	r.T.Cleanup(func() {
		_ = h.holder.Process.Kill()
		_ = h.holder.Wait() // It reports the kill.
	})
	port := fmt.Sprintf("veth%d-%d", n.number, n.hosts)
	r.Check((*Host)(nil).ip(
		fmt.Sprintf("link add %s type veth peer name eth0 netns %d", port, h.holder.Process.Pid),
		fmt.Sprintf("link set %s master %s up", port, n.bridge()),
	))
	r.Check(h.ip("link set lo up", "address add "+h.IP+"/24 dev eth0", "link set eth0 up"))
	return h
}

// Drop silently loses every packet that the host sends to the addresses. Packets the other way still arrive.
func (h *Host) Drop(ips ...string) {
	h.network.rig.T.Helper()
	var commands []string
	for _, ip := range ips {
		commands = append(commands, fmt.Sprintf("neighbour replace %s lladdr %s dev eth0 nud permanent", ip, nobody))
	}
	h.network.rig.Check(h.ip(commands...))
}

// Heal undoes every Drop.
func (h *Host) Heal() {
	h.network.rig.T.Helper()
	h.network.rig.Check(h.ip("neighbour flush dev eth0 nud permanent"))
}

func (h *Host) ip(commands ...string) error {
	cmd := h.command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("ip %s: %w: %s", strings.Join(commands, "; "), err, out)
	}
	return nil
}

// command runs a program on the host. nsenter becomes the program, so signals reach it directly.
func (h *Host) command(name string, args ...string) *exec.Cmd {
	if h == nil {
		return exec.Command(name, args...)
	}
	return exec.Command("nsenter", append([]string{fmt.Sprintf("--net=/proc/%d/ns/net", h.holder.Process.Pid), name}, args...)...)
}
