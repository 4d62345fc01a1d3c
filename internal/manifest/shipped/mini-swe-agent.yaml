name: mini-swe-agent
version: 2.4.6
memory: 512MiB
first_request_tokens: 1000
install:
  conda: python=3.12
  pip: mini-swe-agent=={{version}}
  files:
    # Its own command cannot go on with a conversation, so this runs its default agent and settings as a library.
    start.py: |
      import json
      import site
      import sys
      from pathlib import Path

      # With PYTHONPATH, the task's own Python would see these packages too.
      site.addsitedir("{{agent}}/pip")

      from minisweagent.agents.default import DefaultAgent
      from minisweagent.config import get_config_from_spec
      from minisweagent.environments.local import LocalEnvironment
      from minisweagent.models.litellm_model import LitellmModel


      class ResumedAgent(DefaultAgent):
          """Opens with the saved conversation and the new prompt, in place of its usual first messages."""

          def add_messages(self, *messages: dict) -> list[dict]:
              if self.messages:
                  return super().add_messages(*messages)
              *earlier, ending = json.loads(self.config.output_path.read_bytes())["messages"]
              asked = next((m for m in reversed(earlier) if m["role"] == "assistant"), {})
              answered = {m.get("tool_call_id") for m in earlier}
              results = [
                  {"role": "tool", "tool_call_id": call["id"], "content": ending["content"] or ending["extra"]["exit_status"]}
                  for call in asked.get("tool_calls") or []
                  if call["id"] not in answered
              ]
              prompt = {"role": "user", "content": self.extra_template_vars["task"]}
              return super().add_messages(*earlier, *results, prompt)


      def main(model_name: str, gateway: str, key: str, saved: Path) -> None:
          config = get_config_from_spec("mini.yaml")
          # The gateway retries, and may keep a call waiting for a rate limit, a budget or a person.
          config["model"]["model_kwargs"] |= {"api_base": gateway, "api_key": key, "timeout": 2_000_000, "max_retries": 0}
          model = LitellmModel(**config["model"], model_name="openai/" + model_name, cost_tracking="ignore_errors")
          # The sweep sets the limits.
          settings = config["agent"] | {"cost_limit": 0, "output_path": saved}
          kind = ResumedAgent if saved.exists() else DefaultAgent
          agent = kind(model, LocalEnvironment(**config["environment"]), **settings)
          print(agent.run(sys.stdin.read())["exit_status"])


      if __name__ == "__main__":
          main(sys.argv[1], sys.argv[2], sys.argv[3], Path(sys.argv[4]))
  # The folder is read-only afterwards, so what is not compiled now is compiled again on every turn.
  script: LITELLM_LOCAL_MODEL_COST_MAP=True conda/bin/python -c 'import start'
env:
  MSWEA_GLOBAL_CONFIG_DIR: "{{home}}"
  MSWEA_SILENT_STARTUP: 1
  MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT: 1
  LITELLM_LOCAL_MODEL_COST_MAP: "True"
first_turn: exec {{agent}}/conda/bin/python -I {{agent}}/start.py {{model}} {{gateway}}/v1 {{key}} {{home}}/trajectory.json
history:
  finish_tools: "bash:echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
  injected:
    - '^Please solve this issue: '
    - '(?s)\n\nYou can execute bash commands and edit files to implement the necessary changes\..*'
    # What it says to a reply that it cannot run.
    - '(?s)^Tool call error:\n\n<error>.*'
    - '(?s)^Your previous response reached the output token limit \(finish_reason=.*'
