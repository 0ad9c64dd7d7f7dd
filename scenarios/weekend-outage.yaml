# A supplier is down for maintenance from Saturday 22:00 to Sunday 04:00, and nobody restarts
# anything at the weekend. Reschedules must outlast it: retries times the job queue's interval.
# The traffic is synthetic. With the default five, the night's orders are lost:
#   flowrig run scenarios/weekend-outage.yaml --set steps.forward.actions.502-504.retries=5
start: 2027-03-06 00:00 # a Saturday
timezone: Europe/London
platform: business-central

arrivals:
  poisson: 40/h
  for: 2d
  profile: {hours: {0-7: 25%, 19-23: 2}} # a web shop's day

steps:
  forward:
    type: endpoint
    target: supplier
    actions:
      200-299: success
      502-504: {action: reschedule, retries: 40} # 40 runs, 10 minutes apart: 6 h 40 min

targets:
  supplier:
    latency: {lognormal: {median: 300ms, p95: 1s}}
    outages: [{from: 22h, for: 6h}]

job_queue: {every: 10m}

expect:
  - errored == 0
  - recovery_time < 15m
