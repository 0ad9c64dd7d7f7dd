# A synthetic incident: the ERP answered 503 from 09:10 to 09:18 and turned down 2% of the orders with 422,
# and the shop gave up on each order after two retries. This replays the same orders against the same
# ERP, but hands a 503 to the job queue. Only the orders that the ERP turned down are then lost.
# With the default five reschedules, a minute apart, the first minutes' orders still are:
#   flowrig run scenarios/incident.yaml --set steps.submit.actions.503.retries=5
# Beside what really happened:
#   flowrig replay scenarios/recordings/incident.log --scenario scenarios/incident.yaml
start: 2027-03-01 09:00

arrivals: {file: recordings/incident.log, fold: 2m} # one token for each order, not for each recorded call

steps:
  submit:
    type: endpoint
    target: erp
    method: PUT
    actions:
      200-299: success
      422: error
      503: {action: reschedule, retries: 15}

targets:
  erp:
    recorded: {file: recordings/incident.log, by: time}

expect:
  - completed_rate >= 96% # 2% of the orders are invalid, whatever is tried
  - duration_max < 10m
  - duplicates == 0
