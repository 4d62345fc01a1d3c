package wait

import (
	"context"
	"testing"
	"time"
)

func TestWaitsEndWithTheirContext(t *testing.T) {
	if !Sleep(t.Context(), 0) {
		t.Error("a sleep that ran its course returned false")
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	ready := NewSignal()
	ready.Notify()
	if Sleep(ended, time.Hour) || For(ended, ready) {
		t.Error("a wait returned true after its context had ended")
	}
}

func TestNotificationsCountAsOne(t *testing.T) {
	signal := NewSignal()
	signal.Notify()
	signal.Notify()
	if !For(t.Context(), signal) || len(signal) != 0 {
		t.Errorf("%d notifications are left after one wait", len(signal))
	}
}
