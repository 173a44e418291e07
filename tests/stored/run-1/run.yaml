base: HuggingFaceTB/SmolLM2-135M-Instruct
task: sft
output: output
experiment_name: ''
data:
  train: gsm8k_chat_train.jsonl
  val_split: 0.1
  chat_template: null
  max_length: null
  train_on_responses_only: true
  mask_history: false
  format: auto
  raw: false
  workspace: null
training:
  epochs: 3.0
  max_steps: 4
  lr: 2.0e-05
  batch_size: auto
  gradient_accumulation_steps: 1
  scheduler: cosine
  warmup_ratio: 0.03
  weight_decay: 0.01
  max_grad_norm: 1.0
  dpo_beta: 0.1
  gradient_checkpointing: false
  logging_steps: 1
  save_steps: 100
  eval_steps: null
  seed: 42
  lora:
    r: 64
    alpha: 16
    dropout: 0.05
    target_modules:
    - auto
    use_dora: false
    use_rslora: false
