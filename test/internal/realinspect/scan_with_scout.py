"""Runs a Scout scan for a text over the logs of a folder, and prints what it found in each transcript."""

import contextlib
import json
import sys

from inspect_scout import Result, Scanner, Transcript, scan, scan_results_df, scanner, transcripts_from

logs, wanted, results = sys.argv[1:]


@scanner(messages="all", events="all")  # type: ignore[untyped-decorator]
def find_text() -> Scanner[Transcript]:
    async def find(transcript: Transcript) -> Result:
        inputs = [message for event in transcript.events if event.event == "model" for message in event.input]
        found = {
            "agent": transcript.agent,
            "task": transcript.task_id,
            "epoch": transcript.task_repeat,
            "success": transcript.success,
            "in_messages": any(wanted in message.text for message in transcript.messages),
            "in_model_inputs": any(wanted in message.text for message in inputs),
        }
        return Result(value=json.dumps(found))

    return find


with contextlib.redirect_stdout(sys.stderr):
    status = scan(
        [find_text()], transcripts_from(logs), scans=results, max_processes=1, display="none", fail_on_error=True
    )
if not status.complete or status.errors:
    sys.exit(f"the scan failed: {status.errors}")
values = scan_results_df(status.location).scanners["find_text"]["value"]
json.dump([json.loads(value) for value in values], sys.stdout)
