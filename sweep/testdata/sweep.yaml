name: example
tasks: ./tasks
agents:
  - kind: script
    commands: ["echo hello"]
