version: "2"
run:
  timeout: 10m
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocognit
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    # Which part may import which. A longer allowed prefix overrides the denied module root.
    depguard:
      rules:
        proto:
          list-mode: lax
          files: ["${config-path}/proto/**", "!$test"]
          deny: [{pkg: github.com/gauntlet-grid/gauntlet/, desc: see docs/architecture.md}]
          allow:
            - github.com/gauntlet-grid/gauntlet/proto
        shared:
          list-mode: lax
          files: ["${config-path}/shared/**", "!$test"]
          deny: [{pkg: github.com/gauntlet-grid/gauntlet/, desc: see docs/architecture.md}]
          allow:
            - github.com/gauntlet-grid/gauntlet/proto
            - github.com/gauntlet-grid/gauntlet/shared
        lib:
          list-mode: lax
          files: ["${config-path}/internal/lib/**", "!$test"]
          deny: [{pkg: github.com/gauntlet-grid/gauntlet/, desc: see docs/architecture.md}]
          allow:
            - github.com/gauntlet-grid/gauntlet/proto
            - github.com/gauntlet-grid/gauntlet/shared
            - github.com/gauntlet-grid/gauntlet/internal/lib
        tasks:
          list-mode: lax
          files: ["${config-path}/tasks/**", "!$test"]
          deny: [{pkg: github.com/gauntlet-grid/gauntlet/, desc: see docs/architecture.md}]
          allow:
            - github.com/gauntlet-grid/gauntlet/proto
            - github.com/gauntlet-grid/gauntlet/shared
            - github.com/gauntlet-grid/gauntlet/internal/lib
            - github.com/gauntlet-grid/gauntlet/tasks
        mocksvc:
          list-mode: lax
          files: ["${config-path}/mocksvc/**", "!$test"]
          deny: [{pkg: github.com/gauntlet-grid/gauntlet/, desc: see docs/architecture.md}]
          allow:
            - github.com/gauntlet-grid/gauntlet/proto
            - github.com/gauntlet-grid/gauntlet/shared
            - github.com/gauntlet-grid/gauntlet/internal/lib
            - github.com/gauntlet-grid/gauntlet/mocksvc
        scorer:
          list-mode: lax
          files: ["${config-path}/scorer/**", "!$test"]
          deny: [{pkg: github.com/gauntlet-grid/gauntlet/, desc: see docs/architecture.md}]
          allow:
            - github.com/gauntlet-grid/gauntlet/proto
            - github.com/gauntlet-grid/gauntlet/shared
            - github.com/gauntlet-grid/gauntlet/internal/lib
            - github.com/gauntlet-grid/gauntlet/scorer
        coordinator:
          list-mode: lax
          files: ["${config-path}/coordinator/**", "!$test"]
          deny: [{pkg: github.com/gauntlet-grid/gauntlet/, desc: see docs/architecture.md}]
          allow:
            - github.com/gauntlet-grid/gauntlet/proto
            - github.com/gauntlet-grid/gauntlet/shared
            - github.com/gauntlet-grid/gauntlet/internal/lib
            - github.com/gauntlet-grid/gauntlet/scorer
            - github.com/gauntlet-grid/gauntlet/coordinator
        worker:
          list-mode: lax
          files: ["${config-path}/worker/**", "!$test"]
          deny: [{pkg: github.com/gauntlet-grid/gauntlet/, desc: see docs/architecture.md}]
          allow:
            - github.com/gauntlet-grid/gauntlet/proto
            - github.com/gauntlet-grid/gauntlet/shared
            - github.com/gauntlet-grid/gauntlet/internal/lib
            - github.com/gauntlet-grid/gauntlet/mocksvc
            - github.com/gauntlet-grid/gauntlet/scorer
            - github.com/gauntlet-grid/gauntlet/worker
        client:
          list-mode: lax
          files: ["${config-path}/client/**", "!$test"]
          deny: [{pkg: github.com/gauntlet-grid/gauntlet/, desc: see docs/architecture.md}]
          allow:
            - github.com/gauntlet-grid/gauntlet/proto
            - github.com/gauntlet-grid/gauntlet/shared
            - github.com/gauntlet-grid/gauntlet/internal/lib
            - github.com/gauntlet-grid/gauntlet/client
  exclusions:
    presets: [std-error-handling]
    rules:
      # Names in internal packages are no promise, so a comment there is for what the name cannot say.
      - {path: "(^|/)(internal|test)/", linters: [revive], text: "^exported: exported"}
formatters:
  enable: [gofmt, goimports]
