# Temporal reads this again every minute.

# Tenants take turns. That holds only within a partition of a task queue, and one server gains nothing from several.
matching.enableFairness:
  - value: true
matching.numTaskqueueReadPartitions:
  - value: 1
matching.numTaskqueueWritePartitions:
  - value: 1

# The stock rate of 20 slows every step.
history.transferProcessorMaxPollRPS:
  - value: 1000
history.visibilityProcessorMaxPollRPS:
  - value: 1000

# A workflow is deleted only after these queues have recorded its close. The stock interval of 30 s slows an erasure.
history.transferProcessorUpdateAckInterval:
  - value: 1s
history.visibilityProcessorUpdateAckInterval:
  - value: 1s

# Each `list` is one call, and the stock limit is 10 a second.
frontend.namespaceRPS.visibility:
  - value: 100

frontend.enableServerVersionCheck:
  - value: false
