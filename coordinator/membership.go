package coordinator

import (
	"context"
	"fmt"
	"net"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/api"
	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/dial"
)

const (
	// lookoutTime is long enough for the other members to miss this one and dial it.
	lookoutTime = 3500 * time.Millisecond
	joinEvery   = 200 * time.Millisecond
	joinTimeout = 10 * time.Second
	// removedAfter is how long a member must be missing from the list, so that a change that is undone does not count.
	removedAfter = 3 * time.Second
	// doubtAfter is how long a member goes without a leader before it asks whether it still belongs. Raft tells a
	// removed member at most once, so one that was down or busy goes on listing itself.
	doubtAfter = 3 * time.Second
)

func (m *Member) foundIfNeeded(ctx context.Context) error {
	switch {
	case m.folder.InCluster():
		return nil
	case m.folder.Detached():
		m.config.Log.Info().Msg("founding a new cluster on the restored data")
	case m.config.Bootstrap:
		address := m.lookForCluster(ctx)
		if address != "" {
			m.config.Log.Warn().Str("member", address).Msg("the folder is empty but the cluster exists; joining it instead of founding another")
			m.config.Join = append([]string{address}, m.config.Join...)
			return nil
		}
	case len(m.config.Join) > 0:
		return nil
	default:
		return fmt.Errorf("%w: %s belongs to no cluster yet; use --bootstrap to found one, or --join to join one", ErrConfig, m.config.Data)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return m.folder.Found(m.self.Address)
}

// lookForCluster keeps a founder that has lost its disk from founding a second cluster when it is started with the same
// flags. It gives the address of a member of the first, if one turns up.
func (m *Member) lookForCluster(ctx context.Context) string {
	_, number, _ := net.SplitHostPort(m.config.Listen)
	if number == "0" && len(m.config.Join) == 0 {
		return "" // No cluster can know a port that has only just been picked.
	}
	ctx, cancel := context.WithTimeout(ctx, lookoutTime)
	defer cancel()
	for {
		for _, address := range m.config.Join {
			if address != m.self.Address && api.Probe(ctx, address, m.config.Credentials, api.QuickProbe).GetAppliedIndex() > 0 {
				return address
			}
		}
		select {
		case address := <-m.port.Strangers():
			return address
		case <-ctx.Done():
			return ""
		case <-time.After(joinEvery):
		}
	}
}

// awaitLeadIfAlone also records the member's address, which `gauntlet run` changes at every start, and brings a folder
// from an earlier release up to this one's feature level.
func (m *Member) awaitLeadIfAlone(ctx context.Context) error {
	for m.node.Alone() {
		if m.loop.Current() != nil {
			m.reportHealth()
			if _, err := m.node.Admit(ctx, m.self, 0, feature.Supported); err != nil {
				return err
			}
			return m.raiseLevel(ctx)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-m.ctx.Done():
			return context.Cause(m.ctx)
		case <-time.After(2 * time.Millisecond):
		}
	}
	return nil
}

// keepStanding sees to it that the member is listed as a voter at its address, until it is removed.
func (m *Member) keepStanding() {
	joined := m.folder.Joined()
	listed := time.Now()
	led := time.Now()
	var warned time.Time
	for {
		standing, isListed := m.node.Standing()
		if isListed {
			listed = time.Now()
		}
		if m.healthy() {
			led = time.Now()
		}
		switch {
		case joined && !isListed:
			if time.Since(listed) > removedAfter {
				m.stop(ErrRemoved)
			}
		case standing.Voter && !joined:
			joined = m.folder.MarkJoined() == nil // A failure stops the member.
			m.config.Log.Info().Strs("members", m.node.Addresses()).Msg("this member has a vote")
		case m.node.Alone():
		case !standing.Voter || standing.Address != m.self.Address || time.Since(led) > doubtAfter:
			err := m.askToJoin(joined)
			if err != nil && m.ctx.Err() == nil && time.Since(warned) > joinTimeout {
				warned = time.Now()
				m.config.Log.Warn().Str("cause", status.Convert(err).Message()).Msg("cannot join yet")
			}
			led = time.Now()
		}
		select {
		case <-m.ctx.Done():
			return
		case <-time.After(joinEvery):
		}
	}
}

// askToJoin stops the member on a refusal that asking again will not change.
func (m *Member) askToJoin(joined bool) error {
	addresses := slices.Concat(m.config.Join, m.node.Addresses())
	select {
	case address := <-m.port.Strangers(): // After a lost disk, the members that the flags name may be down or gone.
		addresses = append(addresses, address)
	default:
	}
	conn, err := dial.Leader(addresses, m.config.Credentials, dial.Patience(time.Second))
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(m.ctx, joinTimeout)
	defer cancel()
	live := m.folder.Machine.Live()
	request := &pb.JoinRequest{Id: m.self.ID, Address: m.self.Address, AppliedIndex: live.Index, FeatureLevel: feature.Supported}
	if joined {
		request.Epoch = live.Epoch
	}
	_, err = pb.NewClusterServiceClient(conn).Join(ctx, request)
	switch status.Code(err) {
	case codes.NotFound:
		m.stop(ErrRemoved)
	case codes.Unauthenticated, codes.PermissionDenied, codes.InvalidArgument:
		m.stop(fmt.Errorf("%w: cannot join: %s", ErrConfig, status.Convert(err).Message()))
	}
	return err
}
