models:
  - {name: m, kind: incremental, source: data.jsonl, transform: lowercase}
