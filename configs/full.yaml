# Every stage of the paper, with the shipped models. `evaluate` then scores them all.

ffn:
  checkpoints: 3

agglomeration:
  enabled: true

search:
  enabled: true

verification:
  enabled: true
