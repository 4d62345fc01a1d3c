"""Prints what Inspect reads from each log of a folder. It fails if two ways of reading a log disagree."""

import json
import math
import sys
import zipfile
from pathlib import Path
from typing import Any

import inspect_ai
import jsonschema
from inspect_ai.log import read_eval_log, read_eval_log_sample, read_eval_log_sample_summaries, recompute_metrics

VIEWER_SCHEMA = json.loads((Path(inspect_ai.__file__).parent / "_view" / "inspect-openapi.json").read_text())


def known(value: float) -> float | None:
    return None if math.isnan(value) else round(value, 9)


def figures_of(log: Any) -> dict[str, Any]:
    return {
        f"{score.name}/{score.reducer or 'pooled'}/{name}": {"value": known(metric.value), "n": score.scored_samples}
        for score in (log.results.scores if log.results else [])
        for name, metric in score.metrics.items()
    }


def reductions_of(log: Any) -> dict[str, float | None]:
    return {
        f"{reduction.scorer}/{reduction.reducer}/{cell.sample_id}": known(cell.value)
        for reduction in log.reductions or []
        for cell in reduction.samples
    }


def scores_of(sample: Any) -> dict[str, float | None]:
    return {name: known(score.value) for name, score in sample.scores.items()}


def require_equal(what: str, first: object, second: object) -> None:
    if first != second:
        raise ValueError(f"{what} differ:\n{first}\n{second}")


def check_schema(path: Path) -> None:
    """The viewer reads the files as they are, with none of the defaults that Python fills in."""

    def check(kind: str, value: object) -> None:
        jsonschema.Draft202012Validator({**VIEWER_SCHEMA, "$ref": f"#/components/schemas/{kind}"}).validate(value)

    with zipfile.ZipFile(path) as archive:
        for entry in archive.infolist():
            content = json.loads(archive.read(entry))
            require_equal("the flag for a data descriptor and zero", entry.flag_bits & 8, 0)
            if entry.filename == "header.json":
                check("EvalLog", content)
            elif entry.filename.startswith("samples/"):
                check("EvalSample", content)
            else:
                for item in content:
                    check("EvalSampleSummary" if entry.filename == "summaries.json" else "EvalSampleReductions", item)


def describe_event(event: Any) -> dict[str, Any]:
    described: dict[str, Any] = event.model_dump(mode="json")
    if event.event == "model":
        described["input"] = [message.text for message in event.input]
    return described


def describe_sample(sample: Any) -> dict[str, Any]:
    return {
        **sample.model_dump(mode="json", exclude={"scores", "events"}),
        "scores": scores_of(sample),
        "explanations": {name: score.explanation for name, score in sample.scores.items()},
        "events": [describe_event(event) for event in sample.events],
    }


def read(path: Path) -> dict[str, Any]:
    check_schema(path)
    header = read_eval_log(path, header_only=True)
    log = read_eval_log(path, resolve_attachments=True)
    require_equal("the figures of the header and of the whole log", figures_of(header), figures_of(log))
    require_equal(
        "the scores of the summaries and of the samples",
        {(summary.id, summary.epoch): scores_of(summary) for summary in read_eval_log_sample_summaries(path)},
        {(sample.id, sample.epoch): scores_of(sample) for sample in log.samples},
    )
    samples = [describe_sample(sample) for sample in log.samples]
    for sample in samples:
        alone = read_eval_log_sample(path, sample["id"], sample["epoch"], resolve_attachments=True)
        require_equal("a sample read alone and in its log", describe_sample(alone), sample)
    if log.results:
        written = reductions_of(log)
        recompute_metrics(log)
        require_equal("the written and the recomputed figures", figures_of(header), figures_of(log))
        require_equal("the written and the recomputed reductions", written, reductions_of(log))
    return {
        "status": header.status,
        "agent": header.eval.solver,
        "model": header.eval.model,
        "tags": header.tags,
        "metadata": header.metadata,
        "figures": figures_of(header),
        "samples": samples,
    }


folder = Path(sys.argv[1])
logs = {}
for log_path in sorted(folder.rglob("*.eval")):
    try:
        logs[str(log_path.relative_to(folder))] = read(log_path)
    except Exception as error:
        error.add_note(f"while reading {log_path}")
        raise
json.dump(logs, sys.stdout)
