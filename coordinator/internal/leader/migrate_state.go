package leader

// MIGRATE: delete this file once the package imports query itself.
import _ "github.com/gauntlet-grid/gauntlet/coordinator/internal/query"
