package replica

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"github.com/rs/zerolog"
)

// raftLogger passes Raft's messages on, each a level lower: what Raft calls an error, such as a peer that is down, is
// routine for a cluster. Once ctx ends, the logger drops all messages, since a shutdown causes many errors.
func raftLogger(ctx context.Context, log zerolog.Logger) hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	logger.RegisterSink(&zerologSink{ctx, log})
	return logger
}

type zerologSink struct {
	ctx context.Context
	log zerolog.Logger
}

func (s *zerologSink) Accept(_ string, level hclog.Level, message string, args ...any) {
	if s.ctx.Err() != nil {
		return
	}
	// This error is only the leader finding out that a member needs a snapshot.
	if slices.Contains(args, any(raft.ErrLogNotFound)) {
		level = hclog.Info
	}
	var event *zerolog.Event
	switch level {
	case hclog.Error:
		event = s.log.Warn()
	case hclog.Warn, hclog.Info:
		event = s.log.Debug()
	default:
		event = s.log.Trace()
	}
	if !event.Enabled() {
		return
	}
	for i, arg := range args {
		switch arg := arg.(type) {
		case hclog.Format:
			args[i] = fmt.Sprintf(fmt.Sprint(arg[0]), arg[1:]...)
		case raft.Server:
			args[i] = arg.Address
		case fmt.Stringer:
			args[i] = arg.String()
		}
	}
	event.Fields(args).Msg("raft: " + message)
}
