package sandbox

import "context"

// Host is the new name of Engine. MIGRATE: use Host
type Host = Engine

// LayerDraft is the new name of Filling. MIGRATE: use LayerDraft
type LayerDraft = Filling

// Layer is the new name of Volume. MIGRATE: use Layer
func (e *Engine) Layer(ctx context.Context, key string, fill func(context.Context, *LayerDraft) error) (string, error) {
	return e.Volume(ctx, key, fill)
}
