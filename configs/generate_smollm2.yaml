# Answers each line of a file. Export the model first, with `scripts/export-models generate`.
model: ../models/exported/generate
name: smollm2
task: generate

texts: texts/prompts.jsonl
